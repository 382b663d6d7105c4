"""The quality gate's checks of held-out scores. Each allows for sampling error, which is large on small data."""

from typing import NamedTuple

import numpy as np

from havana.data.labels import NO_LABEL
from havana.metrics.scores import MIN_VENUES, compute_macro_f1
from havana.schedule.venue_pairs import RunVenues, VenuePairs

MAX_MACRO_F1_DROP = 0.02
STANDARD_ERROR_COUNT = 3  # a smaller difference counts as sampling error
BOOTSTRAP_SAMPLE_COUNT = 50
MAX_KAPPA_DECAY = 0.15  # as a fraction of the baseline
MIN_ADDED_LABEL_FRACTION = 0.1  # of all labels. From here on, added labels are scored separately
MIN_ADDED_KAPPA_RATIO = 0.25  # to the published run's kappa. Even venues with one check-in reach far more


class MacroF1Comparison(NamedTuple):
    """The macro F1 of two models on the same venues and labels."""

    new: float
    published: float
    max_drop: float

    @property
    def is_regression(self) -> bool:
        return self.published - self.new > self.max_drop


class Kappa(NamedTuple):
    """Cohen's kappa: 0 for chance agreement, and 1 for full agreement."""

    value: float
    upper_bound: float


def compare_macro_f1(targets: np.ndarray, new: np.ndarray, published: np.ndarray) -> MacroF1Comparison:
    """Score the predictions `new` and `published` against `targets`. All are class indices with shape (venues,)."""
    new_f1, published_f1 = compute_macro_f1(targets, new), compute_macro_f1(targets, published)
    max_drop = MAX_MACRO_F1_DROP
    if published_f1 - new_f1 > max_drop:
        random = np.random.default_rng(0)
        samples = (random.integers(len(targets), size=len(targets)) for _ in range(BOOTSTRAP_SAMPLE_COUNT))
        drops = [compute_macro_f1(targets[i], published[i]) - compute_macro_f1(targets[i], new[i]) for i in samples]
        max_drop = max(max_drop, STANDARD_ERROR_COUNT * float(np.std(drops)))
    return MacroF1Comparison(new_f1, published_f1, max_drop)


def compute_kappa(venues: RunVenues, mask: np.ndarray | bool = True) -> Kappa:
    """Return the kappa of the scored `venues` within `mask`. Too few venues give 0, with an upper bound of 1.

    Unlike macro F1, kappa does not jump when a rare class appears. Chance agreement uses the predictions for all
    `venues`, so it is also defined for a `mask` whose venues have one class.
    """
    scored = venues.take(venues.is_scored & mask)
    if len(scored.labels) < MIN_VENUES:
        return Kappa(0.0, 1.0)
    predictions = venues.predictions[venues.is_scored]
    chance = np.bincount(predictions, minlength=scored.labels.max() + 1)[scored.labels] / len(predictions)
    gains = ((scored.labels == scored.predictions) - chance) / max(1 - chance.mean(), 1e-9)
    return Kappa(float(gains.mean()), float(gains.mean() + STANDARD_ERROR_COUNT * gains.std() / np.sqrt(len(gains))))


def check_held_out_count(pairs: VenuePairs) -> str | None:
    """Refuse if the published run could be scored, and the new one holds out under half as many labelled venues."""
    published_count, new_count = pairs.published.is_scored.sum(), pairs.new.is_scored.sum()
    if published_count < MIN_VENUES or 2 * new_count >= published_count:
        return None
    return (
        f"it holds out {new_count:,} labelled venues, where the published run holds out {published_count:,}, and a "
        f"score requires {MIN_VENUES}. Check the labels, and the settings folds and members"
    )


def check_published_labels(pairs: VenuePairs, repredictions: np.ndarray) -> str | None:
    """Refuse if both models predict the published labels worse from the new views than the published run did.

    Args:
        pairs: The two runs.
        repredictions: The published model's class for each venue of the new views, or NO_LABEL.
    """
    published, new = pairs.select_shared()
    repredictions = repredictions[pairs.is_shared]
    mask = published.is_scored & (repredictions != NO_LABEL)
    if mask.sum() < MIN_VENUES:
        return None
    new_model, published_model = (
        compare_macro_f1(published.labels[mask], predictions[mask], published.predictions[mask])
        for predictions in (new.predictions, repredictions)
    )
    if not (new_model.is_regression and published_model.is_regression):
        return None
    return (
        f"both models are worse on the new views: on the published labels, macro F1 falls from "
        f"{new_model.published:.3f} to {new_model.new:.3f} with the new model, and to {published_model.new:.3f} with "
        "the published one. Check the times, coordinates and user ids of the check-ins"
    )


def check_new_model(scores: MacroF1Comparison) -> str | None:
    """Refuse if `scores`, on the new views and labels, show that the new model is worse than the published one."""
    if not scores.is_regression:
        return None
    return (
        f"its macro F1 is {scores.new:.3f}, over {scores.max_drop:.3f} below the published model's "
        f"{scores.published:.3f} on the same venues"
    )


def check_added_labels(pairs: VenuePairs) -> str | None:
    """Refuse if many labels were added, and the new model predicts them no better than chance."""
    if not _has_many_added_labels(pairs):
        return None
    added, published = compute_kappa(pairs.new, ~pairs.was_labelled), compute_kappa(pairs.published)
    if added.upper_bound >= MIN_ADDED_KAPPA_RATIO * published.value:
        return None
    return (
        f"the new model predicts the newly labelled venues about as well as chance: their kappa is {added.value:.3f}, "
        f"and the published run's is {published.value:.3f}. Check the labels and check-ins of these venues"
    )


def check_decay(pairs: VenuePairs, baseline_kappa: float) -> tuple[float, str | None]:
    """Refuse if small losses over many runs add up. Return the new run's baseline, and the reason.

    Args:
        pairs: The two runs.
        baseline_kappa: The best kappa since the first or the last forced publication, or 0 if none is recorded.
    """
    kappa = compute_kappa(pairs.new)
    baseline_kappa = max(baseline_kappa, compute_kappa(pairs.published).value)
    if _has_many_added_labels(pairs):  # a new state may be harder to predict, which is no decay
        baseline_kappa += min(0, kappa.value - compute_kappa(pairs.new, pairs.was_labelled).value)
    if kappa.upper_bound >= (1 - MAX_KAPPA_DECAY) * baseline_kappa:
        return max(baseline_kappa, kappa.value), None
    return baseline_kappa, (
        f"its held-out kappa is {kappa.value:.3f}, over {MAX_KAPPA_DECAY:.0%} below {baseline_kappa:.3f}, the best of "
        "the published runs. Check the labels and check-ins for a gradual decay"
    )


def _has_many_added_labels(pairs: VenuePairs) -> bool:
    is_labelled = pairs.new.labels != NO_LABEL
    return (is_labelled & ~pairs.was_labelled).sum() > MIN_ADDED_LABEL_FRACTION * is_labelled.sum()
