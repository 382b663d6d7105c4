"""Distances between a point and a geometry, on the plane that is tangent to the WGS84 ellipsoid at `latitude`."""

from pyspark.sql import Column
from pyspark.sql import functions as F
from sedona.spark import ST_Distance, ST_Scale

EQUATOR_DEGREE_M = 111_319.49
WGS84_ECCENTRICITY_SQUARED = 0.00669438


def calculate_distance_m(geometry: str, point: str) -> Column:
    """Return the distance between the columns `geometry` and `point`, which is 0 inside a polygon."""
    east_m, north_m = calculate_degree_lengths_m()
    planar_distance_m = ST_Distance(ST_Scale(geometry, east_m, north_m), ST_Scale(point, east_m, north_m))
    return F.when(ST_Distance(geometry, point) == 0, 0.0).otherwise(planar_distance_m)


def calculate_degree_lengths_m() -> tuple[Column, Column]:
    """Return the lengths of one degree of longitude and of latitude."""
    latitude = F.radians("latitude")
    curvature_factor = F.sqrt(1 - WGS84_ECCENTRICITY_SQUARED * F.sin(latitude) ** 2)
    east_m = EQUATOR_DEGREE_M * F.cos(latitude) / curvature_factor
    return east_m, EQUATOR_DEGREE_M * (1 - WGS84_ECCENTRICITY_SQUARED) / curvature_factor**3
