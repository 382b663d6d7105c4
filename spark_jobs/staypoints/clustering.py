"""Clusters stays across users by the leader algorithm, which bounds the diameter.

In time order, a stay starts a cluster unless an earlier leader is within half the diameter. Each stay then joins the
nearest leader. A leader depends only on earlier stays and gives the cluster its id, so later data removes no id.
In a schedule, the published clusters lead first, so that a rolling --since keeps their ids.
"""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from scipy.spatial import KDTree

from havana.common.array_ops import compute_unit_vectors
from havana.schema import EARTH_RADIUS_M, MANIFEST
from havana.storage.output import OutputDirectory
from havana.storage.parquet import open_parquet
from havana.storage.paths import StoragePath
from spark_jobs.geography.grid import compute_grid_cell, list_overlapping_cells

TILE_SIZE_M = 20_000  # one task holds all stays of a tile
MARGIN_DIAMETERS = 3  # adjacent tiles share this margin, so that they find the same leaders along their border
MIN_INSTANT = -(2**62)
CLUSTER_ID_PREFIX = "place-"


def read_published_clusters(
    spark: SparkSession, views_directory: StoragePath | None, diameter_m: float
) -> DataFrame | None:
    """Return `venue_id, latitude, longitude` of the views' clusters, unless masked or of another `diameter_m`."""
    manifest = views_directory and OutputDirectory(views_directory, MANIFEST).read_manifest()
    if not views_directory or not manifest or manifest.get("mask_coordinates"):
        return None
    if manifest["input"].get("cluster_diameter_m") != diameter_m:
        return None
    tables = []
    for name in (name for name in manifest["files"] if name.startswith("venues/")):
        with open_parquet(views_directory / name) as file:
            tables.append(file.read(["venue_id", "latitude", "longitude"]))
    clusters = pa.concat_tables(tables).filter(pc.starts_with(pc.field("venue_id"), CLUSTER_ID_PREFIX))
    return spark.createDataFrame(clusters) if len(clusters) else None


def cluster_stays(stays: DataFrame, diameter_m: float, published_clusters: DataFrame | None = None) -> DataFrame:
    """Return `stay_id, cluster_id` for `stays`, which has `stay_id, instant, latitude, longitude`.

    `published_clusters` is the result of `read_published_clusters`.
    """

    def cluster_group(tile_stays: pa.Table) -> pa.Table:  # Spark needs these annotations, which `partial` lacks
        return cluster_tile(tile_stays, diameter_m / 2)

    tiles = F.explode(list_overlapping_cells(TILE_SIZE_M, MARGIN_DIAMETERS * diameter_m)).alias("tile")
    points = stays.select("stay_id", "instant", "latitude", "longitude", F.lit(None).cast("string").alias("venue_id"))
    if published_clusters:
        points = points.unionByName(
            published_clusters.withColumn("instant", F.lit(MIN_INSTANT)), allowMissingColumns=True
        )
    return (
        points.select("*", tiles)
        .withColumn("is_in_tile", (F.col("tile") == compute_grid_cell(TILE_SIZE_M)) & F.isnull("venue_id"))
        .groupBy("tile")
        .applyInArrow(cluster_group, "stay_id long, cluster_id string")
    )


def cluster_tile(stays: pa.Table, radius_m: float) -> pa.Table:
    """Return `stay_id, cluster_id` for those `stays` of a tile and its margin for which `is_in_tile` holds."""
    stays = stays.sort_by([(name, "ascending") for name in ("instant", "latitude", "longitude")])
    instants, latitudes, longitudes = (stays[name].to_numpy() for name in ("instant", "latitude", "longitude"))
    points = EARTH_RADIUS_M * compute_unit_vectors(latitudes, longitudes)
    tree, is_covered, leaders = KDTree(points), np.zeros(len(points), bool), []
    published_count = len(stays) - stays["venue_id"].null_count  # these rows come first
    for index in range(len(points)):
        if index < published_count or not is_covered[index]:
            leaders.append(index)
            is_covered[tree.query_ball_point(points[index], radius_m)] = True

    # A hash, because the id must not show the time or the position.
    keys = (f"{instants[index]},{latitudes[index]:.7f},{longitudes[index]:.7f}" for index in leaders)
    ids = pa.array([CLUSTER_ID_PREFIX + hashlib.sha256(key.encode()).hexdigest()[:16] for key in keys])
    ids = pc.coalesce(stays["venue_id"].take(leaders), ids)
    _, nearest = KDTree(points[leaders]).query(points)
    return pa.table({"stay_id": stays["stay_id"], "cluster_id": ids.take(nearest)}).filter(stays["is_in_tile"])
