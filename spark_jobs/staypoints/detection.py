"""Detects stay points in GPS points by the sliding method of Li et al. (2008), with the rules of trackintel."""

import math
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from havana.common.array_ops import compute_unit_vectors
from havana.config.input import InputConfig
from havana.schema import EARTH_RADIUS_M, SECOND_US
from spark_jobs.ingest.timestamps.formats import MINUTE_US

POINT_COLUMNS = ("user_id", "instant", "latitude", "longitude")
POINTS_PER_PARTITION = 250_000  # bounds the memory of a Python worker
USER_SCHEMA = (
    "user_id string, point_count long, continuous_count long, "
    "stays array<struct<instant long, dwell_s double, latitude double, longitude double>>"
)


def detect_stays_by_user(points: DataFrame, point_count: int, config: InputConfig) -> DataFrame:
    """Return one row per user, with its `stays`.

    `point_count` counts the user's distinct points, and `continuous_count` those that follow another without a gap.

    Args:
        points: The POINT_COLUMNS, with `instant` in microseconds.
        point_count: The number of rows in `points`.
        config: The thresholds of the method.
    """
    core_count = points.sparkSession.sparkContext.defaultParallelism
    partition_count = max(core_count, math.ceil(point_count / POINTS_PER_PARTITION))
    partitions = points.select(*POINT_COLUMNS).repartition(partition_count, "user_id")
    return partitions.mapInArrow(partial(detect_partition_stays, config=config), USER_SCHEMA)


def detect_partition_stays(batches: Iterable[pa.RecordBatch], config: InputConfig) -> Iterator[pa.RecordBatch]:
    """Yield the `USER_SCHEMA` rows of `batches`, which hold all points of their users in any order."""
    if not (batches := list(batches)):
        return
    table = pa.Table.from_batches(batches)
    user_ids = table["user_id"].combine_chunks().dictionary_encode()
    users, instants, latitudes, longitudes = _sort_distinct_points(table.set_column(0, "user_id", user_ids.indices))

    is_last_of_user = np.diff(users, append=-1) != 0
    follows_gap = np.roll(is_last_of_user, 1) | (np.diff(instants, prepend=0) > config.stay_gap_minutes * MINUTE_US)
    starts = _find_window_starts(latitudes, longitudes, follows_gap, config.stay_distance_m)
    stops = np.append(starts[1:], len(users))
    # A stay lasts until the first point outside it. A window that ends in a gap has no such point.
    is_closed = ~np.append(follows_gap, True)[stops]
    durations = instants[np.where(is_closed, stops, stops - 1)] - instants[starts]
    is_stay = is_closed | (is_last_of_user[stops - 1] & config.include_last_stay)
    is_stay &= durations >= config.stay_duration_minutes * MINUTE_US

    stays = {"instant": instants[starts[is_stay]], "dwell_s": durations[is_stay] / SECOND_US}
    stays |= _locate_stays(latitudes, longitudes, starts[is_stay], stops[is_stay])
    user_count = len(user_ids.dictionary)
    offsets = np.searchsorted(users[starts[is_stay]], np.arange(user_count + 1)).astype(np.int32)
    yield pa.record_batch(
        {
            "user_id": user_ids.dictionary,
            "point_count": np.bincount(users),
            "continuous_count": np.bincount(users[~follows_gap], minlength=user_count),
            "stays": pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(stays.values(), list(stays))),
        }
    )


def _sort_distinct_points(table: pa.Table) -> list[np.ndarray]:
    """Return the columns of `table`. Points of one instant are ordered by position, so the row order never matters."""
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    columns = [column.take(order).to_numpy() for column in table.columns]
    is_distinct = np.append(True, np.logical_or.reduce([column[1:] != column[:-1] for column in columns]))
    return [column[is_distinct] for column in columns]


def _find_window_starts(
    latitudes: np.ndarray, longitudes: np.ndarray, follows_gap: np.ndarray, distance_m: float
) -> np.ndarray:
    """Return the index of each point that follows a gap, or is at least `distance_m` from the previous such point."""
    axes = np.ascontiguousarray(compute_unit_vectors(latitudes, longitudes).T)
    max_squared_chord = (2 * math.sin(distance_m / EARTH_RADIUS_M / 2)) ** 2
    starts, start_x, start_y, start_z = [], 0.0, 0.0, 0.0
    # Each window depends on the previous one, so this cannot be vectorized. A memoryview yields plain Python floats.
    for index, (is_start, x, y, z) in enumerate(zip(follows_gap.data, *(axis.data for axis in axes), strict=True)):
        dx, dy, dz = x - start_x, y - start_y, z - start_z
        if is_start or dx * dx + dy * dy + dz * dz >= max_squared_chord:
            starts.append(index)
            start_x, start_y, start_z = x, y, z
    return np.array(starts)


def _locate_stays(
    latitudes: np.ndarray, longitudes: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the mean of each stay's distinct positions. A stay has the rows from its start to before its stop."""
    stay_indices = np.arange(len(starts)).repeat(stops - starts)
    rows = np.arange(len(stay_indices)) + (stops - (stops - starts).cumsum())[stay_indices]
    # Longitudes are relative to the stay's first, because a stay may span the antimeridian.
    offsets = _wrap_longitudes(longitudes[rows] - longitudes[starts][stay_indices])
    points = pd.DataFrame({"stay": stay_indices, "latitude": latitudes[rows], "offset": offsets})
    centres = points.drop_duplicates().groupby("stay").mean()
    return {
        "latitude": centres["latitude"].to_numpy(),
        "longitude": _wrap_longitudes(longitudes[starts] + centres["offset"].to_numpy()),
    }


def _wrap_longitudes(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.round(degrees / 360)
