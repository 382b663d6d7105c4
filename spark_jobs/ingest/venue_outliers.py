"""Rejects rows that use one venue id for distant locations."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import MAX_VENUE_RADIUS_KM, Reason
from spark_jobs.ingest.venue_summary import compute_haversine_km, summarize_venues
from spark_jobs.runtime.session import materialize

MAX_EXTENT_DEGREES = MAX_VENUE_RADIUS_KM / 160  # a square of one degree has a diagonal of at most 158 km


def has_widespread_venue(observations: DataFrame) -> bool:
    """Return False if no venue can have an outlier, given the result of `count_venue_observations`."""
    extents = (F.max(axis) - F.min(axis) for axis in ("latitude", "longitude"))
    venues = observations.groupBy("venue_id").agg(F.greatest(*extents).alias("extent"))
    return venues.where(F.col("extent") > MAX_EXTENT_DEGREES).count() > 0


def reject_distant_rows(rows: DataFrame, observations: DataFrame, rejects_whole_venue: bool = False) -> DataFrame:
    """Set `reason`, and the venue id as `value`, for valid rows over `MAX_VENUE_RADIUS_KM` from their venue.

    Args:
        rows: Rows with `venue_id, latitude, longitude, reason, value`.
        observations: `count_venue_observations` of the valid `rows`.
        rejects_whole_venue: Whether the other rows of such a venue are rejected too.
    """
    is_valid, location = F.col("reason").isNull(), F.struct("latitude", "longitude")
    venues = summarize_venues(observations)
    joined = rows.join(materialize(venues.select("venue_id", location.alias("venue_location"))), "venue_id", "left")
    is_distant = is_valid & (compute_haversine_km(location, F.col("venue_location")) > MAX_VENUE_RADIUS_KM)
    if rejects_whole_venue:
        venue_rows = Window.partitionBy("venue_id").rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
        is_distant = is_valid & F.max(is_distant).over(venue_rows)
    return joined.withColumns(
        {
            "reason": F.when(is_distant, Reason.DISTANT_LOCATION).otherwise(F.col("reason")),
            "value": F.when(is_distant, F.col("venue_id")).otherwise(F.col("value")),
        }
    ).select(rows.columns)
