"""Finds the position of each rejected row in its file.

Numbering would slow every build down, so the files that have rejected rows are read a second time instead.
"""

from collections.abc import Callable
from dataclasses import replace

from pyspark.sql import DataFrame, Row, Window
from pyspark.sql import functions as F

from spark_jobs.ingest.raw_input import RawInput
from spark_jobs.ingest.rejected_rows import count_reasons

MAX_BROADCAST_KEYS = 1_000_000


def locate_rejected_rows(
    rejected: DataFrame, groups: list[Row], raw_input: RawInput, parse_with_key: Callable[[RawInput], DataFrame]
) -> DataFrame:
    """Return `file, reason, value, row_number` for each row of `rejected`, with the alias of its file.

    Args:
        rejected: The result of `list_rejected_rows`.
        groups: The row counts by `file` and `reason`. Their rows have copies up to `last_file`.
        raw_input: The files that `file` indexes.
        parse_with_key: Parses rows as the first pass did, and adds the same `row_key`.
    """
    groups = [group for group in groups if group.reason]
    file_indices = {index for group in groups for index in range(group.file, group.last_file + 1)}
    if file_indices := {index for index in file_indices if raw_input.files[index].has_row_order}:
        rows = parse_with_key(replace(raw_input, tables=raw_input.read_numbered_tables(file_indices)))
        keys = rejected.select("row_key")
        keys = F.broadcast(keys) if count_reasons(groups).total() <= MAX_BROADCAST_KEYS else keys
        positions = rows.select("row_key", F.col("file").alias("source_file"), "row_number")
        positions = positions.join(keys, "row_key", "semi")
        # Equal rows are paired one to one, so that the join changes no count.
        rejected = _index_copies(rejected, "file").join(
            _index_copies(positions, "source_file", "row_number"), ["row_key", "copy_index"], "left"
        )
        rejected = rejected.withColumn("file", F.coalesce("source_file", "file"))
    else:
        rejected = rejected.withColumn("row_number", F.lit(None).cast("long"))
    alias = F.lit([file.alias for file in raw_input.files])[F.col("file")]
    return rejected.select(alias.alias("file"), "reason", "value", "row_number")


def _index_copies(rows: DataFrame, *sort_columns: str) -> DataFrame:
    return rows.withColumn("copy_index", F.row_number().over(Window.partitionBy("row_key").orderBy(*sort_columns)))
