"""The venues and review lists that the report embeds. It refers to a venue by its position in `select_venues`."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from havana.inference.prediction_run import PredictionRun
from havana.inference.review_lists import mark_audit_rows
from havana.inference.stored_predictions import StoredPredictions
from havana.report.categories import get_predicted_classes
from havana.report.corrections import Correction
from havana.schema import NO_VENUE

MAX_VENUES = 400_000
MAX_PRIORITY_ROWS = 5000  # of each review list
SORT_CELL_DEGREES = 0.02
COORDINATE_UNITS = 10**6  # per degree
CONFIDENCE_UNITS = 10**4  # the thresholds in metrics.json have as many decimals


def select_venues(run: PredictionRun, is_visible: np.ndarray, review_lists: list[np.ndarray]) -> np.ndarray:
    """Return the indices of the visible venues or, beyond MAX_VENUES, of a sample that is the same in every run.

    The top rows of `review_lists` come first, and are always in the sample. Then come the venues with most visitors,
    because the last venues lose their explanations if the file is too large.
    """
    is_priority = np.zeros_like(is_visible)
    for venues in review_lists:
        is_priority[venues[is_visible[venues]][:MAX_PRIORITY_ROWS]] = True
    venues = run.labels.shuffle_venues(is_visible, "report")
    venues = venues[np.argsort(~is_priority[venues], kind="stable")[:MAX_VENUES]]
    visitor_counts = run.views.read_venues("users")["users"].to_numpy()
    # Adjacent venues share neighbours, which compresses well. Within a cell, the order stays random.
    cells = (run.predictions[axis].to_numpy()[venues] // SORT_CELL_DEGREES for axis in ("longitude", "latitude"))
    return venues[np.lexsort((*cells, -np.digitize(visitor_counts[venues], (3, 10)), ~is_priority[venues]))]


def build_venue_columns(run: StoredPredictions, venues: np.ndarray) -> dict[str, Any]:
    """Return the numbers with which the page draws, filters and lists `venues`.

    `labels` indexes the classes followed by `unknown_categories`. `confidence_counts` covers hidden venues too.
    """
    categories = run.predictions["category"].take(venues)
    labels = run.labels.targets[venues]
    unknown_categories = categories.filter(~run.labels.known[venues]).drop_null().unique()
    unknown_indices = pc.index_in(categories, unknown_categories).fill_null(-1).to_numpy()
    confidences = quantize_confidence(run.predictions["confidence"].to_numpy())
    columns = {
        **{
            f"{axis}_deltas": np.diff((run.predictions[axis].to_numpy()[venues] * COORDINATE_UNITS).round(), prepend=0)
            for axis in ("latitude", "longitude")
        },
        "visitor_counts": run.views.read_venues("users")["users"].to_numpy()[venues],
        "checkin_counts": run.predictions["checkins"].to_numpy()[venues],
        "labels": np.where(unknown_indices >= 0, len(run.labels.classes) + unknown_indices, labels),
        "predicted_classes": get_predicted_classes(run)[venues],
        "confidences": confidences[venues],
        "confidence_counts": np.bincount(confidences[run.has_prediction & ~run.labels.given]),
    }
    integer_columns = {name: values.astype(int) for name, values in columns.items()}
    return integer_columns | {"unknown_categories": unknown_categories.to_pylist()}


def quantize_confidence(confidence: np.ndarray) -> np.ndarray:
    """Round down to CONFIDENCE_UNITS, so that a threshold selects the same venues as in predictions.csv."""
    thresholds = (np.arange(1, CONFIDENCE_UNITS + 1) / CONFIDENCE_UNITS).astype(confidence.dtype)
    return np.searchsorted(thresholds, np.nan_to_num(confidence), side="right")


def build_review_lists(
    run: StoredPredictions,
    venues: np.ndarray,
    suspects: np.ndarray,
    label_next: np.ndarray,
    corrections: list[Correction],
) -> dict[str, dict[str, Any]]:
    """Return the columns of each list, for its rows that are among `venues`, and the `total` number of its rows."""
    all_positions = np.full(run.views.venue_count, NO_VENUE)
    all_positions[venues] = range(len(venues))

    def select_rows(list_venues: np.ndarray, **columns: np.ndarray) -> dict[str, Any]:
        columns |= {"positions": all_positions[list_venues], "ranks": np.arange(len(list_venues)) + 1}
        is_embedded = columns["positions"] != NO_VENUE
        return {"total": len(list_venues)} | {name: values[is_embedded].tolist() for name, values in columns.items()}

    return {
        "suspects": select_rows(suspects),
        "label_next": select_rows(label_next, is_audit=mark_audit_rows(len(label_next))),
        "corrected": select_rows(
            np.array([correction.venue_index for correction in corrections], int),
            input_categories=np.array([correction.input_category for correction in corrections], object),
            categories=np.array([correction.category for correction in corrections], object),
        ),
    }
