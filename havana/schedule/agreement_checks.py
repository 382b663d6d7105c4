"""The quality gate's checks of predictions, for runs with too few labels to be scored.

The published model predicts from the new views. Agreement with its published predictions measures the change of the
data alone, and agreement with the new model that of the model alone.
"""

import numpy as np

from havana.data.labels import NO_LABEL
from havana.metrics.scores import MIN_VENUES
from havana.schedule.score_checks import STANDARD_ERROR_COUNT, Kappa
from havana.schedule.venue_pairs import VenuePairs

MIN_DATA_AGREEMENT = 0.15  # low, because the check-ins of another period also change most predictions
MIN_MODEL_AGREEMENT = 0.3
MAX_CHANGED_LABEL_FRACTION = 0.1  # of the new run's labels. With more, the new model may differ in any way


def compute_agreement(first: np.ndarray, second: np.ndarray) -> Kappa | None:
    """Return the agreement on the venues with a class in both arrays, or None if they are fewer than MIN_VENUES."""
    has_both = (first != NO_LABEL) & (second != NO_LABEL)
    if has_both.sum() < MIN_VENUES:
        return None
    first, second = first[has_both], second[has_both]
    is_equal = first == second
    if is_equal.all():
        return Kappa(1.0, 1.0)
    chance = np.bincount(second, minlength=first.max() + 1)[first].mean() / len(second)
    value, standard_error = (is_equal.mean() - chance) / (1 - chance), is_equal.std() / len(first) ** 0.5 / (1 - chance)
    return Kappa(float(value), float(value + STANDARD_ERROR_COUNT * standard_error))


def check_data_agreement(agreement: Kappa | None) -> str | None:
    """Refuse if the published model's predictions from the new views have little `agreement` with its earlier ones."""
    if agreement is None or agreement.upper_bound >= MIN_DATA_AGREEMENT:
        return None
    return (
        f"the published model predicts other classes from the new views: their kappa with its published predictions is "
        f"{agreement.value:.3f}, and the minimum is {MIN_DATA_AGREEMENT}. Check the times, user ids and venue ids of "
        "the check-ins"
    )


def check_model_agreement(agreement: Kappa | None, pairs: VenuePairs) -> str | None:
    """Refuse if the two models have little `agreement` on the new views, unless the labels in `pairs` have changed."""
    if agreement is None or agreement.upper_bound >= MIN_MODEL_AGREEMENT:
        return None
    labels = pairs.new.labels
    if (labels != pairs.published_labels).sum() > MAX_CHANGED_LABEL_FRACTION * (labels != NO_LABEL).sum():
        return None
    return (
        f"the new model predicts other classes than the published one, from the same views and labels: their kappa is "
        f"{agreement.value:.3f}, and the minimum is {MIN_MODEL_AGREEMENT}. Check the settings and the classes"
    )
