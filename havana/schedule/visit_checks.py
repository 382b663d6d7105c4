"""The quality gate's checks of times and user ids. They need no label and no model.

Their statistics are means over pairs of check-ins at one venue, so they do not depend on the number of check-ins, and
the two runs need not share any check-in or pseudonym. `benchmarks/gate.py` measures them on real data.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.data.views import Views
from havana.schedule.score_checks import STANDARD_ERROR_COUNT

HOURS_PER_DAY = 24
MIN_VENUES = 20  # with at least two check-ins in both runs. Fewer give no standard error
MAX_HOUR_DISTANCE = 0.3  # total variation distance
MAX_SHIFTED_HOUR_DISTANCE = 0.05  # applies instead if a shift of the clock explains half of the distance
MIN_SHIFT_HOURS = 2  # one hour is within the seasonal variation
MIN_CONCENTRATION_RATIO = 0.4
MAX_VENUE_WEIGHT = 20  # check-ins. A few busy venues must not decide alone
_HOUR_OFFSETS = (np.arange(HOURS_PER_DAY)[:, None] - np.arange(HOURS_PER_DAY)) % HOURS_PER_DAY
IS_ADJACENT_HOUR = np.isin(_HOUR_OFFSETS, (0, 1, HOURS_PER_DAY - 1)).astype(float)


class VisitStatistics(NamedTuple):
    """One run's statistics of venues with at least two check-ins. The arrays have one row per venue.

    A concentration is the probability of an event for two check-ins of the venue, minus that for two of any venues.
    """

    hour_counts: np.ndarray  # check-ins by local hour, with shape (venues, 24)
    hour_concentration: np.ndarray  # the event: their hours of the day are equal or adjacent
    user_concentration: np.ndarray  # the event: they are by one user

    @classmethod
    def from_views(cls, views: Views, venue_indices: np.ndarray) -> Self:
        """Return the statistics of the venues with `venue_indices` in `views`."""
        venues = views.read_venues("venue_id", "hours").take(venue_indices)
        venue_ids = venues["venue_id"].combine_chunks()
        hours = pc.list_flatten(venues["hours"]).to_numpy().reshape(len(venues), 2, HOURS_PER_DAY)
        user_venues = pa.Table.from_batches(
            batch.filter(pc.is_in(batch["venue_id"], venue_ids))
            for batch in views.scan_table("user_venues", ["user", "venue_id", "checkins"])
        )
        return cls.from_counts(
            hours.sum(axis=1),
            pc.index_in(user_venues["venue_id"], venue_ids).to_numpy(),
            user_venues["user"].combine_chunks().dictionary_encode().indices.to_numpy(),
            user_venues["checkins"].to_numpy(),
        )

    @classmethod
    def from_counts(cls, hour_counts: np.ndarray, venues: np.ndarray, users: np.ndarray, counts: np.ndarray) -> Self:
        """Return the statistics of the venues in `hour_counts`.

        Args:
            hour_counts: Check-ins by local hour, with shape (venues, 24).
            venues: For each distinct pair of user and venue, the row in `hour_counts`.
            users: For each pair, the index of the user.
            counts: For each pair, its number of check-ins.
        """
        totals = hour_counts.sum(axis=1).astype(float)
        pair_counts = totals * (totals - 1)
        hour_fractions, user_fractions = (
            hour_counts.sum(axis=0) / totals.sum(),
            np.bincount(users, counts) / totals.sum(),
        )
        adjacent_pairs = ((hour_counts @ IS_ADJACENT_HOUR) * hour_counts).sum(axis=1) - totals
        same_user_pairs = np.bincount(venues, counts * (counts - 1.0), len(totals))
        return cls(
            hour_counts,
            adjacent_pairs / pair_counts - hour_fractions @ IS_ADJACENT_HOUR @ hour_fractions,
            same_user_pairs / pair_counts - user_fractions @ user_fractions,
        )


class ConcentrationChange(NamedTuple):
    """The weighted means of a concentration over the same venues in two runs."""

    published: float
    new: float
    is_collapse: bool  # whether `new` is below MIN_CONCENTRATION_RATIO of `published`, beyond sampling error


def check_visits(published: VisitStatistics, new: VisitStatistics) -> str | None:
    """Refuse if the times or the user ids look corrupt. The rows of `published` and `new` are the same venues."""
    if reason := _check_hour_distribution(published, new):
        return reason
    hours, users = compare_concentrations(published, new)
    causes = [
        f"{cause}: the chance that two check-ins at one venue {event} fell from {change.published:.1%} to "
        f"{max(change.new, 0):.1%} above random, and the limit is {MIN_CONCENTRATION_RATIO * change.published:.1%}. "
        f"Check the column {column}"
        for change, cause, event, column in (
            (hours, "the times look shuffled", "have a similar time of day", "time"),
            (users, "the user ids look scrambled", "are by one user", "user_id"),
        )
        if change.is_collapse
    ]
    return "; ".join(causes) or None


def compare_concentrations(
    published: VisitStatistics, new: VisitStatistics
) -> tuple[ConcentrationChange, ConcentrationChange]:
    """Return the change of `hour_concentration` and that of `user_concentration`."""
    weights = np.minimum(published.hour_counts.sum(axis=1), new.hour_counts.sum(axis=1)).clip(max=MAX_VENUE_WEIGHT) - 1
    weights = weights / weights.sum()

    def has_positive_mean(values: np.ndarray) -> bool:
        mean = weights @ values
        return bool(mean > STANDARD_ERROR_COUNT * np.linalg.norm(weights * (values - mean)))

    def compare_means(before: np.ndarray, after: np.ndarray) -> ConcentrationChange:
        is_collapse = has_positive_mean(before) and has_positive_mean(MIN_CONCENTRATION_RATIO * before - after)
        return ConcentrationChange(float(weights @ before), float(weights @ after), is_collapse)

    return (
        compare_means(published.hour_concentration, new.hour_concentration),
        compare_means(published.user_concentration, new.user_concentration),
    )


def compute_hour_distances(published: VisitStatistics, new: VisitStatistics) -> np.ndarray:
    """Return the total variation distance between the runs' hours, after each shift of `published` by 0 to 23 hours."""
    before, after = (run.hour_counts.sum(axis=0) / run.hour_counts.sum() for run in (published, new))
    return np.array([np.abs(np.roll(before, shift) - after).sum() / 2 for shift in range(HOURS_PER_DAY)])


def _check_hour_distribution(published: VisitStatistics, new: VisitStatistics) -> str | None:
    distances = compute_hour_distances(published, new)
    # The expected distance between two samples of one distribution over 24 hours is at most this.
    sampling_error = 2 * np.sqrt(1 / published.hour_counts.sum() + 1 / new.hour_counts.sum())
    shift = (int(distances.argmin()) + 11) % HOURS_PER_DAY - 11
    is_shifted = abs(shift) >= MIN_SHIFT_HOURS and 2 * distances.min() < min(distances[0], MAX_HOUR_DISTANCE)
    if is_shifted and distances[0] > MAX_SHIFTED_HOUR_DISTANCE + sampling_error:
        return (
            f"the local times are shifted by about {shift:+} hours against the published run's. "
            "Check the column time and its time zone"
        )
    if distances[0] > MAX_HOUR_DISTANCE + sampling_error:
        return (
            f"the times of day have changed: {distances[0]:.0%} of the check-ins are in other hours than in the "
            f"published run, and the limit is {MAX_HOUR_DISTANCE:.0%}. Check the column time and its format"
        )
    return None
