"""Finds each venue's IANA time zone, and converts between UTC and local time.

The rules come from Python's `tzdata` package. Spark's own functions use the JVM's, which are as old as the JVM, and
parse the zone's name again for each row.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from timezonefinder import TimezoneFinder

from havana.schema import SECOND_US
from spark_jobs.runtime.session import materialize

# The valid range of check-in times, in steps that are shorter than the time between any two transitions.
SCAN_SECONDS = range(0, int(datetime(2100, 1, 8, tzinfo=UTC).timestamp()), 6 * 86_400)


class Periods(NamedTuple):
    """The n periods of constant UTC offset in one zone, from 1970 to 2099, in microseconds."""

    offsets: np.ndarray
    utc_ends: np.ndarray  # the last microsecond of the first n - 1 periods
    local_ends: np.ndarray  # the same in local time. A period includes the skipped or repeated hour that follows it


def add_time_zone(venues: DataFrame) -> DataFrame:
    """Return `venues` with `time_zone`, the IANA zone at `latitude` and `longitude` (degrees)."""

    def find_time_zones(batches: Iterator[tuple[pa.Array, pa.Array]]) -> Iterator[pa.Array]:
        finder = TimezoneFinder()
        for latitudes, longitudes in batches:
            yield pa.array(finder.timezone_names_at(lats=latitudes.to_numpy(), lngs=longitudes.to_numpy()), pa.string())

    udf = F.arrow_udf(find_time_zones, "string")  # type: ignore[call-overload]  # pyspark's stubs lack this overload
    return venues.withColumn("time_zone", udf("latitude", "longitude"))


def add_position_time_zone(rows: DataFrame) -> DataFrame:
    """Return `rows` with `time_zone`, looked up once per square of 0.01°. It is null for invalid coordinates."""
    keys = {f"{axis}_cell": F.rint(100 * F.col(axis)) / 100 for axis in ("latitude", "longitude")}
    rows, is_valid = rows.withColumns(keys), (F.abs("latitude") <= 90) & (F.abs("longitude") <= 180)
    cells = rows.where(is_valid).select(*keys).distinct().toDF("latitude", "longitude")
    return rows.join(materialize(add_time_zone(cells).toDF(*keys, "time_zone")), list(keys), "left").drop(*keys)


def convert_utc_to_local(micros: Column, time_zone: Column) -> Column:
    """Return the wall-clock time in `time_zone` of the instant `micros`, both in microseconds since 1970."""
    return micros + _look_up_offset(micros, time_zone, is_local=False)


def convert_local_to_utc(micros: Column, time_zone: Column) -> Column:
    """Invert `convert_utc_to_local`. A repeated hour gives the earlier instant, and a skipped hour moves forward."""
    return micros - _look_up_offset(micros, time_zone, is_local=True)


def compute_utc_offsets(
    micros: np.ndarray, zone_indices: np.ndarray, zones: Sequence[str], is_local: bool = False
) -> np.ndarray:
    """Return the UTC offset of each time, in microseconds.

    Args:
        micros: Times in microseconds since 1970, of shape (rows,).
        zone_indices: The position in `zones` of each time's zone, of shape (rows,).
        zones: IANA names.
        is_local: Whether `micros` holds wall-clock times rather than instants.
    """
    offsets = np.empty(len(micros), np.int64)
    for index in np.flatnonzero(np.bincount(zone_indices)).tolist():
        periods, is_in_zone = _compute_periods(zones[index]), zone_indices == index
        ends = periods.local_ends if is_local else periods.utc_ends
        offsets[is_in_zone] = periods.offsets[np.searchsorted(ends, micros[is_in_zone])]
    return offsets


def _look_up_offset(micros: Column, time_zone: Column, is_local: bool) -> Column:
    def look_up_batch(times: pa.Array, zone_names: pa.Array) -> pa.Array:
        zones = pc.dictionary_encode(zone_names.fill_null("UTC"))
        arguments = times.fill_null(0).to_numpy(), zones.indices.to_numpy(), zones.dictionary.to_pylist()
        return pc.if_else(zone_names.is_valid(), compute_utc_offsets(*arguments, is_local), None)

    return F.arrow_udf(look_up_batch, "long")(micros, time_zone)  # type: ignore[call-overload]


@cache
def _compute_periods(name: str) -> Periods:
    # `ZoneInfo(name)` would prefer the operating system's database, which may be older.
    with files("tzdata.zoneinfo").joinpath(name).open("rb") as file:
        zone = ZoneInfo.from_file(file, name)

    def get_offset(epoch_seconds: int) -> int:
        offset = datetime.fromtimestamp(epoch_seconds, zone).utcoffset()
        assert offset is not None
        return offset // timedelta(microseconds=1)

    def find_period_end(start: int, stop: int) -> int:
        length = bisect_left(range(start, stop), True, key=lambda seconds: get_offset(seconds) != get_offset(start))
        return (start + length) * SECOND_US - 1

    offsets, utc_ends = [get_offset(0)], []
    for start, stop in pairwise(SCAN_SECONDS):
        if (offset := get_offset(stop)) != offsets[-1]:
            offsets.append(offset)
            utc_ends.append(find_period_end(start, stop))
    local_ends = [end + max(adjacent) for end, adjacent in zip(utc_ends, pairwise(offsets), strict=True)]
    return Periods(*(np.array(values, np.int64) for values in (offsets, utc_ends, local_ends)))
