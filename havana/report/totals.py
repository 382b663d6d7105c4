"""Venue counts, overall and by class. They include hidden venues."""

from typing import Any, NamedTuple

import numpy as np

from havana.data.labels import NO_LABEL
from havana.inference.stored_predictions import StoredPredictions
from havana.report.categories import get_final_classes

TARGET_PRECISION = 0.9
CLASS_COLOURS = (
    *("#e8710a", "#1f6fc5", "#2a9d55", "#d6336c", "#7b4fc9"),
    *("#12a5b8", "#b59a00", "#8c5a3c", "#f08bc0", "#22305c"),
)
DEFAULT_COLOUR = "#98a1ad"


class VenueTotals(NamedTuple):
    venue_count: int
    labelled_count: int
    unknown_label_count: int  # labelled with a category that the model does not know
    unlabelled_count: int
    predicted_count: int  # unlabelled venues that have a prediction
    confidence_threshold: dict[str, float] | None  # the entry of `share_at_precision` for TARGET_PRECISION
    confident_count: int  # unlabelled venues at or above that threshold


class ClassSummary(NamedTuple):
    class_index: int
    name: str
    colour: str
    given_count: int
    predicted_count: int  # among the unlabelled venues


def count_venues(run: StoredPredictions, metrics: dict[str, Any]) -> VenueTotals:
    """Return the counts in the report's summary. `metrics` has the keys of metrics.json."""
    is_labelled = run.labels.given
    threshold = (metrics.get("share_at_precision") or {}).get(str(TARGET_PRECISION))
    is_confident = run.predictions["confidence"].to_numpy() >= (threshold["min_confidence"] if threshold else np.inf)
    return VenueTotals(
        venue_count=run.views.venue_count,
        labelled_count=is_labelled.sum(),
        unknown_label_count=(is_labelled & ~run.labels.known).sum(),
        unlabelled_count=(~is_labelled).sum(),
        predicted_count=(run.has_prediction & ~is_labelled).sum(),
        confidence_threshold=threshold,
        confident_count=(is_confident & ~is_labelled).sum(),
    )


def summarize_classes(run: StoredPredictions, class_names: list[str]) -> list[ClassSummary]:
    """Return one summary per entry of `class_names`, largest class first. The largest get the CLASS_COLOURS."""
    final_classes = get_final_classes(run)
    given_counts, predicted_counts = (
        np.bincount(final_classes[venue_mask & (final_classes != NO_LABEL)], minlength=len(class_names)).tolist()
        for venue_mask in (run.labels.given, ~run.labels.given)
    )
    order = sorted(range(len(class_names)), key=lambda index: -given_counts[index] - predicted_counts[index])
    colours = dict(zip(order, CLASS_COLOURS, strict=False))
    return [
        ClassSummary(
            index, class_names[index], colours.get(index, DEFAULT_COLOUR), given_counts[index], predicted_counts[index]
        )
        for index in order
    ]
