"""The features that a venue's own visits determine. `havana.common.feature_names` defines them.

`visits` holds the `VISIT_COLUMNS` and `PAIR_COLUMNS` of all visits to its venues, sorted by venue, user and time.
"""

from collections.abc import Iterator
from itertools import chain, product
from typing import TypeAlias

import numpy as np
import pandas as pd

from havana.common import feature_names as names
from havana.schema import DAY_S, HOUR_S, NO_VENUE
from spark_jobs.features.arrays import combine_keys, find_group_starts
from spark_jobs.features.trajectories import compute_weekday
from spark_jobs.features.visit_attributes import DAY_START_HOUR, compute_log_gap, compute_log_step

Vector: TypeAlias = pd.Series | np.ndarray
NamedVectors: TypeAlias = Iterator[tuple[str, Vector]]  # lazy, so that few per-visit vectors are in memory at once


class WeightedVenueMean:
    """Averages a per-visit vector by venue, skipping NaN.

    The n visits of one user have a total weight of sqrt(n), so that one frequent visitor does not dominate.
    """

    def __init__(self, visits: pd.DataFrame) -> None:
        self._starts = find_group_starts(visits.venue_index)
        self._weights = visits.pair_visit_count.to_numpy(np.float64) ** -0.5
        self._total_weights = np.add.reduceat(self._weights, self._starts)

    def __call__(self, vector: Vector) -> np.ndarray:
        values, total_weights = np.asarray(vector) * self._weights, self._total_weights
        if (is_missing := np.isnan(values)).any():
            values[is_missing], total_weights = 0, np.add.reduceat(self._weights * ~is_missing, self._starts)
        with np.errstate(invalid="ignore"):
            return np.add.reduceat(values, self._starts) / total_weights


def compute_venue_features(visits: pd.DataFrame) -> dict[str, Vector]:
    """Return all but the spatial features by name, each of shape (venues,) in `venue_index` order."""
    weighted_mean = WeightedVenueMean(visits)
    per_visit = chain(_generate_temporal_values(visits), _generate_behavior_values(visits), _generate_context(visits))
    features: dict[str, Vector] = {name: weighted_mean(values) for name, values in per_visit}
    if "dwell_s" in visits:
        features |= _compute_duration_features(visits, weighted_mean)
    return features | _compute_usage_features(visits, weighted_mean) | _compute_loyalty_features(visits)


def _generate_temporal_values(visits: pd.DataFrame) -> NamedVectors:
    weekday, hours = compute_weekday(visits.day.to_numpy()), visits.hours_since_day_start.to_numpy()
    is_weekend = weekday >= 5
    yield "weekend", is_weekend
    for hour in names.COARSE_HOURS:
        proximity = _compute_hour_proximity(hours, hour, 1.7)
        yield f"around_{hour:02}h", proximity
        yield f"weekend_around_{hour:02}h", proximity * is_weekend
        yield f"weekday_around_{hour:02}h", proximity * ~is_weekend
    yield from ((name, weekday == index) for index, name in enumerate(names.WEEKDAYS))
    yield "weekend_night", ((weekday == 4) | (weekday == 5)) & (hours > 16)
    quarters = {name: (hours >= 6 * index) & (hours < 6 * index + 6) for index, name in enumerate(names.DAY_QUARTERS)}
    for direction in names.DIRECTIONS:
        gap = visits[f"gap_{direction}"].to_numpy()
        log_gap = compute_log_gap(gap)
        for center in names.LOG_GAP_CENTERS:
            yield f"log_gap_{direction}_near_{center}", _apply_gaussian(log_gap - center, 0.6)
        for (length, (low, high)), (quarter, is_in_quarter) in product(names.GAP_RANGES_H.items(), quarters.items()):
            yield f"{length}_gap_{direction}_{quarter}h", (gap >= low * HOUR_S) & (gap <= high * HOUR_S) & is_in_quarter


def _generate_behavior_values(visits: pd.DataFrame) -> NamedVectors:
    hours, previous = visits.hours_since_day_start.to_numpy(), visits.venue_previous
    yield from ((f"at_{hour:02}h", _compute_hour_proximity(hours, hour, 1)) for hour in range(24))
    yield "first_of_day", visits.position_in_day == 0
    yield "last_of_day", visits.position_in_day == visits.day_visit_count - 1
    yield "round_trip", (previous == visits.venue_next) & (previous != visits.venue_index) & (previous != NO_VENUE)
    for period in names.REVISIT_HOURS:
        yield f"revisit_after_{period}h", _apply_gaussian(visits.log_revisit_gap - np.log1p(period), 0.3)
    for direction in names.DIRECTIONS:
        yield f"same_venue_{direction}", visits[f"venue_{direction}"] == visits.venue_index
        log_step = compute_log_step(visits[f"step_distance_m_{direction}"])
        for band in names.STEP_CENTERS:
            yield f"step_{direction}_band_{band}", _apply_gaussian(log_step - 1.5 * band, 0.9)


