"""Recognizes homes and workplaces by the hours that a user spends at a venue."""

from typing import NamedTuple

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from havana.common.venue_attributes import PRIVATE_PLACE
from havana.schema import DAY_S, HOUR_S, SECOND_US
from spark_jobs.ingest.time_zones import convert_utc_to_local
from spark_jobs.ingest.venue_summary import compute_haversine_km
from spark_jobs.runtime.session import materialize
from spark_jobs.staypoints.clustering import CLUSTER_ID_PREFIX


class WeeklyPeriod(NamedTuple):
    start_hour: int  # in local time
    end_hour: int
    day_count: int  # from Monday on
    min_hours: int  # that a user must spend at the venue within these hours: in one visit, or regularly


PERIODS = {"home": WeeklyPeriod(0, 6, 7, 4), "work": WeeklyPeriod(9, 17, 5, 8)}  # in order of precedence
MIN_PERIOD_FRACTION = 0.25  # of the user's time in the period. Below a half, because people move house and change jobs
MAX_OCCUPANTS = 4  # a household or a small office
MIN_OCCUPIED_FRACTION = 0.5  # of the time that all users spend at the venue
MAX_ADJACENT_DISTANCE_M = 75
DEFAULT_DWELL_S = HOUR_S  # of a visit without an end time
MONDAY_TO_EPOCH_S = 3 * DAY_S


def classify_user_venues(visits: DataFrame) -> DataFrame:
    """Return `user_id, venue_id, total_s` and PRIVATE_PLACE, which is a key of PERIODS or null.

    Args:
        visits: `user_id, venue_id, instant, dwell_s` and the venue's `time_zone`.
    """
    local_s = (convert_utc_to_local(F.col("instant"), F.col("time_zone")) / SECOND_US).cast("long")
    visits = visits.select("user_id", "venue_id", local_s.alias("start_s"), get_dwell_s().alias("dwell_s"))
    start_s, end_s = F.col("start_s"), F.col("start_s") + F.col("dwell_s")
    user_rows = Window.partitionBy("user_id").rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    aggregates, matches = [F.sum("dwell_s").alias("total_s")], []
    for name, period in PERIODS.items():
        overlap_s = _count_period_seconds(end_s, period) - _count_period_seconds(start_s, period)
        aggregates += [F.sum(overlap_s).alias(f"{name}_s"), F.max(overlap_s).alias(f"longest_{name}_s")]
        is_regular = F.col(f"{name}_s") >= MIN_PERIOD_FRACTION * F.sum(f"{name}_s").over(user_rows)
        seconds = F.when(is_regular, F.col(f"{name}_s")).otherwise(F.col(f"longest_{name}_s"))
        matches.append(F.when(seconds >= period.min_hours * HOUR_S, name))
    pairs = visits.repartition("user_id").groupBy("user_id", "venue_id").agg(*aggregates)
    return pairs.select("user_id", "venue_id", "total_s", F.coalesce(*matches).alias(PRIVATE_PLACE))


def add_private_places(venues: DataFrame, checkins: DataFrame) -> DataFrame:
    """Return `venues`, materialized, with PRIVATE_PLACE where a few residents or workers account for most of the time.

    Args:
        venues: One row per `venue_id`, with its `time_zone, latitude, longitude`.
        checkins: `user_id, venue_id, instant, dwell_s`.
    """
    pairs = classify_user_venues(checkins.join(venues.select("venue_id", "time_zone"), "venue_id"))
    pairs = _extend_to_adjacent_clusters(materialize(pairs), venues)
    occupied_s = F.sum(F.when(F.isnotnull(PRIVATE_PLACE), F.col("total_s")))
    is_private = (F.count(PRIVATE_PLACE) <= MAX_OCCUPANTS) & (occupied_s >= MIN_OCCUPIED_FRACTION * F.sum("total_s"))
    private_places = pairs.groupBy("venue_id").agg(F.when(is_private, F.min(PRIVATE_PLACE)).alias(PRIVATE_PLACE))
    return materialize(venues.join(private_places, "venue_id", "left"))


def _extend_to_adjacent_clusters(pairs: DataFrame, venues: DataFrame) -> DataFrame:
    """The border between two clusters may cross a home, and leave too few of its nights on one side."""
    pairs = pairs.join(venues.select("venue_id", F.struct("latitude", "longitude").alias("location")), "venue_id")
    places = pairs.where(F.isnotnull(PRIVATE_PLACE)).select("user_id", PRIVATE_PLACE, "location")
    places = places.toDF("user_id", "place_type", "place_location")
    is_adjacent = F.col("venue_id").startswith(CLUSTER_ID_PREFIX) & (
        1000 * compute_haversine_km(F.col("location"), F.col("place_location")) <= MAX_ADJACENT_DISTANCE_M
    )
    place_type = F.min(F.coalesce(PRIVATE_PLACE, F.when(is_adjacent, F.col("place_type"))))
    return (
        pairs.join(places, "user_id", "left")
        .groupBy("user_id", "venue_id", "total_s")
        .agg(place_type.alias(PRIVATE_PLACE))
    )


def get_dwell_s() -> Column:
    """Return the duration of a visit in whole seconds, whose sums do not depend on the row order."""
    return F.ifnull("dwell_s", F.lit(DEFAULT_DWELL_S)).cast("long")


def _count_period_seconds(local_s: Column, period: WeeklyPeriod) -> Column:
    """Return the seconds within `period` from the Monday before the epoch to `local_s`."""
    length_s, days = (period.end_hour - period.start_hour) * HOUR_S, F.floor((local_s + MONDAY_TO_EPOCH_S) / DAY_S)
    whole_days = F.floor(days / 7) * period.day_count + F.least(days % 7, F.lit(period.day_count))
    today_s = F.least(F.greatest(F.pmod(local_s, DAY_S) - period.start_hour * HOUR_S, F.lit(0)), F.lit(length_s))
    return whole_days * length_s + F.when(days % 7 < period.day_count, today_s).otherwise(0)
