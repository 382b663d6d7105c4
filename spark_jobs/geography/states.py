"""Assigns each venue to a US state, by a Sedona spatial join with the Census boundaries.

The boundaries end at the shoreline and omit small islands. The time zone polygons follow national borders and include
territorial waters, so they decide the country of a venue, and whether it lies in a state's waters.
"""

import math
from importlib.resources import files
from pathlib import Path

import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from sedona.spark import ST_Envelope, ST_Expand, ST_GeomFromWKB, ST_Intersects, ST_Point

from havana.schema import OUTSIDE
from spark_jobs.geography.distances import calculate_degree_lengths_m, calculate_distance_m
from spark_jobs.ingest.time_zones import add_time_zone
from spark_jobs.runtime.session import materialize

BOUNDARIES = Path(__file__).with_name("boundaries.parquet")
US_COUNTRY_CODES = {"US", "AS", "GU", "MP", "PR", "VI"}
HIGH_SEAS_ZONE_PREFIX = "Etc/"

SHORE_TOLERANCE_M = 1000
MAX_OFFSHORE_DISTANCE_M = 100_000  # more than half the width of any Great Lake
# State waters end 3 nautical miles from the baseline, and the high seas begin at 12.
FEDERAL_WATERS_WIDTH_M = 9 * 1852
PROBE_COUNT = 24

MIN_LONGITUDE_DEGREE_M = 34_000  # at 72° north, beyond the coast of Alaska


def add_state(venues: DataFrame) -> DataFrame:
    """Return `venues`, materialized, with a `state` column: a postal code, or `outside`.

    Args:
        venues: One row per `venue_id`, with `latitude` and `longitude` in degrees and `time_zone`. Materialize it
            first, because it is read several times.
    """
    is_us_territory = F.col("time_zone").isin(_read_us_time_zones())
    is_high_seas = F.col("time_zone").startswith(HIGH_SEAS_ZONE_PREFIX)
    onshore_states = _find_nearest_states(venues.where(is_us_territory | is_high_seas), SHORE_TOLERANCE_M)
    located = materialize(venues.join(onshore_states, "venue_id", "left").fillna({"state": OUTSIDE}))

    # The wide search compares a venue with hundreds of polygons, so it covers only the few venues that need it.
    offshore = located.where(is_us_territory & (F.col("state") == OUTSIDE))
    if offshore.isEmpty():
        return located
    offshore_states = _find_nearest_states(_filter_state_waters(offshore), MAX_OFFSHORE_DISTANCE_M)
    located = located.join(offshore_states.withColumnRenamed("state", "offshore_state"), "venue_id", "left")
    return materialize(located.withColumn("state", F.coalesce("offshore_state", "state")).drop("offshore_state"))


def _read_us_time_zones() -> list[str]:
    rows = (line.split("\t") for line in files("tzdata.zoneinfo").joinpath("zone.tab").read_text("utf-8").splitlines())
    return [row[2] for row in rows if row[0] in US_COUNTRY_CODES]


def _find_nearest_states(venues: DataFrame, max_distance_m: float) -> DataFrame:
    """Return `venue_id, state` for the venues that lie in a state or within `max_distance_m` of one."""
    polygons = venues.sparkSession.createDataFrame(pq.read_table(BOUNDARIES))
    polygons = polygons.select("state", ST_GeomFromWKB("wkb").alias("polygon"))
    search_box = ST_Expand(ST_Envelope("polygon"), max_distance_m / MIN_LONGITUDE_DEGREE_M)
    points = venues.select("venue_id", "latitude", ST_Point("longitude", "latitude").alias("point"))
    candidates = points.join(F.broadcast(polygons.withColumn("box", search_box)), ST_Intersects("box", "point"))
    distances = candidates.select("venue_id", "state", calculate_distance_m("polygon", "point").alias("distance_m"))
    nearest = F.min(F.when(F.col("distance_m") <= max_distance_m, F.struct("distance_m", "state")))
    return distances.groupBy("venue_id").agg(nearest["state"].alias("state"))


def _filter_state_waters(offshore: DataFrame) -> DataFrame:
    """Drop the venues in federal waters, for which a circle of radius FEDERAL_WATERS_WIDTH_M reaches the high seas."""
    east_m, north_m = calculate_degree_lengths_m()
    bearings = F.lit([2 * math.pi * index / PROBE_COUNT for index in range(PROBE_COUNT)])
    longitude = F.col("longitude") + FEDERAL_WATERS_WIDTH_M * F.sin("bearing") / east_m
    probes = offshore.withColumn("bearing", F.explode(bearings)).select(
        "venue_id",
        (F.col("latitude") + FEDERAL_WATERS_WIDTH_M * F.cos("bearing") / north_m).alias("latitude"),
        (F.pmod(longitude + 180, F.lit(360)) - 180).alias("longitude"),
    )
    high_seas_probes = add_time_zone(probes).where(F.col("time_zone").startswith(HIGH_SEAS_ZONE_PREFIX))
    return offshore.join(high_seas_probes, "venue_id", "left_anti")
