"""`transitions`: one row per user and ordered pair of different venues that the user visited consecutively."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sedona.spark import ST_DistanceSpheroid, ST_Point


def build_transitions(transitions: DataFrame, venues: DataFrame, pseudonyms: DataFrame) -> DataFrame:
    """Return the table from the results of `explode_transitions`, `index_venues` and `pseudonymize_users`."""
    endpoints = venues.select("venue_index", "venue_id", "latitude", "longitude", "state")
    geodesic_distance_m = ST_DistanceSpheroid(
        ST_Point("source.longitude", "source.latitude"), ST_Point("target.longitude", "target.latitude")
    )
    return (
        transitions.join(pseudonyms, F.col("traveler_index") == F.col("user_index"))
        .join(endpoints.alias("target"), F.col("destination_index") == F.col("target.venue_index"))
        .join(endpoints.alias("source"), F.col("origin_index") == F.col("source.venue_index"))
        .select(
            "user",
            F.col("source.venue_id").alias("source"),
            F.col("target.venue_id").alias("target"),
            *(F.col(name).cast("long") for name in ("weekday_count", "weekend_count")),
            "median_gap_s",
            geodesic_distance_m.alias("distance_m"),
            *("source.state", "partition"),
        )
    )
