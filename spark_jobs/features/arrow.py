"""Conversions between NumPy arrays and the Arrow list arrays that hold Spark's array columns."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.common.array_ops import rank_within_group

MAX_BLOCK_RECORDS = 16_384  # bounds the size of one Spark row


def build_list_array(values: np.ndarray | pa.Array, starts: np.ndarray) -> pa.ListArray:
    """Return the lists of `values` that begin at the positions `starts`."""
    return pa.ListArray.from_arrays(np.append(starts, len(values)).astype(np.int32), values)


def build_record_batch(columns: Mapping[str, np.ndarray]) -> pa.RecordBatch:
    """Return `columns` as a batch, in which an array of shape (rows, width) becomes a list column."""
    return pa.record_batch({name: convert_to_arrow(values) for name, values in columns.items()})


def convert_to_arrow(values: np.ndarray | pa.Array) -> pa.Array:
    """Return a vector as a plain array, and a matrix as one list per row."""
    if isinstance(values, pa.Array):
        return values
    if values.ndim == 1:
        return pa.array(values)
    return build_list_array(values.ravel(), np.arange(len(values)) * values.shape[1])


def flatten_column(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return the concatenated lists of `column`."""
    return pc.list_flatten(column).to_numpy(zero_copy_only=False)


def group_into_blocks(
    columns: Mapping[str, np.ndarray], partitions: np.ndarray, schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    """Yield rows that each hold a `partition`, and an array per column with the records for that partition.

    Spark converts, shuffles and caches such a block several times faster than one row per record.

    Args:
        columns: Arrays of shape (records,).
        partitions: The target partition of each record.
        schema: `partition`, followed by list columns. Those that `columns` lacks hold empty lists.
    """
    if not len(partitions):
        return
    order = np.argsort(partitions.astype(np.min_scalar_type(partitions.max())), kind="stable")  # a radix sort
    starts = np.flatnonzero(rank_within_group(partitions[order]) % MAX_BLOCK_RECORDS == 0)
    arrays = [pa.array(partitions[order[starts]], pa.int32())]
    for field in list(schema)[1:]:
        dtype = field.type.value_type.to_pandas_dtype()
        if field.name in columns:
            arrays.append(build_list_array(columns[field.name].astype(dtype, copy=False)[order], starts))
        else:
            arrays.append(build_list_array(np.empty(0, dtype), np.zeros_like(starts)))
    yield pa.record_batch(arrays, names=schema.names)


def build_block_schema(dtypes: Mapping[str, str]) -> pa.Schema:
    """Return the schema of `group_into_blocks` for columns with these NumPy types."""
    lists = {name: pa.list_(pa.from_numpy_dtype(np.dtype(dtype))) for name, dtype in dtypes.items()}
    return pa.schema({"partition": pa.int32(), **lists})
