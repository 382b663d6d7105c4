"""Reads venue tables, and joins their coordinates and categories to the check-ins."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.venue_attributes import NAME
from havana.config.input import InputConfig
from havana.errors import UserError, log
from spark_jobs.ingest.raw_input import RawFile, RawInput, RawTable
from spark_jobs.ingest.rejected_rows import check_rejected_rows, count_reasons, describe_reasons, list_rejected_rows
from spark_jobs.ingest.row_numbers import locate_rejected_rows
from spark_jobs.ingest.row_parsing import parse_rows
from spark_jobs.ingest.venue_geometries import split_geometries
from spark_jobs.ingest.venue_outliers import has_widespread_venue, reject_distant_rows
from spark_jobs.ingest.venue_summary import count_valid_observations, summarize_venues
from spark_jobs.runtime.session import materialize

VALUE_COLUMNS = ("latitude", "longitude", "category")
TABLE_USER_ID = "table_user_id"


@dataclass(frozen=True)
class VenueTable:
    """All venue tables of a build, merged."""

    frame: (
        DataFrame  # `venue_id`, and each of VALUE_COLUMNS with the prefix `table_`, and the WKB `geometry` of a shape
    )
    files: list[RawFile]
    reason_counts: Counter[str]
    read_rejected_rows: Callable[[], DataFrame]  # `locate_rejected_rows`
    attribute_rows: DataFrame  # for `count_attribute_values`

    def format_paths(self) -> str:
        return ", ".join(file.path for file in self.files)


def read_venue_table(raw_venues: RawInput, config: InputConfig) -> VenueTable:
    """Parse and validate `raw_venues`, and log a warning if rows are rejected."""
    has_location = F.col("latitude").isNotNull() & F.col("longitude").isNotNull()
    columns = {axis: F.when(has_location, F.col(axis)) for axis in ("latitude", "longitude")} | {
        "reason": F.coalesce("fault", "location_fault"),
        "value": F.col("location_value"),
        "copy_count": F.lit(1),
        # Without user ids to compare with, every value that could be one is masked.
        "user_id": F.lit(None).cast("string"),
    }
    parse_with_key = partial(_parse_venue_rows, config=config)
    rows = materialize(_add_missing_ids(parse_with_key(raw_venues).withColumns(columns)))
    if has_widespread_venue(observations := count_valid_observations(rows)):
        # A table has no majority that tells which location is right, so the check-ins' own values apply.
        rows = materialize(reject_distant_rows(rows, observations, rejects_whole_venue=True))

    counts = F.count("*").alias("row_count"), F.max("is_garbled").alias("is_garbled")
    groups = rows.groupBy("file", "reason").agg(*counts).withColumn("last_file", F.col("file")).collect()
    reason_counts = count_reasons(groups)
    rejected = list_rejected_rows(rows, reason_counts)
    check_rejected_rows(groups, rows, rejected, raw_venues.files, config.max_rejected_share)
    if reason_counts:
        description = describe_reasons(reason_counts, sum(group.row_count for group in groups))
        log.warning("warning: in the venue tables, %s Views list them in their `rejected` table.", description)

    venues = summarize_venues(count_valid_observations(rows))
    frame = venues.select("venue_id", *(F.col(column).alias(f"table_{column}") for column in VALUE_COLUMNS))
    shapes = rows.where(F.isnull("reason") & F.isnotnull("geometry")).groupBy("venue_id")
    frame = frame.join(shapes.agg(F.max("geometry").alias("geometry")), "venue_id", "left")
    attribute_rows = rows.withColumns({"user_id": F.col(TABLE_USER_ID), "fault": F.col("reason")})
    read_rejected_rows = partial(locate_rejected_rows, rejected, groups, raw_venues, parse_with_key)
    return VenueTable(materialize(frame), raw_venues.files, reason_counts, read_rejected_rows, attribute_rows)


def join_venue_table(rows: DataFrame, venue_table: VenueTable) -> DataFrame:
    """Override the coordinates and category in the result of `parse_rows` wherever `venue_table` has a value."""
    if rows.join(venue_table.frame, "venue_id", "semi").isEmpty():
        raise UserError(
            f"no venue of the check-ins is in {venue_table.format_paths()}. Ids must match as text: 007 is not 7. "
            "To match by location instead, pass --columns venue_id=."
        )
    return apply_table_values(rows, venue_table)


def apply_table_values(rows: DataFrame, venue_table: VenueTable) -> DataFrame:
    """Override the VALUE_COLUMNS of `rows` by `venue_id`, and clear any fault of an overridden location."""
    values = {column: F.coalesce(f"table_{column}", column) for column in VALUE_COLUMNS}
    fault_columns = {"location_fault", "location_value"}.intersection(rows.columns)
    faults = {column: F.when(F.isnull("table_latitude"), F.col(column)) for column in fault_columns}
    return rows.join(venue_table.frame, "venue_id", "left").withColumns(values | faults).select(rows.columns)


def _parse_venue_rows(raw_venues: RawInput, config: InputConfig) -> DataFrame:
    """Return the result of `parse_rows`, with a `row_key` of all that decides whether a row is rejected."""
    tables = [split_geometries(_rename_user_ids(table)) for table in raw_venues.tables]
    key = F.xxhash64("file", "venue_id", "latitude", "longitude", "fault", "location_fault", "location_value")
    return parse_rows(replace(raw_venues, tables=tables), config).withColumn("row_key", key)


def _add_missing_ids(rows: DataFrame) -> DataFrame:
    """Identify the POIs of a table without an id column by their location and name, never by their category."""
    key = F.concat_ws(",", F.format_string("%.7f,%.7f", "latitude", "longitude"), *{NAME}.intersection(rows.columns))
    return rows.withColumn("venue_id", F.coalesce("venue_id", F.concat(F.lit("poi-"), F.sha2(key, 256).substr(1, 16))))


def _rename_user_ids(table: RawTable) -> RawTable:
    """Move `user_id` to `TABLE_USER_ID`, because a missing or invalid one must not reject a row of a venue table."""
    user_id = F.col("user_id") if "user_id" in table.column_names else F.lit(None)
    frame = table.frame.withColumn(TABLE_USER_ID, user_id.cast("string")).drop("user_id")
    column_names = {column: name for column, name in table.column_names.items() if column != "user_id"}
    return replace(table, frame=frame, column_names=column_names)
