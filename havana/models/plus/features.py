"""Standardises the venue features, and adds the mean profile of each venue's area.

Check-in rates differ between apps, years and cities, which favours standardising by the views being predicted. Their
venue types differ too, which favours the training statistics. The midpoint of the two transfers best.

The names of the statistics, and of the columns `rhythm`, `habits` and `measures`, are keys in stored models and views.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from math import ceil

import numpy as np

from havana.common.feature_names import FEATURE_NAMES, FEATURE_NAMES_BY_COLUMN
from havana.data.memory_map import Chunks, create_mapped_array
from havana.data.rows import Rows, concatenate_rows, take_rows, to_matrix
from havana.data.views import Views
from havana.models.base import Statistics
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import map_in_threads
from havana.schema import FEATURE_WIDTHS, NO_VENUE
from havana.storage.paths import StoragePath

VISIT_COUNT_INDEX, USER_COUNT_INDEX = map(FEATURE_NAMES_BY_COLUMN["measures"].index, ("visit_count", "user_count"))
# A venue's profile is the subset of its features that its neighbours aggregate.
PROFILE_FEATURES = (
    *(f"around_{hour:02}h" for hour in range(0, 24, 3)),
    *("weekend", "visit_count", "user_count", "users_per_visit"),
    *("log_gap_previous_under_12h", "log_gap_next_under_12h", "log_users_in_same_hour", "log_fraction_of_user_visits"),
)
PROFILE_INDICES = np.array([FEATURE_NAMES.index(name) for name in PROFILE_FEATURES])
PROFILE_WIDTH = len(PROFILE_INDICES)
# A row of `build_venue_features` is the profile, the raw user count, and then the network's input features.
FEATURE_OFFSET = PROFILE_WIDTH + 1

FRACTION_COLUMNS = ("rhythm", "habits")
AREA_SCALE_M = 600
AREA_GAIN = 3  # restores about unit variance to a mean of many profiles
MAX_SAMPLE_VENUES = 50_000
STATISTICS_PSEUDO_COUNT = 200  # views with fewer venues rely mostly on the training statistics
CHUNK_ROWS = 4096
QUANTILE_COUNT = 256
PSEUDO_VISITS = 5  # shrinks the fractions of a rarely visited venue toward the mean
EFFECTIVE_VISITS_PER_USER = 1.5  # the times of one user's visits are correlated


def count_features(statistics: Statistics) -> int:
    """Return the number of input features of a model with these training `statistics`. Durations add some."""
    return len(statistics["mean"]) + PROFILE_WIDTH


@lru_cache(1)  # training and prediction both need the statistics of the current views
def compute_feature_statistics(views: Views) -> Statistics:
    """Return the means, quantiles and standard deviations of the features, from at most MAX_SAMPLE_VENUES venues."""
    is_visited = views.read_checkin_counts() > 0
    is_sampled = is_visited & ((is_visited.cumsum() - 1) % ceil(is_visited.sum() / MAX_SAMPLE_VENUES) == 0)
    sample = concatenate_rows(
        [take_rows(rows, is_sampled[venues]) for venues, rows in scan_venue_rows(views, *FEATURE_WIDTHS)]
    )
    sample = take_rows(sample, sample["venues"][:, 0].argsort())  # makes rounding independent of the file layout

    statistics = {
        name: np.ma.masked_invalid(sample[name]).mean(axis=0, dtype=np.float64).filled(0) for name in FRACTION_COLUMNS
    }
    statistics["quantiles"] = np.stack([_compute_quantiles(column) for column in sample["measures"].T])
    transformed = np.ma.masked_invalid(_transform_features(sample, statistics))
    return statistics | {"mean": transformed.mean(axis=0).filled(0), "deviation": transformed.std(axis=0).filled(0)}


def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
    """Return an array with shape (venues + 1, FEATURE_OFFSET + features), given the training `statistics`."""
    files = context.take_local_shard(views.list_files("venue_rows"))

    def map_files(width: int, columns: Sequence[str], compute_rows: Callable[[Rows], np.ndarray]) -> np.ndarray:
        def compute_chunks(path: StoragePath) -> Chunks:
            return [(venues, compute_rows(rows)) for venues, rows in scan_venue_rows(views, *columns, files=[path])]

        chunks = chain.from_iterable(map_in_threads(compute_chunks, files, DistributedContext()))
        return create_mapped_array((views.venue_count, width), chunks, context)

    width = FEATURE_OFFSET + count_features(statistics)
    standardised = map_files(width - PROFILE_WIDTH, list(FEATURE_WIDTHS), _create_standardiser(views, statistics))
    # Without centring, every area of another city would have the same offset. Only visited venues have a profile.
    profiles, is_visited = standardised[:, :PROFILE_WIDTH], standardised[:, PROFILE_WIDTH] > 0
    profiles = profiles - profiles[is_visited].mean(axis=0, dtype=np.float64).astype(np.float32)
    return map_files(width, ["nearby_venues", "nearby_edges"], partial(_append_area_profiles, standardised, profiles))


def _create_standardiser(views: Views, training_statistics: Statistics) -> Callable[[Rows], np.ndarray]:
    """Return the function from rows to their profile, their raw user count and their standardised features."""
    local_statistics = {
        name: _resize_axis(values, len(training_statistics[name]), 0, 0)
        for name, values in compute_feature_statistics(views).items()
    }
    # A stored model may have NaN for the mean of a fraction. It was trained with that feature at 0, which must stay so.
    for name in FRACTION_COLUMNS:
        local_statistics[name] = np.where(np.isnan(training_statistics[name]), np.nan, local_statistics[name])
    visited_count = int(np.count_nonzero(views.read_checkin_counts()))
    local_weight = 0.5 * visited_count / (visited_count + STATISTICS_PSEUDO_COUNT)
    are_equal = all(np.array_equal(training_statistics[name], values) for name, values in local_statistics.items())

    def standardise_rows(rows: Rows) -> np.ndarray:
        features = _standardise_features(rows, training_statistics)
        if not are_equal:
            features += local_weight * (_standardise_features(rows, local_statistics) - features)
        return np.column_stack([features[:, PROFILE_INDICES], rows["measures"][:, USER_COUNT_INDEX], features])

    return standardise_rows


def _append_area_profiles(standardised: np.ndarray, centred_profiles: np.ndarray, rows: Rows) -> np.ndarray:
    neighbours = rows["nearby_venues"]
    weights = np.exp(-rows["nearby_edges"] / AREA_SCALE_M) * (neighbours != NO_VENUE)
    weighted_sums = (weights[:, None] @ centred_profiles.take(neighbours, axis=0))[:, 0]
    area_profiles = weighted_sums / (weights.sum(axis=1)[:, None] + 1)
    return np.column_stack([standardised[rows["venues"][:, 0]], AREA_GAIN * area_profiles])


def scan_venue_rows(
    views: Views, *columns: str, files: Sequence[StoragePath] | None = None
) -> Iterator[tuple[np.ndarray, Rows]]:
    """Yield venue indices and their `columns`, at most CHUNK_ROWS at a time, from all `files` by default."""
    for batch in views.scan_table("venue_rows", ["venues", *columns], files):
        for start in range(0, len(batch), CHUNK_ROWS):
            rows = {name: to_matrix(batch[name].slice(start, CHUNK_ROWS)) for name in batch.column_names}
            yield rows["venues"][:, 0], rows


def _standardise_features(rows: Rows, statistics: Statistics) -> np.ndarray:
    """Return z-scores clipped to [-4, 4]. Missing values and constant features become 0."""
    z_scores = (_transform_features(rows, statistics) - statistics["mean"]) / (statistics["deviation"] + 1e-6)
    return np.nan_to_num(z_scores * (statistics["deviation"] > 1e-6)).clip(-4, 4)


def _transform_features(rows: Rows, statistics: Statistics) -> np.ndarray:
    """Return the square roots of the shrunk fractions, and twice the mid-rank of each measure among the quantiles."""
    measures = _resize_axis(rows["measures"], len(statistics["quantiles"]), 1, np.nan)
    sample_sizes = {
        "rhythm": EFFECTIVE_VISITS_PER_USER * measures[:, [USER_COUNT_INDEX]],
        "habits": measures[:, [VISIT_COUNT_INDEX]],
    }
    fractions = [
        np.sqrt((rows[name] * size + PSEUDO_VISITS * statistics[name]) / (size + PSEUDO_VISITS))
        for name, size in sample_sizes.items()
    ]
    ranks = [
        np.searchsorted(quantiles, column, "left") + np.searchsorted(quantiles, column, "right")
        for column, quantiles in zip(measures.T, statistics["quantiles"], strict=True)
    ]
    return np.column_stack([*fractions, np.where(np.isnan(measures), np.nan, np.transpose(ranks))])


def _resize_axis(values: np.ndarray, size: int, axis: int, fill_value: float) -> np.ndarray:
    """Drop or add the duration features, which come last, where only the model or only the views have them."""
    if values.shape[axis] >= size:
        return values[:size] if axis == 0 else values[:, :size]
    widths = [(0, size - values.shape[axis] if index == axis else 0) for index in range(values.ndim)]
    return np.pad(values, widths, constant_values=fill_value)


def _compute_quantiles(column: np.ndarray) -> np.ndarray:
    values, levels = column[~np.isnan(column)], (np.arange(QUANTILE_COUNT) + 0.5) / QUANTILE_COUNT
    return np.quantile(values, levels, method="nearest") if len(values) else np.zeros(QUANTILE_COUNT, values.dtype)
