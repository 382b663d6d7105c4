"""A user's transitions between two different venues, for the table `transitions` and for the user graphs."""

import numpy as np
import pandas as pd

from havana.schema import NO_VENUE


def find_departures(visits: pd.DataFrame) -> np.ndarray:
    """Return the positions in the result of `flatten_trajectories` whose next visit is at another kept venue."""
    return np.flatnonzero((visits.venue_next != NO_VENUE) & (visits.venue_next != visits.venue_index))


def aggregate_transitions(
    visits: pd.DataFrame, departures: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return one departure of each distinct key, and its `weekday_count`, `weekend_count` and `median_gap_s`.

    Args:
        visits: The result of `flatten_trajectories`, with `hour_slot`.
        departures: Some results of `find_departures`.
        keys: One integer per departure, which identifies its user, source and target.
    """
    gaps_s = visits.gap_next.to_numpy()[departures]
    groups, distinct_keys = pd.factorize(keys)
    examples = np.empty(len(distinct_keys), int)
    examples[groups] = departures
    is_weekend_arrival = visits.hour_slot.to_numpy()[departures + 1] >= 24
    return examples, {
        "weekday_count": np.bincount(groups[~is_weekend_arrival], minlength=len(examples)),
        "weekend_count": np.bincount(groups[is_weekend_arrival], minlength=len(examples)),
        "median_gap_s": pd.Series(gaps_s).groupby(groups, sort=False).median().to_numpy(),
    }
