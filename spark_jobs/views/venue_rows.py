"""`venue_rows`: the training rows of havana-plus, with a venue's features and four lists of neighbours."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, GroupedData
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from havana.config.models import ModelConfig
from havana.config.settings import ViewsConfig
from havana.schema import NO_VENUE
from spark_jobs.features.spatial import SEARCH_RADIUS_M
from spark_jobs.features.venue_rows import (
    FEATURE_BLOCK_SCHEMA,
    compute_unvisited_rows,
    compute_venue_rows,
    generate_feature_blocks,
)
from spark_jobs.geography.grid import compute_grid_cell, find_surrounding_cells
from spark_jobs.views.parquet_files import TrainingFileWriter

GRID_CELL_M = SEARCH_RADIUS_M + 1  # the margin covers rounding
DEFAULT_FOLD_COUNT = ModelConfig().folds  # a member then reads only the row groups of the fold that it predicts
CANDIDATE_COLUMNS = ("venue_index", "venue_id", "state", "latitude", "longitude", "checkins")

Kernel = Callable[[pa.Table, pa.Table, ViewsConfig], pa.Table]


def write_venue_rows(
    trajectories: DataFrame, venues: DataFrame, partition_count: int, config: ViewsConfig, writer: TrainingFileWriter
) -> DataFrame:
    """Return the query that writes the table, with one file per venue partition and state.

    Args:
        trajectories: The result of `build_trajectories`. With `dwell_s`, the rows get the duration features.
        venues: The result of `index_venues` and `add_venue_partition`.
        partition_count: The number of venue partitions.
        config: The lengths of the neighbour lists.
        writer: Writes the files.
    """

    def group_by_partition(frame: DataFrame) -> GroupedData:
        return frame.repartitionById(partition_count, "partition").groupBy("partition")

    def apply_kernel(kernel: Kernel, records: DataFrame, own_venues: DataFrame, first_file_index: int) -> DataFrame:
        def write_partition(key: tuple[pa.Scalar, ...], own_records: pa.Table, candidates: pa.Table) -> pa.Table:
            rows = kernel(own_records, candidates, config)
            return writer.write_rows(rows, first_file_index + key[0].as_py(), DEFAULT_FOLD_COUNT)

        candidates = group_by_partition(find_neighbour_candidates(own_venues, visited))
        return group_by_partition(records).cogroup(candidates).applyInArrow(write_partition, "row_count long")

    venues = venues.where(F.col("venue_index") != NO_VENUE).select("partition", *CANDIDATE_COLUMNS)
    visited, unvisited = venues.where(F.col("checkins") > 0), venues.where(F.col("checkins") == 0)
    blocks = trajectories.mapInArrow(
        partial(generate_feature_blocks, favorite_limit=config.covisited), from_arrow_schema(FEATURE_BLOCK_SCHEMA)
    )
    row_counts = apply_kernel(compute_venue_rows, blocks, visited, 0)
    if unvisited.isEmpty():
        return row_counts
    kernel = partial(compute_unvisited_rows, has_durations="dwell_s" in trajectories.columns)
    return row_counts.union(apply_kernel(kernel, unvisited, unvisited, partition_count))


def find_neighbour_candidates(own_venues: DataFrame, visited: DataFrame) -> DataFrame:
    """Return, for each `partition`, the `visited` venues in and around the grid cells of its `own_venues`."""
    return (
        visited.select(*CANDIDATE_COLUMNS, compute_grid_cell(GRID_CELL_M).alias("cell"))
        .join(find_surrounding_cells(own_venues, GRID_CELL_M, "partition"), "cell")
        # Without the aliases, Spark takes a cogroup with `own_venues` for an ambiguous self-join.
        .select(*(F.col(name).alias(name) for name in ("partition", *CANDIDATE_COLUMNS)))
    )
