"""Writes Parquet files with PyArrow."""

import errno
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from havana.storage.paths import StoragePath, write_atomically
from spark_jobs.runtime.cluster import OUTPUT_NOT_SHARED_MESSAGE

ROWS_PER_GROUP = 2048  # the unit in which the trainer shuffles and shards


@dataclass(frozen=True)
class TrainingFileWriter:
    """Writes a training table from inside a kernel, which saves converting its wide arrays to Spark's rows and back."""

    directory: StoragePath
    build_id: str

    def write_rows(self, rows: pa.Table, file_index: int, range_count: int = 1) -> pa.Table:
        """Write one file per `state` of `rows`, in `row_id` order, and return a table with their `row_count`.

        In a file of several row groups, each lies within one of `range_count` equal ranges of `row_id`.
        """
        if isinstance(self.directory, Path) and not self.directory.parent.exists():
            raise FileNotFoundError(errno.ENOENT, OUTPUT_NOT_SHARED_MESSAGE)
        order = pc.sort_indices(rows["row_id"])
        states = rows["state"].take(order)
        for state in states.unique().to_pylist():
            table = rows.drop_columns("state").take(order.filter(pc.equal(states, state)))
            bounds = np.linspace(-(2.0**63), 2.0**63, (range_count if len(table) > ROWS_PER_GROUP else 1) + 1)[1:-1]
            starts = np.unique([0, *np.searchsorted(table["row_id"].to_numpy(), bounds), len(table)])
            write_parquet_file(
                [table[start:end] for start, end in pairwise(starts)], self.directory, state, file_index, self.build_id
            )
        return pa.table({"row_count": [len(rows)]})


def write_parquet_file(
    parts: list[pa.Table], directory: StoragePath, state: str, file_index: int, build_id: str
) -> None:
    """Write `state=<state>/part-<file_index>-<build_id>.parquet`. A retried task replaces its own file."""
    content = pa.BufferOutputStream()
    float_lists = [field.name for field in parts[0].schema if field.type == pa.list_(pa.float32())]
    with pq.ParquetWriter(
        content,
        parts[0].schema,
        compression="zstd",
        use_dictionary=False,
        use_byte_stream_split=[f"{name}.list.element" for name in float_lists],
        write_statistics=False,
        store_schema=False,
    ) as writer:
        for part in parts:
            writer.write_table(part, ROWS_PER_GROUP)
    path = directory / f"state={state}" / f"part-{file_index:05}-{build_id}.parquet"
    write_atomically(path, memoryview(content.getvalue()), durable=False)  # the commit calls fsync on all files
