"""Lists the venues at which each stay may have been: nearby POIs, and the user's own home or workplace."""

import math

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sedona.spark import ST_Area, ST_Envelope, ST_Expand, ST_GeomFromWKB, ST_Intersects, ST_Point

from havana.common.venue_attributes import PRIVATE_PLACE
from spark_jobs.geography.distances import calculate_degree_lengths_m, calculate_distance_m
from spark_jobs.ingest.time_zones import add_position_time_zone
from spark_jobs.ingest.venue_summary import compute_haversine_km
from spark_jobs.staypoints.private_places import classify_user_venues, get_dwell_s

# A polygon counts as this far from the stays inside it, so that a shop wins over its mall. A small one is nearer.
MAX_INTERIOR_DISTANCE_M, SMALL_POLYGON_WIDTH_M = 20, 50
POINT_AREA_M2 = math.pi * SMALL_POLYGON_WIDTH_M**2  # over which the stays at a point scatter
PRIVATE_PLACE_OFFSET_M = 10  # a POI that is nearer to a home or workplace is that place
BOX_MARGIN = 1.01  # the length of a degree varies within a search box


def find_poi_candidates(stays: DataFrame, pois: DataFrame, max_distance_m: float) -> DataFrame:
    """Return `stay_id, venue_id, distance_m, density, is_inside` for each stay and POI within `max_distance_m`.

    `density` is the fraction of the POI's visits that can be near one position, which is below 1 for a large polygon.

    Args:
        stays: `stay_id, latitude, longitude`.
        pois: The `frame` of a `VenueTable`.
        max_distance_m: From a point, or from the border of a polygon.
    """
    east_m, north_m = calculate_degree_lengths_m()
    geometry = F.when(F.isnull("geometry"), ST_Point("longitude", "latitude")).otherwise(ST_GeomFromWKB("geometry"))
    margins = (BOX_MARGIN * max_distance_m / degree_m for degree_m in (east_m, north_m))
    boxes = (
        pois.where(F.isnotnull("table_latitude"))
        .withColumnsRenamed({"table_latitude": "latitude", "table_longitude": "longitude"})
        .withColumn("geometry", geometry)
        .select(
            *("venue_id", "geometry", ST_Expand(ST_Envelope("geometry"), *margins).alias("box")),
            (ST_Area("geometry") * east_m * north_m).alias("area_m2"),
        )
    )
    points = stays.select("stay_id", "latitude", ST_Point("longitude", "latitude").alias("point"))
    pairs = points.join(boxes, ST_Intersects("box", "point"))
    width_m = F.sqrt("area_m2")
    interior_distance_m = MAX_INTERIOR_DISTANCE_M * width_m / (width_m + SMALL_POLYGON_WIDTH_M)
    return (
        pairs.withColumn("distance_m", calculate_distance_m("geometry", "point"))
        .where(F.col("distance_m") <= max_distance_m)
        .select(
            *("stay_id", "venue_id", (F.col("distance_m") + interior_distance_m).alias("distance_m")),
            (POINT_AREA_M2 / (POINT_AREA_M2 + F.col("area_m2"))).alias("density"),
            ((F.col("distance_m") == 0) & (F.col("area_m2") > 0)).alias("is_inside"),
        )
    )


def find_private_candidates(stays: DataFrame) -> DataFrame:
    """Return the columns of `find_poi_candidates` for the stays in a cluster that is their user's home or workplace.

    Without these, every night at home would be a visit to the shop next door.

    Args:
        stays: `stay_id, user_id, instant, dwell_s, latitude, longitude`, and the cluster's id as `venue_id`.
    """
    keys, axes = ["user_id", "venue_id"], ("latitude", "longitude")
    private_pairs = classify_user_venues(add_position_time_zone(stays)).where(F.isnotnull(PRIVATE_PLACE))
    private_stays = stays.join(private_pairs, keys, "semi")
    centre = F.struct(*(F.percentile(axis, 0.5, get_dwell_s() + 1).alias(axis) for axis in axes))
    centres = private_stays.groupBy(keys).agg(centre.alias("centre"))
    distance_m = F.hypot(1000 * compute_haversine_km(F.struct(*axes), F.col("centre")), PRIVATE_PLACE_OFFSET_M)
    return stays.join(centres, keys).select(
        "stay_id",
        "venue_id",
        distance_m.alias("distance_m"),
        F.lit(1.0).alias("density"),
        F.lit(False).alias("is_inside"),
    )
