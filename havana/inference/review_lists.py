"""The two review lists. An edited copy of either can be passed to --labels. See docs/labels.md."""

import numpy as np
import pyarrow as pa

from havana.data.audit_sample import order_audit_venues
from havana.inference.active_learning import select_informative_venues
from havana.inference.prediction_run import PredictionRun
from havana.inference.stored_predictions import StoredPredictions
from havana.metrics.scores import MIN_VENUES
from havana.training.batch_loader import BatchLoader

MAX_LABEL_NEXT_ROWS = 1000
AUDIT_INTERVAL = 5
LABEL_NEXT_KEY = "label_next"  # in the manifest: the venue indices, which are slow to select again
COPIED_COLUMNS = ["venue_id", "name", "state", "latitude", "longitude", "checkins", "category"]


def rank_suspect_labels(run: StoredPredictions) -> np.ndarray:
    """Return the labelled venues whose prediction disagrees, by descending `confidence / label_probability`."""
    confidence, label_probabilities = run.predictions["confidence"].to_numpy(), _get_label_probabilities(run)
    venues = np.flatnonzero(label_probabilities < confidence)
    return venues[np.argsort(-confidence[venues] / (label_probabilities[venues] + 1e-9), kind="stable")]


def select_venues_to_label(run: PredictionRun, loader: BatchLoader) -> np.ndarray:
    """Return up to MAX_LABEL_NEXT_ROWS unlabelled venues. Those of `mark_audit_rows` are drawn at random."""
    is_candidate = ~run.labels.given & run.has_prediction
    is_audit = mark_audit_rows(min(is_candidate.sum(), MAX_LABEL_NEXT_ROWS))
    venues = np.empty(len(is_audit), int)
    venues[is_audit] = order_audit_venues(run.labels, is_candidate)[: is_audit.sum()]
    is_candidate[venues[is_audit]] = False
    venues[~is_audit] = select_informative_venues(run, loader, is_candidate, (~is_audit).sum())
    return venues


def mark_audit_rows(row_count: int) -> np.ndarray:
    """Return which of the `row_count` rows of label_next.csv are random."""
    is_audit = np.arange(row_count) % AUDIT_INTERVAL == 0
    # A short list ends with further audit rows, so that it has enough for an estimate.
    return is_audit | ((~is_audit).cumsum() > row_count - MIN_VENUES)


def build_suspects_table(run: StoredPredictions) -> pa.Table:
    """Return the rows of suspect_labels.csv."""
    venues = rank_suspect_labels(run)
    label_probabilities = pa.array(_get_label_probabilities(run)[venues])
    return _select_rows(run.predictions, venues).append_column("label_probability", label_probabilities)


def build_label_next_table(run: StoredPredictions, venues: np.ndarray) -> pa.Table:
    """Return the rows of label_next.csv for `venues`, the result of `select_venues_to_label`."""
    table = _select_rows(run.predictions, venues)
    table = table.append_column("users", run.views.read_venues("users")["users"].take(venues))
    purposes = np.where(mark_audit_rows(len(venues)), "audit", "training")
    return table.append_column("selected_for", pa.array(purposes, pa.string()))


def _get_label_probabilities(run: StoredPredictions) -> np.ndarray:
    """Return the probability of each venue's label, with shape (venues,). It is NaN without a label or prediction."""
    probabilities = np.full(len(run.predictions), np.nan, np.float32)
    for class_index, name in enumerate(run.labels.classes):
        has_class = run.labels.targets == class_index
        probabilities[has_class] = run.predictions[f"p_{name}"].to_numpy()[has_class]
    return probabilities


def _select_rows(predictions: pa.Table, indices: np.ndarray) -> pa.Table:
    columns = [name for name in COPIED_COLUMNS if name in predictions.column_names]  # `name` is optional
    rows = predictions.select([*columns, "predicted_category", "confidence"]).take(indices)
    return rows.rename_columns([*columns, "suggested_category", "confidence"])
