"""Rows of a table as a dictionary of matrices."""

import numpy as np
import pyarrow as pa

from havana.schema import NO_VENUE

Rows = dict[str, np.ndarray]  # for each column, an array with shape (rows, width)


def to_matrix(column: pa.Array) -> np.ndarray:
    """Return a column of scalars, or of lists of equal length, as an array with shape (rows, width)."""
    return (column.flatten() if pa.types.is_list(column.type) else column).to_numpy().reshape(len(column), -1)


def count_rows(rows: Rows) -> int:
    return len(rows["venues"])


def take_rows(rows: Rows, indices: np.ndarray) -> Rows:
    """Return the rows at `indices`, which may also be a boolean mask."""
    return {name: values[indices] for name, values in rows.items()}


def pad_rows(rows: Rows, row_count: int) -> Rows:
    """Return `rows`, followed by rows without a venue up to `row_count`. They add nothing to a loss."""
    padding = [(0, row_count - count_rows(rows)), (0, 0)]
    return {
        name: np.pad(values, padding, constant_values=NO_VENUE if name == "venues" else 0)
        for name, values in rows.items()
    }


def concatenate_rows(chunks: list[Rows]) -> Rows:
    if len(chunks) == 1:
        return chunks[0]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
