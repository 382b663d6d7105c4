"""`venues`: one row per venue. No other table holds labels."""

from collections.abc import Mapping

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.venue_attributes import PRIVATE_PLACE
from havana.schema import HOUR_S, HOUR_SLOTS
from spark_jobs.views.aggregates import compute_hourly_histogram, compute_median, count_rows


def build_venues(
    visits: DataFrame, venues: DataFrame, kept_columns: Mapping[str, str], max_dwell_hours: float
) -> DataFrame:
    """Return the table from the results of `explode_visits` and `index_venues`.

    Without end times, the dwell time is the gap before the next venue, if that is at most `max_dwell_hours`.
    `kept_columns` gives the output name of each kept column of `venues`.
    """
    is_dwell = F.col("departure_gap_s") <= max_dwell_hours * HOUR_S
    measured_dwell_s, estimated_dwell_s = F.col("dwell_s"), F.when(is_dwell, F.col("departure_gap_s"))
    keys = ["venue_index", "partition"]
    counts = visits.groupBy(keys).agg(
        count_rows().alias("checkins"),
        count_rows(F.col("is_first_visit")).alias("users"),
        compute_hourly_histogram().alias("hours"),
    )
    median_dwell_s = F.coalesce(compute_median(measured_dwell_s), compute_median(estimated_dwell_s))
    dwell_times = (
        visits.where(is_dwell | measured_dwell_s.isNotNull()).groupBy(keys).agg(median_dwell_s.alias("median_dwell_s"))
    )
    visited = counts.join(dwell_times.hint("shuffle_hash"), keys, "left").join(
        venues.drop("checkins", "partition"), "venue_index"
    )
    unvisited = venues.where(F.col("checkins") == 0).withColumns(
        {"users": F.col("checkins"), "hours": F.array_repeat(F.lit(0), HOUR_SLOTS)}
    )
    return visited.unionByName(unvisited, allowMissingColumns=True).select(
        *("venue_id", "latitude", "longitude", "time_zone", "category", "checkins", "users", "median_dwell_s"),
        *("hours", "venue_index", "name", *{PRIVATE_PLACE}.intersection(venues.columns)),
        *(F.col(column).alias(name) for column, name in kept_columns.items()),
        *("state", "partition"),
    )
