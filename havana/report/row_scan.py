"""Reads the rows of some venues, and skips the row groups that hold none, which keeps `havana explain` fast."""

from collections.abc import Iterator

import numpy as np

from havana.data.rows import Rows, to_matrix
from havana.data.views import Views
from havana.storage.parquet import open_parquet


def scan_venue_rows(
    views: Views, table: str, columns: list[str], venue_indices: np.ndarray
) -> Iterator[tuple[np.ndarray, Rows]]:
    """Yield the rows of `venue_indices` one row group at a time, with their positions in that array.

    `columns[0]` holds the venue index of a row.
    """
    all_positions = np.full(views.venue_count, -1)
    all_positions[venue_indices] = range(len(venue_indices))
    for path in views.list_files(table):
        with open_parquet(path) as file:
            for index in range(file.num_row_groups):
                venues = file.read_row_group(index, columns[:1], use_threads=False)[0].combine_chunks()
                if len(venues) and (mask := (positions := all_positions[to_matrix(venues)[:, 0]]) >= 0).any():
                    group = file.read_row_group(index, columns)
                    yield positions[mask], {name: to_matrix(group[name].combine_chunks())[mask] for name in columns}
