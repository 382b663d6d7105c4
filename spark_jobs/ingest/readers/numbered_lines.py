"""Reads text files with line numbers, in parallel. Spark's own readers give no position."""

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from spark_jobs.ingest.readers.tasks import FileGroup, load_with_file_index
from spark_jobs.runtime.session import materialize


def read_numbered_lines(spark: SparkSession, group: FileGroup, charset: str = "utf-8") -> DataFrame:
    """Return `_file, line, row_number` for each line of `group` that is not blank. `row_number` counts all lines."""
    lines = load_with_file_index(spark.read.format("text"), {index: file for index, file, _ in group})
    # The ids are consecutive within a split. They are stored, because another scan may split the files differently.
    positions = {"split_start": F.input_file_block_start(), "line_id": F.monotonically_increasing_id()}
    lines = materialize(lines.withColumns(positions), on_disk=True)
    splits = lines.groupBy("_file", "split_start").agg(F.count("*").alias("count"), F.max("line_id").alias("last_id"))
    earlier_splits = Window.partitionBy("_file").orderBy("split_start").rowsBetween(Window.unboundedPreceding, 0)
    offsets = splits.withColumn("offset", F.sum("count").over(earlier_splits) - F.col("last_id"))
    line = F.col("value") if charset == "utf-8" else F.decode(F.col("value").cast("binary"), charset)
    return (
        lines.join(F.broadcast(offsets), ["_file", "split_start"])
        .where(F.btrim("value", F.lit(" \t")) != "")
        .select("_file", line.alias("line"), (F.col("line_id") + F.col("offset")).alias("row_number"))
    )
