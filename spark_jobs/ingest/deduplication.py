"""Counts rows with the same user, venue and time once.

Where duplicates differ, the minimum applies, which depends on neither the row order nor the labels.
"""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import Reason
from havana.schema import SECOND_US
from spark_jobs.ingest.timestamps.parsing import list_time_columns
from spark_jobs.ingest.validation import VALID_TIME_RANGE_US
from spark_jobs.runtime.session import materialize

MAX_JITTER_DEGREES = 0.01
# The columns that later steps need to convert or reject a row. Not every input has all of them.
DETAIL_COLUMNS = (
    *("fault", "is_malformed", "location_value", "is_misaligned", "am_pm"),
    *("time_text", "time_stated_zone", "end_time_text", "end_time_stated_zone", "end_time_is_undated"),
    "end_time_minute",
)


def deduplicate_rows(rows: DataFrame) -> DataFrame:
    """Return one materialized row per user, venue and time, with `copy_count`, `row_key` and a null `time_fault`.

    Its copies are in the files from `file` to `last_file`.

    Args:
        rows: The result of `parse_rows`. Its `location_fault` moves into `fault`, and `is_malformed` records whether
            `fault` was set before.
    """
    rows = _pack_details(rows)
    # Spark sorts by the keys, which is fastest with a distinctive number first. This one also keeps the rows of a venue
    # together, so that the later joins and aggregations on `venue_id` hit the CPU's cache.
    sort_prefix = F.shiftleft(F.hash("venue_id").cast("long"), 32).bitwiseOR(F.hash("time").bitwiseAND(2**31 - 1))
    rows = rows.repartition("venue_id").withColumn("sort_prefix", sort_prefix)
    keys = ["sort_prefix", *_list_key_columns(rows)]
    minimums = (F.min(column).alias(column) for column in ("category", "file", "time_format", "time_minute"))
    counts = F.max("is_garbled").alias("is_garbled"), F.count("*").alias("copy_count"), F.max("file").alias("last_file")
    merged = rows.groupBy(keys).agg(*_aggregate_location(), *minimums, *counts).drop("sort_prefix")
    return _unpack_details(materialize(merged))


def materialize_positions(rows: DataFrame) -> DataFrame:
    """Return the columns of `deduplicate_rows` and any attributes, but keep duplicates, which a later sort finds."""
    rows = _pack_details(rows).drop("location_fault", *DETAIL_COLUMNS)
    return _unpack_details(materialize(rows, on_disk=True)).withColumns(
        {"copy_count": F.lit(1), "last_file": F.col("file")}
    )


def add_row_key(rows: DataFrame) -> DataFrame:
    """Add to the result of `parse_rows` the `row_key` that each row has after deduplication."""
    return _add_key_hash(_pack_details(rows))


def add_instant_and_dwell(rows: DataFrame) -> DataFrame:
    """Add `instant` and `dwell_s` to valid rows, whose `time` and optional `end_time` are instants."""
    end_time = F.col("end_time") if "end_time" in rows.columns else F.lit(None).cast("long")
    dwell_s = (end_time - F.col("time")) / SECOND_US
    return rows.withColumns({"instant": F.col("time"), "dwell_s": F.when(dwell_s >= 0, dwell_s)})


def deduplicate_visits(rows: DataFrame, *other_columns: str) -> DataFrame:
    """Return one row per `instant, venue_id, user_id`, with its location, `category`, `dwell_s` and `other_columns`."""
    minimums = (F.min(column).alias(column) for column in ("category", "dwell_s", *other_columns))
    return rows.repartition("venue_id").groupBy("instant", "venue_id", "user_id").agg(*_aggregate_location(), *minimums)


def _pack_details(rows: DataFrame) -> DataFrame:
    """Add the struct `details`, for the rows that may yet be converted or rejected.

    These merge only with identical rows of the same file. All other rows share a null, which keeps the shuffle small.
    """
    fault = F.col("fault")
    missing_location = F.when(F.col("latitude").isNull() | F.col("longitude").isNull(), Reason.MISSING_COORDINATES)
    rows = rows.withColumns(
        {
            "location_value": F.when(fault.isNull(), F.col("location_value")),
            "is_malformed": fault.isNotNull(),
            "fault": F.coalesce(fault, "location_fault", missing_location),
        }
    )
    detail_columns = [column for column in DETAIL_COLUMNS if column in rows.columns]
    is_final = fault.isNull() & F.col("time").between(*VALID_TIME_RANGE_US) & F.lit("end_time" not in rows.columns)
    for column in sorted({"am_pm", "time_stated_zone"}.intersection(rows.columns)):
        is_final &= F.col(column).isNull()
    details = F.struct(*detail_columns, F.col("file").alias("source_file"))
    return rows.withColumn("details", F.when(is_final, None).otherwise(details))


def _list_key_columns(rows: DataFrame) -> list[str]:
    time_columns = list_time_columns(rows)
    return [*time_columns, "venue_id", "user_id", *(f"{column}_is_local" for column in time_columns), "details"]


def _add_key_hash(rows: DataFrame) -> DataFrame:
    return rows.withColumn("row_key", F.xxhash64(*_list_key_columns(rows)))


def _unpack_details(rows: DataFrame) -> DataFrame:
    rows = _add_key_hash(rows)
    return rows.select("*", "details.*", F.lit(None).cast("string").alias("time_fault")).drop("details", "source_file")


def _aggregate_location() -> tuple[Column, Column]:
    """Return the minimum of each axis, unless that would combine one city's latitude with another's longitude."""
    southernmost, min_longitude = F.min(F.struct("latitude", "longitude")), F.min("longitude")
    is_jitter = southernmost["longitude"] - min_longitude <= MAX_JITTER_DEGREES
    longitude = F.when(is_jitter, min_longitude).otherwise(southernmost["longitude"])
    return southernmost["latitude"].alias("latitude"), longitude.alias("longitude")