def _generate_context(visits: pd.DataFrame) -> NamedVectors:
    """Yield the per-visit values of the weighted means in the column `measures`."""
    yield from ((name, visits[name]) for name in names.FEATURE_NAMES if name in visits)  # attributes averaged as is
    for direction in names.DIRECTIONS:
        gap = visits[f"gap_{direction}"]
        log_gap, log_step = compute_log_gap(gap), compute_log_step(visits[f"step_distance_m_{direction}"])
        yield f"log_gap_{direction}_under_12h", log_gap.where(gap < 12 * HOUR_S)
        yield f"log_step_{direction}", log_step
        yield f"log_step_{direction}_under_3h", log_step.where(gap < 3 * HOUR_S)
        yield f"log_speed_{direction}", log_step - log_gap
    pair_count, user_count = visits.pair_visit_count, visits.user_visit_count
    yield "log_users_in_same_hour", np.log(_count_users_in_period(visits, visits.time_s // HOUR_S))
    yield "log_users_on_same_day", np.log(_count_users_in_period(visits, visits.day))
    yield "log_fraction_of_user_visits", np.log(pair_count / user_count)
    yield "log_user_visit_count", np.log(user_count)
    yield "log_user_venue_count", np.log(visits.user_venue_count)
    yield "log_user_visits_per_day", np.log(user_count / visits.user_day_count)
    yield "log_pair_visit_count", np.log(pair_count)
    yield "log_pair_visits_per_day", np.log(pair_count / (visits.user_day_count + 5))
    yield "user_venues_per_visit", visits.user_venue_count / user_count
    yield "visits_relative_to_top_venue", pair_count / visits.user_max_pair_visit_count
    yield "repeat_visitor", pair_count > 1
    yield "pair_hour_deviation", (visits.hours_since_day_start - visits.pair_mean_hour).abs().where(pair_count > 1)


def _compute_usage_features(visits: pd.DataFrame, weighted_mean: WeightedVenueMean) -> dict[str, Vector]:
    venues = visits.groupby("venue_index")
    visit_count, user_count, day_count = venues.size(), venues.user_index.nunique(), venues.day.nunique()
    angle = visits.hours_since_day_start * np.pi / 12
    return {
        "visit_count": visit_count,
        "user_count": user_count,
        "users_per_visit": user_count / visit_count,
        "day_count": day_count,
        "days_per_visit": day_count / visit_count,
        "top_user_fraction": venues.pair_visit_count.max() / visit_count,
        "time_span_s": venues.time_s.max() - venues.time_s.min(),
        "time_std_s": venues.time_s.std(),
        "hour_std": venues.hours_since_day_start.std(),
        "log_revisit_gap_std": venues.log_revisit_gap.std(),
        "hour_concentration": np.hypot(weighted_mean(np.sin(angle)), weighted_mean(np.cos(angle))),
    }


def _compute_duration_features(visits: pd.DataFrame, weighted_mean: WeightedVenueMean) -> dict[str, Vector]:
    log_dwell = compute_log_gap(visits.dwell_s)
    venues, departure = log_dwell.groupby(visits.venue_index), visits.hours_since_day_start + visits.dwell_s / HOUR_S
    per_visit = {
        "log_dwell": log_dwell,
        **{f"log_dwell_near_{c}": _apply_gaussian(log_dwell - c, 0.6) for c in names.LOG_DWELL_CENTERS},
        "departure_hour": departure,
        "overnight": (departure >= 24).where(departure.notna()).astype(float),
    }
    extremes = {f"log_dwell_{statistic}": venues.agg(statistic) for statistic in ("std", "min", "max")}
    return {name: weighted_mean(values) for name, values in per_visit.items()} | extremes


def _compute_loyalty_features(visits: pd.DataFrame) -> dict[str, Vector]:
    pairs = visits.groupby(combine_keys(visits.venue_index, visits.user_index))
    visit_count = pairs.size()
    per_pair = {
        "log_visit_count": np.log(visit_count),
        "log_visit_fraction": np.log(visit_count / pairs.user_visit_count.first()),
        "log_visits_per_day": np.log(visit_count / (pairs.user_day_count.first() + 5)),
        "visits_per_visit_day": visit_count / pairs.day.nunique(),
        "log_span_days": np.log1p((pairs.time_s.max() - pairs.time_s.min()) / DAY_S).where(visit_count > 1),
    }
    statistics = pd.DataFrame(per_pair).groupby(pairs.venue_index.first()).agg(["mean", "max"])
    return {f"visitor_{statistic}_{name}": values for (name, statistic), values in statistics.items()}


def _count_users_in_period(visits: pd.DataFrame, period: pd.Series) -> pd.Series:
    """Return, per visit, the number of distinct users at its venue in its `period`."""
    keys = combine_keys(visits.venue_index, period - period.min())
    return visits.user_index.groupby(keys, sort=False).transform("nunique")


def _compute_hour_proximity(hours_since_day_start: np.ndarray, local_hour: int, sigma: float) -> np.ndarray:
    difference = np.abs(hours_since_day_start - (local_hour - DAY_START_HOUR) % 24)
    return _apply_gaussian(np.minimum(difference, 24 - difference), sigma)


def _apply_gaussian(distance: Vector, sigma: float) -> np.ndarray:
    return np.exp(-0.5 * np.square(np.asarray(distance) / sigma))
