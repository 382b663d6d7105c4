"""Builds and writes every table of the views."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from math import ceil
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from havana.config.settings import Config, ViewsConfig
from havana.schema import TABLES
from havana.storage.paths import StoragePath
from spark_jobs.runtime.session import materialize
from spark_jobs.views import partitioning
from spark_jobs.views.caching import FrameCache
from spark_jobs.views.cooccurrence import build_cooccurrence, compute_pmi, count_cooccurrences_by_venue
from spark_jobs.views.indexing import index_users, index_venues, mask_venue_coordinates, pseudonymize_users
from spark_jobs.views.trajectories import (
    build_trajectories,
    build_visit_blocks,
    explode_cooccurrences,
    explode_transitions,
    explode_visits,
)
from spark_jobs.views.transitions import build_transitions
from spark_jobs.views.user_graphs import look_up_graph_pmi, split_into_graphs, write_user_graphs
from spark_jobs.views.user_venues import build_user_venues
from spark_jobs.views.venue_rows import write_venue_rows
from spark_jobs.views.venues import build_venues
from spark_jobs.views.writer import write_public_table, write_table, write_training_table

REJECTED_COLUMNS = {"file": "string", "reason": "string", "value": "string", "row_number": "bigint"}
REJECTED_STATE = "none"  # the only partition of `rejected`
SQL_OPTIONS = {
    # Tables that are partitioned by `partition` then join on more columns without a shuffle.
    "spark.sql.requireAllClusterKeysForCoPartition": "false",
    # The blocks of a cache are compressed anyway, and choosing an encoding per column is slow.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    # By default, `collect_list` falls back to sorting after 128 groups. Few venue partitions have this many.
    "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": str(partitioning.MAX_VISITS_PER_PARTITION),
    # Under any other limit, Spark recomputes the size of an Arrow batch for each row. Partitions are bounded anyway.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    # A task keeps one file open per state, instead of sorting its rows by state.
    "spark.sql.optimizer.plannedWrite.enabled": "false",
    "spark.sql.maxConcurrentOutputFileWriters": "4",
}


class TableInputs(NamedTuple):
    """The stored DataFrames from which all tables derive, and their partitioning."""

    venues: DataFrame
    pseudonyms: DataFrame
    trajectories: DataFrame
    partition_count: int  # of the venues
    graph_files: partitioning.FileLayout
    has_durations: bool


def write_views(
    checkins: DataFrame,
    venues: DataFrame,
    rejected: DataFrame | None,
    state_counts: dict[str, dict[str, int]],
    kept_columns: Mapping[str, str],
    pseudonym_key: bytes,
    config: Config,
    directory: StoragePath,
) -> dict[str, int]:
    """Write all tables below `directory`, and return the row count of each.

    Args:
        checkins: `user_id, venue_id, instant` (microseconds), and `dwell_s` if any is known, in all states.
        venues: `venue_id, latitude, longitude, checkins, category, state, time_zone, name`, the kept columns and
            perhaps `private_place`, in all states.
        rejected: REJECTED_COLUMNS, or None if no row was rejected.
        state_counts: The number of `venues` and `checkins` in each state that the build keeps.
        kept_columns: The result of `choose_output_names`.
        pseudonym_key: The HMAC key of the `user` column.
        config: Its `views` and `mask_coordinates` apply.
        directory: An empty staging directory.
    """
    spark = checkins.sparkSession
    with override_sql_options(spark, SQL_OPTIONS), FrameCache() as cache:
        inputs = _prepare_inputs(checkins, venues, state_counts, pseudonym_key, config, cache)
        row_counts = _write_tables(inputs, state_counts, kept_columns, config.views, directory, cache)
        if rejected is None:
            rejected = spark.range(0).selectExpr(
                *(f"{sql_type}(null) as {name}" for name, sql_type in REJECTED_COLUMNS.items())
            )
        rejected = rejected.withColumn("state", F.lit(REJECTED_STATE))
        row_counts["rejected"] = write_table(rejected, directory / "rejected", REJECTED_STATE)
    return {name: row_counts[name] for name in (*TABLES, "rejected")}


def _prepare_inputs(
    checkins: DataFrame,
    venues: DataFrame,
    state_counts: partitioning.StateCounts,
    pseudonym_key: bytes,
    config: Config,
    cache: FrameCache,
) -> TableInputs:
    state_costs = partitioning.estimate_state_costs(state_counts)
    partition_count = partitioning.choose_partition_count(sum(state_costs.values()))
    # Masking precedes all distances, as exact distances between neighbours would reveal the coordinates.
    venues = mask_venue_coordinates(index_venues(venues, list(state_counts)), config.mask_coordinates)
    venues = cache.add(partitioning.add_venue_partition(venues, state_costs, partition_count))
    users = cache.add(index_users(checkins))
    pseudonyms = cache.add(pseudonymize_users(users, pseudonym_key))

    checkin_count = venues.agg(F.sum("checkins")).collect()[0][0]
    graph_files = partitioning.plan_user_graph_files(
        state_counts, checkin_count, users.count(), config.views.graph_size
    )
    user_partition_count = max(
        partitioning.choose_partition_count(checkin_count), ceil(checkin_count / graph_files.file_size)
    )
    if not (has_durations := "dwell_s" in checkins.columns):
        checkins = checkins.withColumn("dwell_s", F.lit(None).cast("double"))
    trajectories = materialize(build_trajectories(checkins, users, venues, user_partition_count), on_disk=True)
    return TableInputs(venues, pseudonyms, trajectories, partition_count, graph_files, has_durations)


def _write_tables(
    inputs: TableInputs,
    state_counts: partitioning.StateCounts,
    kept_columns: Mapping[str, str],
    config: ViewsConfig,
    directory: StoragePath,
    cache: FrameCache,
) -> dict[str, int]:
    venues, pseudonyms, trajectories, partition_count, graph_files, has_durations = inputs

    # First, because its writer detects an unshared `directory` before Spark's writer would create it.
    row_trajectories = trajectories if has_durations else trajectories.drop("dwell_s")
    write_rows = partial(write_venue_rows, row_trajectories, venues, partition_count, config)
    row_counts = {"venue_rows": write_training_table(write_rows, directory / "venue_rows")}

    blocks = cache.add(build_visit_blocks(trajectories, config.cooccurrence_window, partition_count))
    visits, cooccurrences = explode_visits(blocks), explode_cooccurrences(blocks)
    marginals = cache.add(count_cooccurrences_by_venue(cooccurrences))
    pmi = cache.add(compute_pmi(cooccurrences, marginals, config.cooccurrence_top))
    public_tables = {
        "venues": build_venues(visits, venues, kept_columns, config.max_dwell_hours),
        "user_venues": build_user_venues(visits, venues, pseudonyms),
        "transitions": build_transitions(explode_transitions(blocks), venues, pseudonyms),
        "cooccurrence": build_cooccurrence(pmi, venues),
    }
    for name, table in public_tables.items():
        row_counts[name] = write_public_table(table, directory / name, partition_count, min(state_counts))

    graphs = cache.add(split_into_graphs(trajectories, venues, graph_files, config.graph_size))
    graph_pmi = look_up_graph_pmi(graphs, pmi, config.graph_size, partition_count)
    write_graphs = partial(write_user_graphs, graphs, graph_pmi, graph_files.task_count, config.graph_size)
    row_counts["user_graphs"] = write_training_table(write_graphs, directory / "user_graphs")
    return row_counts


@contextmanager
def override_sql_options(spark: SparkSession, options: Mapping[str, str]) -> Iterator[None]:
    """Set the session's `options` until the `with` block ends."""
    previous = {key: str(spark.conf.get(key)) for key in options}
    for key, value in options.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, previous_value in previous.items():
            spark.conf.set(key, previous_value)
