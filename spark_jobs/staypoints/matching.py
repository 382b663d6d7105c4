"""Chooses each stay's venue among its candidates, by distance and by where this and other users have been.

No category takes part, so a hidden label cannot affect the views.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.array_ops import select_top_k
from spark_jobs.geography.grid import compute_grid_cell

TILE_SIZE_M = 5000  # the position error and the venues' popularity are estimated per tile
MIN_ERROR_M = 2
RAYLEIGH_MEDIAN = 1.1774  # the median distance under a normal error of 1 on each axis
DEGREES_OF_FREEDOM = 6  # of the Student-t error, whose tails allow for reflected signals
POPULARITY_EXPONENT, REVISIT_WEIGHT = 0.4, 2
ITERATION_COUNT = 4


def match_stays(stays: DataFrame, candidates: DataFrame) -> DataFrame:
    """Return `stay_id, venue_id` for each stay that has a candidate.

    Args:
        stays: `stay_id, user_id, instant, latitude, longitude`.
        candidates: The columns of `find_poi_candidates`.
    """
    tile = compute_grid_cell(TILE_SIZE_M).alias("tile")
    keyed_stays = stays.select("stay_id", F.xxhash64("user_id").alias("user"), "instant", tile)
    tiles = candidates.join(keyed_stays, "stay_id").groupBy("tile")
    return tiles.applyInArrow(match_tile, "stay_id long, venue_id string")


def match_tile(candidates: pa.Table) -> pa.Table:
    """Return the most probable `venue_id` of each `stay_id` in `candidates`, by expectation-maximization."""
    # In this order, sums round alike on any partitioning, and a tie goes to the lowest id.
    candidates = candidates.sort_by([(name, "ascending") for name in ("instant", "venue_id", "distance_m")])
    stays, users, venues = (pd.factorize(candidates[name].to_numpy())[0] for name in ("stay_id", "user", "venue_id"))
    pairs, _ = pd.factorize(users * len(candidates) + venues)
    distances_m, densities = candidates["distance_m"].to_numpy(), candidates["density"].to_numpy()

    error_m = max(pd.Series(distances_m).groupby(stays).min().median() / RAYLEIGH_MEDIAN, MIN_ERROR_M)
    weights = likelihoods = (1 + (distances_m / error_m) ** 2 / DEGREES_OF_FREEDOM) ** -(DEGREES_OF_FREEDOM / 2 + 1)
    for _ in range(ITERATION_COUNT):
        posteriors = weights / np.bincount(stays, weights)[stays]
        user_visits, all_visits = (np.bincount(keys, posteriors)[keys] for keys in (pairs, venues))
        popularity = (1 + densities * (all_visits - user_visits)) ** POPULARITY_EXPONENT
        weights = likelihoods * popularity * (1 + REVISIT_WEIGHT * densities * (user_visits - posteriors))
    best_rows, _ = select_top_k(stays, weights, 1)
    return candidates.select(["stay_id", "venue_id"]).take(best_rows)
