"""The class of each venue, and the hourly profile of each class."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.data.labels import NO_LABEL
from havana.data.rows import to_matrix
from havana.inference.stored_predictions import StoredPredictions
from havana.schema import HOUR_SLOTS


def get_predicted_classes(run: StoredPredictions) -> np.ndarray:
    """Return each venue's predicted class index or NO_LABEL, shape (venue_count,)."""
    class_indices = pc.index_in(run.predictions["predicted_category"], pa.array(run.labels.classes))
    return class_indices.fill_null(NO_LABEL).to_numpy()


def get_final_classes(run: StoredPredictions) -> np.ndarray:
    """Return each venue's given class index, or the predicted one if it is unlabelled, shape (venue_count,)."""
    return np.where(run.labels.given, run.labels.targets, get_predicted_classes(run))


def compute_log_odds(contributions: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Reduce shape (rows, sources, classes) to (rows, sources): each row's class minus the mean of the others."""
    to_class = contributions[np.arange(len(classes)), :, classes]
    return to_class - (contributions.sum(axis=2) - to_class) / (contributions.shape[2] - 1)


def compute_hourly_profiles(run: StoredPredictions, is_included: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the normalized hourly histograms of the venues in each class.

    Args:
        run: The predictions, with their views.
        is_included: Which venues to average over, shape (venue_count,). Those without check-ins are left out.

    Returns:
        The mean fraction of a venue's check-ins per hour, shape (class_count, HOUR_SLOTS), and the number of venues
        in each mean, shape (class_count,).
    """
    class_count = len(run.labels.classes)
    has_checkins = run.predictions["checkins"].to_numpy() > 0
    class_indices = np.where(is_included & has_checkins, get_final_classes(run), NO_LABEL)
    totals = np.zeros((class_count + 1, HOUR_SLOTS))  # NO_LABEL is -1, so it indexes the extra row
    for batch in run.views.scan_table("venues", ["venue_index", "hours"]):
        if len(batch):
            histograms = to_matrix(batch["hours"])
            fractions = histograms / histograms.sum(axis=1, keepdims=True).clip(min=1)
            np.add.at(totals, class_indices[batch["venue_index"].to_numpy()], fractions)
    venue_counts = np.bincount(class_indices[class_indices != NO_LABEL], minlength=class_count)
    return totals[:-1] / np.maximum(venue_counts, 1)[:, None], venue_counts
