"""Each user's check-ins in time order, and the visits that the public tables aggregate."""

from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from spark_jobs.features.trajectories import TRAJECTORY_COLUMNS, group_into_trajectories
from spark_jobs.features.visit_blocks import VISIT_BLOCK_SCHEMA, generate_visit_blocks


def build_trajectories(checkins: DataFrame, users: DataFrame, venues: DataFrame, partition_count: int) -> DataFrame:
    """Return one row per user: `user_index` and the `TRAJECTORY_COLUMNS` as arrays, ordered by instant and venue id.

    A check-in in an excluded state stays, with the venue NO_VENUE, so that the visits around it are not consecutive.

    Args:
        checkins: `user_id, venue_id, instant` (microseconds) and `dwell_s`.
        users: The result of `index_users`.
        venues: The result of `index_venues` and `add_venue_partition`.
        partition_count: The number of partitions of the result.
    """
    zones = [row.time_zone for row in venues.select("time_zone").distinct().collect()]
    venues = venues.select(
        *("venue_id", "sort_key", "venue_index", "latitude", "longitude"),
        F.coalesce("partition", F.lit(0)).alias("venue_partition"),
        F.col("checkins").alias("venue_checkins"),
        (F.array_position(F.lit(zones), F.col("time_zone")) - 1).cast("int").alias("zone_index"),
    )
    arrays = ", ".join(f"{name} array<{element_type}>" for name, element_type in TRAJECTORY_COLUMNS.items())
    return (
        checkins.select("user_id", "venue_id", "instant", "dwell_s")
        .join(users, "user_id")
        .join(venues, "venue_id")
        .drop("user_id", "venue_id")
        .repartitionById(partition_count, F.col("user_index") % partition_count)
        .mapInArrow(partial(group_into_trajectories, zones=zones), f"user_index int, {arrays}")
    )


def build_visit_blocks(trajectories: DataFrame, window_size: int, partition_count: int) -> DataFrame:
    """Return the visits, transitions and co-occurrences as array columns, partitioned by the venue's `partition`.

    Args:
        trajectories: The result of `build_trajectories`.
        window_size: The maximum distance, in check-ins, between two visits that co-occur.
        partition_count: The number of venue partitions.
    """
    return (
        trajectories.select("user_index", "venue_index", "venue_partition", "instant", "local_s", "dwell_s")
        .mapInArrow(partial(generate_visit_blocks, window_size=window_size), from_arrow_schema(VISIT_BLOCK_SCHEMA))
        .repartitionById(partition_count, "partition")
    )


def explode_visits(blocks: DataFrame) -> DataFrame:
    """Return one row per visit to a kept venue, from the result of `build_visit_blocks`.

    `departure_gap_s` is the time to the next check-in, and null unless that is at another kept venue.
    `is_first_visit` marks the user's first visit to the venue.
    """
    unchanged, durations = ("venue_index", "user_index", "hour_slot", "is_first_visit"), ("dwell_s", "departure_gap_s")
    return _explode_blocks(blocks, *unchanged, *durations).select(
        "partition", *unchanged, *(F.nanvl(name, F.lit(None)).alias(name) for name in durations)
    )


def explode_transitions(blocks: DataFrame) -> DataFrame:
    """Return one row per user and ordered pair of venues, with the columns of `aggregate_transitions`."""
    keys = ("traveler_index", "origin_index", "destination_index")
    return _explode_blocks(blocks, *keys, "weekday_count", "weekend_count", "median_gap_s")


def explode_cooccurrences(blocks: DataFrame) -> DataFrame:
    """Return `partition, source_index, target_index, count`, with one row per batch of users that has the pair."""
    return _explode_blocks(blocks, "source_index", "target_index", "count")


def _explode_blocks(blocks: DataFrame, first_column: str, *other_columns: str) -> DataFrame:
    # `inline(arrays_zip(...))` would allocate a struct per record, and read the columns that a query does not use.
    exploded = blocks.select("partition", *other_columns, F.posexplode(first_column).alias("position", first_column))
    return exploded.select(
        "partition", first_column, *(F.get(name, F.col("position")).alias(name) for name in other_columns)
    )
