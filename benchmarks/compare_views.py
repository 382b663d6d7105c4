"""Prints the differences between two builds of the views, and exits with 1 if there are any.

usage: python benchmarks/compare_views.py EXPECTED_VIEWS ACTUAL_VIEWS

Both builds need the same pseudonym key. Column types must be equal, and floats equal to a relative and absolute 1e-5,
or to 0.4% in the columns that are stored rounded.
The training tables must also have the same row order, files and row groups. Each table is read into memory.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spark_jobs.features.venue_rows import ROUNDED_COLUMNS

TOLERANCE = 1e-5
# The training tables have no sort keys, because their order is part of the result.
SORT_KEYS = {
    "venues": ["venue_id"],
    "user_venues": ["user", "venue_id"],
    "transitions": ["user", "source", "target"],
    "cooccurrence": ["source", "target"],
    "rejected": ["file", "reason", "value"],
    "user_graphs": [],
    "venue_rows": [],
}


def list_table_files(views: Path, table_name: str) -> list[Path]:
    return sorted((views / table_name).glob("state=*/*.parquet"))


def read_sorted_table(views: Path, table_name: str) -> pa.Table:
    parts = [(pq.ParquetFile(path).read(), path.parent.name) for path in list_table_files(views, table_name)]
    table = pa.concat_tables(part.append_column("state", pa.repeat(state, len(part))) for part, state in parts)
    return table.sort_by([(key, "ascending") for key in SORT_KEYS[table_name]]) if SORT_KEYS[table_name] else table


def list_row_group_sizes(views: Path, table_name: str) -> list[list[int]]:
    footers = map(pq.read_metadata, list_table_files(views, table_name))
    return [[footer.row_group(index).num_rows for index in range(footer.num_row_groups)] for footer in footers]


def compare_columns(expected: pa.ChunkedArray, actual: pa.ChunkedArray, relative_tolerance: float) -> str | None:
    """Return a description of the difference, or None."""
    if not expected.is_null().equals(actual.is_null()):
        return "the nulls differ"
    if pa.types.is_list(expected.type):
        if not pc.list_value_length(expected).equals(pc.list_value_length(actual)):
            return "the list lengths differ"
        return compare_columns(pc.list_flatten(expected), pc.list_flatten(actual), relative_tolerance)
    expected_values, actual_values = expected.drop_null().to_numpy(), actual.drop_null().to_numpy()
    if pa.types.is_floating(expected.type):
        is_equal = np.isclose(actual_values, expected_values, rtol=relative_tolerance, atol=TOLERANCE, equal_nan=True)
    else:
        is_equal = actual_values == expected_values
    if is_equal.all():
        return None
    first = is_equal.argmin()
    example = f"{actual_values[first]} instead of {expected_values[first]}"
    return f"{np.sum(~is_equal):,} of {len(is_equal):,} values differ, such as {example}"


def compare_tables(expected_views: Path, actual_views: Path, table_name: str) -> Iterator[str]:
    """Yield a description of each difference."""
    expected, actual = (read_sorted_table(views, table_name) for views in (expected_views, actual_views))
    if not expected.schema.equals(actual.schema):
        yield f"the schemas differ in {set(expected.schema) ^ set(actual.schema) or 'their order'}"
    if len(expected) != len(actual):
        yield f"expected {len(expected):,} rows, found {len(actual):,}"
        return
    if not SORT_KEYS[table_name]:
        sizes = [list_row_group_sizes(views, table_name) for views in (expected_views, actual_views)]
        if sizes[0] != sizes[1]:
            yield f"expected files with row groups {sizes[0]}, found {sizes[1]}"
    for name in expected.column_names:
        tolerance = 2**-8 if name in ROUNDED_COLUMNS else TOLERANCE
        if name in actual.column_names and (difference := compare_columns(expected[name], actual[name], tolerance)):
            yield f"{name}: {difference}"


def main() -> int:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    exit_code = 0
    for table_name in SORT_KEYS:
        differences = list(compare_tables(Path(sys.argv[1]), Path(sys.argv[2]), table_name))
        for line in differences or ["equal"]:
            print(f"{table_name}: {line}")
        exit_code |= bool(differences)
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
