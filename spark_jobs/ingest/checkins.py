"""Turns raw input into check-ins: parses, deduplicates and validates rows, and converts every time to an instant."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import Reason
from havana.common.venue_attributes import is_attribute
from havana.config.input import InputConfig
from havana.errors import UserError, log
from spark_jobs.ingest.deduplication import (
    add_instant_and_dwell,
    add_row_key,
    deduplicate_rows,
    deduplicate_visits,
    materialize_positions,
)
from spark_jobs.ingest.raw_input import RawInput
from spark_jobs.ingest.rejected_rows import check_rejected_rows, count_reasons, describe_reasons, list_rejected_rows
from spark_jobs.ingest.row_numbers import locate_rejected_rows
from spark_jobs.ingest.row_parsing import parse_rows
from spark_jobs.ingest.timestamps.am_pm import apply_am_pm
from spark_jobs.ingest.timestamps.file_checks import (
    build_time_aggregates,
    check_24_hour_clock,
    check_not_all_midnight,
    find_yyyymmddhh_files,
)
from spark_jobs.ingest.timestamps.formats import FORMAT_DESCRIPTIONS
from spark_jobs.ingest.timestamps.parsing import list_time_columns
from spark_jobs.ingest.timestamps.period import has_local_bound, is_in_period
from spark_jobs.ingest.timestamps.written_dates import parse_written_dates
from spark_jobs.ingest.timestamps.zone_conversion import add_venue_time_zone, apply_stated_zones, apply_venue_time_zone
from spark_jobs.ingest.validation import add_rejection_reason
from spark_jobs.ingest.venue_outliers import has_widespread_venue, reject_distant_rows
from spark_jobs.ingest.venue_summary import count_valid_observations, count_venue_observations
from spark_jobs.ingest.venue_tables import VenueTable, apply_table_values, join_venue_table, read_venue_table
from spark_jobs.runtime.session import materialize

CHECKIN_COLUMNS = ("user_id", "venue_id", "instant", "latitude", "longitude", "category", "dwell_s")


@dataclass(frozen=True)
class Checkins:
    """The valid check-ins. `read` is the sum of `count`, `duplicates`, `merged`, `other_times` and all `reasons`.

    Until `staypoints.stage` has converted them, positions have a null `venue_id`, duplicates, `file` and attributes.
    """

    frame: DataFrame  # CHECKIN_COLUMNS, with `instant` in microseconds since 1970
    venue_observations: DataFrame  # `count_venue_observations(frame)`, materialized except for positions
    count: int
    read: int
    duplicates: int
    other_times: int  # check-ins outside --since and --until
    reasons: Counter[str]  # the number of rejected check-in rows for each reason
    read_rejected_rows: Callable[[], DataFrame]  # `locate_rejected_rows` for the check-in files and the venue tables
    time_forms: dict[int, set[tuple[str, bool]]]  # for each file index: its time formats, and whether they are local
    venue_table_reasons: Counter[str]  # the number of rejected venue table rows for each reason
    venue_table: VenueTable | None
    attribute_rows: DataFrame  # the rows before deduplication, for `count_attribute_values`
    has_durations: bool  # whether any `dwell_s` is known
    merged: int = 0  # GPS points that were in motion, or are part of a visit that counts once


@dataclass(frozen=True)
class _ValidatedRows:
    frame: DataFrame  # deduplicated rows with a `reason`
    groups: list[Row]  # see `_count_groups`
    observations: DataFrame | None  # `count_venue_observations` of the valid rows. Positions have none
    date_descriptions: dict[int, str]  # see `parse_written_dates`
    has_converted_times: bool  # rows that differed at deduplication may have become equal


def read_checkins(raw_checkins: RawInput, raw_venues: RawInput, config: InputConfig) -> Checkins:
    """Return the check-ins of `raw_checkins`, with the values of the venue tables `raw_venues` applied.

    Raises:
        UserError: A file has too many invalid rows or ambiguous times, or no check-in remains.
    """
    files = raw_checkins.files
    venue_table = read_venue_table(raw_venues, config) if raw_venues.files else None
    parsed_rows = parse_rows(raw_checkins, config)

    def store_and_count(rows: DataFrame) -> tuple[DataFrame, list[Row]]:
        if raw_checkins.has_venue_ids:
            rows = deduplicate_rows(join_venue_table(rows, venue_table) if venue_table else rows)
        else:
            rows = materialize_positions(rows)
        return rows, _count_groups(add_rejection_reason(rows))

    rows, groups = store_and_count(parsed_rows)
    if yyyymmddhh_files := [] if config.time_format else find_yyyymmddhh_files(groups, files):
        rows, groups = store_and_count(parse_rows(raw_checkins, config, yyyymmddhh_files))
    validated = _validate_rows(rows, groups, raw_checkins.has_venue_ids, config)

    read_count, reason_counts = sum(group.row_count for group in validated.groups), count_reasons(validated.groups)
    valid_groups = [group for group in validated.groups if group.reason is None]
    rejected = list_rejected_rows(validated.frame, reason_counts)
    check_rejected_rows(validated.groups, parsed_rows, rejected, files, config.max_rejected_share)
    if not valid_groups:
        description = f" {describe_reasons(reason_counts, read_count)}" if reason_counts else ""
        raise UserError(f"the input has no rows that can be used.{description} Pass files with at least one check-in.")
    check_not_all_midnight(valid_groups, files)
    if not config.clock_24h:
        check_24_hour_clock(valid_groups, files)
    if reason_counts:
        log.warning(
            "warning: %s Views list them in their `rejected` table.", describe_reasons(reason_counts, read_count)
        )

    frame, observations, distinct_count, kept_count = _select_checkins(validated, valid_groups, config)
    other_columns = [] if raw_checkins.has_venue_ids else ["file", *filter(is_attribute, frame.columns)]
    if not kept_count:
        raise UserError(f"none of the {read_count:,} rows lies in the period. Check --since and --until.")

    def parse_with_key(raw_input: RawInput) -> DataFrame:
        # The key depends on the columns of all files.
        rows = parse_rows(raw_input, config, yyyymmddhh_files)
        rows = rows.unionByName(parsed_rows.limit(0), allowMissingColumns=True)
        if venue_table and raw_checkins.has_venue_ids:
            rows = apply_table_values(rows, venue_table)
        return add_row_key(rows)

    def read_rejected_rows() -> DataFrame:
        rows = locate_rejected_rows(rejected, validated.groups, raw_checkins, parse_with_key)
        return rows.union(venue_table.read_rejected_rows()) if venue_table and venue_table.reason_counts else rows

    return Checkins(
        frame=frame.select(*CHECKIN_COLUMNS, *other_columns),
        venue_observations=observations,
        count=kept_count,
        read=read_count,
        duplicates=read_count - reason_counts.total() - distinct_count,
        other_times=distinct_count - kept_count,
        reasons=reason_counts,
        read_rejected_rows=read_rejected_rows,
        time_forms=_describe_time_formats(valid_groups, validated.date_descriptions),
        venue_table_reasons=venue_table.reason_counts if venue_table else Counter(),
        venue_table=venue_table,
        attribute_rows=parsed_rows,
        has_durations="end_time" in rows.columns and not frame.where(F.isnotnull("dwell_s")).isEmpty(),
    )


def _validate_rows(rows: DataFrame, groups: list[Row], has_venue_ids: bool, config: InputConfig) -> _ValidatedRows:
    """Run the conversions and checks that `groups` shows to be needed. For most inputs, that is none."""
    converted, date_descriptions = rows, dict[int, str]()
    if count_reasons(groups).keys() & {Reason.INVALID_TIME, Reason.INVALID_END_TIME}:
        converted, date_descriptions = parse_written_dates(converted, config.date_order)
    if "am_pm" in rows.columns:
        converted = apply_am_pm(converted)
    if any(group.has_stated_zone for group in groups):
        # Several joins read these rows, and each would repeat the steps above.
        converted = apply_stated_zones(converted if converted is rows else materialize(converted), has_venue_ids)

    validated = add_rejection_reason(converted)
    if has_converted_times := converted is not rows:
        validated = materialize(validated)
    observations = materialize(count_valid_observations(validated)) if has_venue_ids else None
    may_have_outliers = observations is not None and has_widespread_venue(observations)
    if observations is not None and may_have_outliers:
        validated = materialize(reject_distant_rows(validated, observations))
        observations = materialize(count_valid_observations(validated))
    if has_converted_times or may_have_outliers:
        groups = _count_groups(validated)
    return _ValidatedRows(validated, groups, observations, date_descriptions, has_converted_times)


def _count_groups(rows: DataFrame) -> list[Row]:
    """Return counts and time statistics for each `file`, `reason`, `time_format` and `time_is_local`."""
    has_local_time, has_stated_zone = F.lit(False), F.lit(False)
    for column in list_time_columns(rows):
        has_local_time |= F.col(f"{column}_is_local") & F.isnotnull(column)
        if f"{column}_stated_zone" in rows.columns:
            has_stated_zone |= F.col(f"{column}_stated_zone") != ""
    groups = rows.groupBy("file", "reason", "time_format", "time_is_local").agg(
        F.sum("copy_count").alias("row_count"),
        F.count("*").alias("distinct_count"),
        F.max("is_garbled").alias("is_garbled"),
        F.max("last_file").alias("last_file"),
        F.max(has_local_time).alias("has_local_time"),
        F.max(has_stated_zone).alias("has_stated_zone"),
        *build_time_aggregates(),
    )
    return groups.collect()


def _select_checkins(
    validated: _ValidatedRows, valid_groups: list[Row], config: InputConfig
) -> tuple[DataFrame, DataFrame, int, int]:
    """Return the check-ins in the period, their venue observations, and their number before and after the period."""
    rows, count = validated.frame.where(F.isnull("reason")), sum(group.distinct_count for group in valid_groups)
    if has_local_times := any(group.has_local_time for group in valid_groups) or has_local_bound(config):
        rows = apply_venue_time_zone(add_venue_time_zone(rows, validated.observations))
    rows = add_instant_and_dwell(rows).withColumn("is_in_period", is_in_period(config))
    has_period = config.since or config.until
    if validated.observations is None:
        rows = rows.where("is_in_period")
        rows = materialize(rows, on_disk=True) if has_local_times or has_period else rows
        return rows, count_venue_observations(rows), count, rows.count() if has_period else count
    if not (has_local_times or validated.has_converted_times or "end_time" in rows.columns or has_period):
        return rows, validated.observations, count, count
    checkins = materialize(
        deduplicate_visits(rows, "is_in_period")
    )  # one instant may have been written in several ways
    distinct_count, kept_count = checkins.agg(F.count("*"), F.count_if("is_in_period")).collect()[0]
    checkins = checkins.where("is_in_period")
    return checkins, materialize(count_venue_observations(checkins)), distinct_count, kept_count


def _describe_time_formats(groups: list[Row], date_descriptions: dict[int, str]) -> dict[int, set[tuple[str, bool]]]:
    formats_by_file = defaultdict(set)
    for group in groups:
        is_written_date = group.time_format is None
        description = date_descriptions[group.file] if is_written_date else FORMAT_DESCRIPTIONS[group.time_format]
        suffix = " in the time zone that the file states" if group.has_stated_zone else ""
        formats_by_file[group.file].add((description + suffix, group.time_is_local))
    return formats_by_file
