"""Writes a table as Parquet files in `<table>/state=XX/`."""

import secrets
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, Observation
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from havana.errors import UserError
from havana.storage.parquet import read_metadata
from havana.storage.paths import StoragePath, list_files_recursively, map_concurrently
from spark_jobs.runtime.cluster import to_executor_path
from spark_jobs.views.parquet_files import TrainingFileWriter, write_parquet_file

MAX_UNGROUPED_PARTITIONS = 64
WRITER_OPTIONS = {
    "compression": "zstd",
    "maxRecordsPerFile": "0",
    "mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    "parquet.enable.dictionary": "false",  # its hash lookups are slow, and zstd compresses repeated values
    "parquet.column.statistics.enabled": "false",  # the rows are in no order, so minima and maxima skip nothing
    "parquet.size.statistics.enabled": "false",
}
# Hadoop's default local file system adds a .crc file to each file. The S3 client requires it for its buffers.
LOCAL_WRITER_OPTIONS = WRITER_OPTIONS | {
    "fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "fs.file.impl.disable.cache": "true",
}


def write_public_table(table: DataFrame, directory: StoragePath, partition_count: int, default_state: str) -> int:
    """Write `table`, whose `partition` column holds one of `partition_count` values, and return its row count."""
    # In a large build the joins shuffle, after which every task would write a file for every state.
    if partition_count > MAX_UNGROUPED_PARTITIONS:
        table = table.repartitionById(partition_count, "partition")
    return write_table(table.drop("partition"), directory, default_state)


def write_training_table(write_files: Callable[[TrainingFileWriter], DataFrame], directory: StoragePath) -> int:
    """Run the query `write_files(writer)`, which returns the results of `write_rows`, and return the row count.

    PyArrow writes the files, because Spark's writer takes several times as long per array element.
    """
    row_counts = write_files(TrainingFileWriter(to_executor_path(directory), secrets.token_hex(8)))
    return _verify_row_count(directory, sum(row.row_count for row in row_counts.collect()))


def write_table(table: DataFrame, directory: StoragePath, default_state: str) -> int:
    """Write `table` partitioned by `state`, and return its row count.

    An empty table gets one empty file in `default_state`, from which readers take the schema.
    """
    observation = Observation()
    writer = table.observe(observation, F.count("*").alias("row_count")).write
    options = LOCAL_WRITER_OPTIONS if isinstance(directory, Path) else WRITER_OPTIONS
    writer.options(**options).partitionBy("state").parquet(_format_hadoop_path(directory))
    if not (row_count := observation.get["row_count"]):
        empty_table = to_arrow_schema(table.drop("state").schema).empty_table()
        write_parquet_file([empty_table], directory, default_state, 0, secrets.token_hex(8))
    return _verify_row_count(directory, row_count)


def _verify_row_count(directory: StoragePath, written_count: int) -> int:
    """Return `written_count` if the driver finds that many rows. An executor may have written to its own disk."""
    paths = [directory / name for name in list_files_recursively(directory) if name.endswith(".parquet")]
    found_count = sum(metadata.num_rows for metadata in map_concurrently(read_metadata, paths))
    if found_count != written_count:
        raise UserError(
            f"the executors wrote {written_count:,} rows of {directory.name}, but the driver finds {found_count:,} in "
            "the output directory. Set --output to an s3:// address, or to a path that all machines mount."
        )
    return written_count


def _format_hadoop_path(directory: StoragePath) -> str:
    """Hadoop takes the path literally, without percent-encoding."""
    return f"file://{directory.resolve()}" if isinstance(directory, Path) else f"s3://{directory.path}"
