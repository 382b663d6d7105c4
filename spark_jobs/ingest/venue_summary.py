"""Computes each venue's location and category from its rows."""

import math

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from havana.schema import EARTH_RADIUS_M

EARTH_RADIUS_KM = EARTH_RADIUS_M / 1000
MAX_DISTANCE_TO_OBSERVATION_KM = 5  # the median between two entrances of a park or an airport is closer


def count_venue_observations(rows: DataFrame) -> DataFrame:
    """Return the number of `rows` for each `venue_id, latitude, longitude, category`.

    Most rows of a venue repeat these values, so the result is much smaller than the input.
    """
    return rows.groupBy("venue_id", "latitude", "longitude", "category").agg(F.count("*").alias("rows"))


def count_valid_observations(rows: DataFrame) -> DataFrame:
    """Return `count_venue_observations` of the rows whose rejection `reason` is null."""
    return count_venue_observations(rows.where(F.col("reason").isNull()))


def summarize_venues(observations: DataFrame) -> DataFrame:
    """Return `venue_id, latitude, longitude, checkins, category` from the result of `count_venue_observations`.

    The location is the median of each axis, or the nearest observed location if none is within 5 km of the median.
    The category is the most frequent one, and null for a tie.
    """
    observations = observations.repartition("venue_id")
    return _compute_locations(observations).join(_vote_on_categories(observations), "venue_id", "left")


def compute_haversine_km(first: Column, second: Column) -> Column:
    """Return the great-circle distance between two structs of `latitude` and `longitude` in degrees."""
    latitude_term, longitude_term = (
        F.sin(F.radians(first[axis] - second[axis]) / 2) ** 2 for axis in ("latitude", "longitude")
    )
    cosines = F.cos(F.radians(first["latitude"])) * F.cos(F.radians(second["latitude"]))
    haversine = latitude_term + cosines * longitude_term
    return 2 * EARTH_RADIUS_KM * F.asin(F.sqrt(F.when(haversine > 1, 1.0).otherwise(haversine)))


def _compute_locations(observations: DataFrame) -> DataFrame:
    latitude, longitude = F.col("latitude"), F.col("longitude")
    venue_rows = Window.partitionBy("venue_id").rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)

    # On the scale of 0 to 360 degrees, the two sides of the antimeridian are adjacent.
    spans_antimeridian = F.max(longitude).over(venue_rows) - F.min(longitude).over(venue_rows) > 180
    unwrapped = F.when(spans_antimeridian & (longitude < 0), longitude + 360).otherwise(longitude)
    with_medians = observations.withColumn("unwrapped_longitude", unwrapped).withColumns(
        {
            "median_latitude": F.percentile(latitude, 0.5, F.col("rows")).over(venue_rows),
            "median_longitude": F.percentile("unwrapped_longitude", 0.5, F.col("rows")).over(venue_rows),
        }
    )
    median_longitude = F.col("median_longitude")
    wrapped = F.when(median_longitude > 180, median_longitude - 360).otherwise(median_longitude)
    median = F.struct(F.col("median_latitude").alias("latitude"), wrapped.alias("longitude"))
    observed = F.struct(latitude, longitude)

    distance_km = compute_haversine_km(observed, median)
    location = F.when(distance_km > MAX_DISTANCE_TO_OBSERVATION_KM, observed).otherwise(median)
    candidate = F.struct(F.ifnull(distance_km, F.lit(math.inf)).alias("distance_km"), location.alias("location"))
    candidates = with_medians.select("venue_id", "rows", candidate.alias("candidate"))
    venues = candidates.groupBy("venue_id").agg(F.min("candidate").alias("nearest"), F.sum("rows").alias("checkins"))
    return venues.select("venue_id", "nearest.location.latitude", "nearest.location.longitude", "checkins")


def _vote_on_categories(observations: DataFrame) -> DataFrame:
    labelled = observations.where(F.col("category").isNotNull())
    votes = labelled.groupBy("venue_id", "category").agg(F.sum("rows").alias("rows"))
    # These two break a tie in opposite directions, so they agree only if there is none.
    first = F.min(F.struct(-F.col("rows"), "category"))["category"]
    last = F.max(F.struct("rows", "category"))["category"]
    return votes.groupBy("venue_id").agg(F.when(F.lower(first) == F.lower(last), first).alias("category"))
