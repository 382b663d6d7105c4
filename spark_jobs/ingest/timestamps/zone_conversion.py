"""Converts wall-clock times to instants, in the time zone that the file states or else in the venue's."""

import re
from collections import defaultdict
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import Reason
from havana.schema import SECOND_US
from spark_jobs.ingest.time_zones import add_position_time_zone, add_time_zone, convert_local_to_utc
from spark_jobs.ingest.timestamps.parsing import list_time_columns
from spark_jobs.ingest.venue_summary import count_venue_observations, summarize_venues
from spark_jobs.runtime.session import materialize

MAX_DISTINCT_ZONES = 10_000  # more values mean a wrong column, and the rest are rejected
MAX_OFFSET_S = 14 * 3600
SIGN_AMBIGUITY_S = 3 * 3600
UTC_PATTERN = r"(ETC/)?(UTC|GMT|UCT|Z|ZULU|UNIVERSAL|GREENWICH|COORDINATEDUNIVERSALTIME)"
# Offsets whose unit and sign are certain. The groups are the sign, the hours and the minutes.
OFFSET_PATTERNS = (
    r"(?:UTC|GMT)?([+-]?)(\d\d?):([0-5]\d)(?::00)?",
    r"(?:UTC|GMT)([+-])(\d\d?)([0-5]\d)?",
    r"([+-])(0\d)([0-5]\d)?",
)
ZONE_TABLE_SCHEMA = (
    "file int, zone_text string, zone_name string, offset_s long, candidate_offsets_s array<long>, is_default boolean"
)


class StatedZone(NamedTuple):
    """One value of a time zone column. With all fields empty, the value is unknown."""

    name: str | None = None  # an IANA name
    offset_s: int | None = None  # east of UTC
    # The readings of an ambiguous value, such as `CST` or `360`. One that equals the venue's own offset applies.
    candidate_offsets_s: tuple[int, ...] = ()


def add_venue_time_zone(rows: DataFrame, observations: DataFrame | None) -> DataFrame:
    """Add the IANA `time_zone` of each row's venue in `observations`. Positions have none, and get their own zone."""
    if observations is None:
        return add_position_time_zone(rows)
    venues = summarize_venues(observations)
    return rows.join(materialize(add_time_zone(venues).select("venue_id", "time_zone")), "venue_id", "left")


def apply_venue_time_zone(rows: DataFrame) -> DataFrame:
    """Convert the remaining wall-clock times to instants, in the `time_zone` of `add_venue_time_zone`."""
    for column in list_time_columns(rows):
        instant = convert_local_to_utc(F.col(column), F.col("time_zone"))
        rows = rows.withColumn(column, F.when(F.col(f"{column}_is_local"), instant).otherwise(F.col(column)))
    return rows


def apply_stated_zones(rows: DataFrame, has_venue_ids: bool) -> DataFrame:
    """Convert the wall-clock times that have a `<column>_stated_zone`, and set `time_fault` where it is unclear."""
    columns = [column for column in list_time_columns(rows) if f"{column}_stated_zone" in rows.columns]
    zone_table = _build_zone_table(rows, columns)
    observations = count_venue_observations(rows.where(F.col("fault").isNull())) if has_venue_ids else None
    converted = add_venue_time_zone(rows, observations)
    for column in columns:
        converted = _convert_column(converted, column, zone_table)
    return converted.select(rows.columns)


def parse_zone(text: str) -> StatedZone:
    """Parse an IANA name, `UTC`, an offset such as `+02:00` or `GMT-6`, a number in any unit, or an abbreviation."""
    key = text.upper().replace(" ", "").replace("\u2212", "-")
    if re.fullmatch(UTC_PATTERN, key):
        return StatedZone(offset_s=0)
    if match := next(filter(None, (re.fullmatch(pattern, key) for pattern in OFFSET_PATTERNS)), None):
        offset_s = int(f"{match[1]}1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60)
        return StatedZone(offset_s=offset_s) if abs(offset_s) <= MAX_OFFSET_S else StatedZone()
    if re.fullmatch(r"[+-]?\d{1,9}([.,]\d+)?", key):
        offsets_s = _list_numeric_offsets(float(key.replace(",", ".")))
        # JavaScript's getTimezoneOffset and POSIX count west of UTC.
        return StatedZone(None, next(iter(offsets_s), None), (*offsets_s, *(-offset_s for offset_s in offsets_s)))
    if offsets := _load_abbreviation_offsets().get(key):
        return StatedZone(candidate_offsets_s=tuple(offsets))
    return StatedZone(name=_load_iana_names().get(key.replace("_", "")))


def _list_numeric_offsets(number: float) -> list[int]:
    """Return the valid offsets in seconds that `number` can mean as hours, minutes, hhmm, seconds or milliseconds."""
    hours, minutes = divmod(abs(number), 100)
    hhmm_s = [(hours * 3600 + minutes * 60) * (1 if number > 0 else -1)] if hours and minutes < 60 else []
    readings_s = [number * 3600, number * 60, *hhmm_s, number, number / 1000]
    return [int(offset_s) for offset_s in readings_s if abs(offset_s) <= MAX_OFFSET_S and offset_s % 900 == 0]


@cache
def _load_iana_names() -> dict[str, str]:
    return {
        name.upper().replace("_", ""): name
        for name in set(files("tzdata").joinpath("zones").read_text().split()) - {"Factory"}
    }


@cache
def _load_abbreviation_offsets() -> dict[str, set[int]]:
    """Return the offsets in seconds that each abbreviation has somewhere: `CST` is used in Chicago and in China."""
    offsets_s = defaultdict(set)
    for name in _load_iana_names().values():
        for month in (1, 7):
            time = datetime(2024, month, 1, tzinfo=ZoneInfo(name))
            offsets_s[time.strftime("%Z").upper()].add(int((time.replace(tzinfo=UTC) - time).total_seconds()))
    return dict(offsets_s)


def _build_zone_table(rows: DataFrame, columns: list[str]) -> DataFrame:
    """Return the `StatedZone` of each `file` and `zone_text`, and whether the row defaults to its venue's zone."""
    texts = F.explode(F.array_compact(F.array(*(f"{column}_stated_zone" for column in columns)))).alias("zone_text")
    grouped = rows.select("file", texts).groupBy("zone_text").agg(F.collect_set("file"))
    files_by_text = dict(map(tuple, grouped.take(MAX_DISTINCT_ZONES)))
    zones = {text: parse_zone(text) for text in files_by_text}
    # Beside rows in UTC, an empty field may mean UTC just as well as local time.
    files_with_utc = {file for text, zone in zones.items() if zone.offset_s == 0 for file in files_by_text[text]}
    records = [
        (file, text, *zone, not text and file not in files_with_utc)
        for text, zone in zones.items()
        for file in files_by_text[text]
    ]
    return rows.sparkSession.createDataFrame(records, ZONE_TABLE_SCHEMA)


def _convert_column(rows: DataFrame, column: str, zone_table: DataFrame) -> DataFrame:
    time_us, is_local, zone_text = F.col(column), F.col(f"{column}_is_local"), F.col("zone_text")
    joined = rows.withColumn("zone_text", F.when(is_local & time_us.isNotNull(), F.col(f"{column}_stated_zone")))
    joined = joined.join(F.broadcast(zone_table), ["file", "zone_text"], "left")
    venue_instant = convert_local_to_utc(time_us, F.col("time_zone"))
    joined = joined.withColumn("venue_offset_s", ((time_us - venue_instant) / SECOND_US).cast("long"))

    offset_s, venue_offset_s = F.col("offset_s"), F.col("venue_offset_s")
    # A number whose negation is near the venue's offset may come from a device in a neighbouring zone.
    is_sign_unclear = (F.size("candidate_offsets_s") > 0) & (
        F.abs(venue_offset_s + offset_s) < F.least(F.abs(venue_offset_s - offset_s), F.lit(SIGN_AMBIGUITY_S + 1))
    )
    instant = (
        F.when(F.col("zone_name").isNotNull(), convert_local_to_utc(time_us, F.col("zone_name")))
        .when(F.col("is_default") | F.array_contains("candidate_offsets_s", venue_offset_s), venue_instant)
        .when(~is_sign_unclear, time_us - offset_s * SECOND_US)
    )
    joined = joined.withColumn("instant", instant)
    is_unknown = zone_text.isNotNull() & F.col("instant").isNull() & F.col("fault").isNull()
    return joined.withColumns(
        {
            column: F.coalesce("instant", time_us),
            f"{column}_is_local": is_local & F.col("instant").isNull(),
            "time_fault": F.when(is_unknown, Reason.UNKNOWN_TIME_ZONE).otherwise(F.col("time_fault")),
            "time_text": F.when(is_unknown, zone_text).otherwise(F.col("time_text")),
        }
    ).select(rows.columns)
