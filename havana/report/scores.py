"""The report's quality scores, from the labelled venues that have an out-of-fold prediction."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from havana.data.labels import NO_LABEL
from havana.inference.prediction_run import PredictionRun
from havana.metrics.scores import (
    MIN_CLASS_VENUES,
    MIN_VENUES,
    compute_class_scores,
    compute_merged_confusion_matrix,
    compute_reliability,
    compute_summary_scores,
    find_precision_thresholds,
)
from havana.report.categories import get_predicted_classes
from havana.training.held_out import VenuePredictions, estimate_unlabelled_metrics, sample_unscored_venues

CHECKIN_BIN_STARTS = (0, 1, 2, 3, 5, 10, 20, 50, 100)
MIN_BIN_VENUES = 30


class ClassScoreRow(NamedTuple):
    """The scores are None below MIN_CLASS_VENUES, and `precision` also for a class that is never predicted."""

    support: int
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None


@dataclass(frozen=True)
class HeldOutPredictions:
    """Arrays with one entry per held-out venue. `targets` and `predictions` are class indices."""

    class_count: int
    targets: np.ndarray
    predictions: np.ndarray
    confidence: np.ndarray
    checkin_counts: np.ndarray

    @classmethod
    def from_run(cls, run: PredictionRun) -> Self:
        """Select the venues of `run` that have both a known label and a prediction."""
        predictions = get_predicted_classes(run)
        is_held_out = run.labels.known & (predictions != NO_LABEL)
        confidence, checkin_counts = (run.predictions[name].to_numpy() for name in ("confidence", "checkins"))
        arrays = (run.labels.targets, predictions, confidence, checkin_counts)
        return cls(len(run.labels.classes), *(values[is_held_out] for values in arrays))

    def compute_metrics(self) -> dict[str, Any]:
        """Return the keys of metrics.json that the report uses, for a model that was trained on other data."""
        if len(self.targets) < MIN_VENUES:
            return {"held_out_venues": len(self.targets), "macro_f1": None}
        is_correct = self.targets == self.predictions
        return {
            "held_out_venues": len(self.targets),
            **compute_summary_scores(self.targets, self.predictions),
            "calibration": compute_reliability(self.confidence, is_correct),
            "share_at_precision": find_precision_thresholds(self.confidence, is_correct),
        }

    def score_majority_baseline(self) -> dict[str, Any] | None:
        """Return the `class_index` of the largest class, and the summary scores of always predicting it."""
        if not len(self.targets):
            return None
        class_index = int(np.bincount(self.targets).argmax())
        scores = compute_summary_scores(self.targets, np.full_like(self.targets, class_index))
        return {"class_index": class_index, **scores}

    def score_by_class(self) -> list[ClassScoreRow]:
        """Return one row per class index."""
        scores = compute_class_scores(self.targets, self.predictions, self.class_count)
        return [
            ClassScoreRow(support, None if np.isnan(precision) else precision, recall, f1)
            if support >= MIN_CLASS_VENUES
            else ClassScoreRow(support)
            for precision, recall, f1, support in zip(*scores, strict=True)
        ]

    def compute_confusion_matrix(self, class_indices: list[int]) -> list[list[int]]:
        """Return `compute_merged_confusion_matrix` for `class_indices`."""
        return compute_merged_confusion_matrix(self.targets, self.predictions, self.class_count, class_indices).tolist()

    def score_by_checkin_count(self) -> list[dict[str, Any]]:
        """Return the range, size and summary scores of each check-in bin that has at least MIN_BIN_VENUES venues."""
        bins = []
        for start, stop in zip(CHECKIN_BIN_STARTS, [*CHECKIN_BIN_STARTS[1:], np.inf], strict=True):
            in_bin = (self.checkin_counts >= start) & (self.checkin_counts < stop)
            if in_bin.sum() >= MIN_BIN_VENUES:
                scores = compute_summary_scores(self.targets[in_bin], self.predictions[in_bin])
                bins.append({"checkins": _format_range(start, stop), "venues": int(in_bin.sum()), **scores})
        return bins


def compute_report_metrics(run: PredictionRun, held_out: HeldOutPredictions) -> dict[str, Any]:
    """Return the metrics of `run`, and compute those that its model does not have for these views and labels."""
    metrics = run.metrics or held_out.compute_metrics()
    if "expected_accuracy" in metrics:
        return metrics
    masks = run.labels.known, sample_unscored_venues(run.labels, len(held_out.targets))
    predictions = (VenuePredictions.from_mask(mask, run.get_probabilities(np.flatnonzero(mask))) for mask in masks)
    return metrics | estimate_unlabelled_metrics(run.views, run.labels, *predictions)[1]


def _format_range(start: int, stop: float) -> str:
    """Return the integers in [start, stop) as `2`, `5-9` or `100+`."""
    if stop == np.inf:
        return f"{start}+"
    return str(start) if stop == start + 1 else f"{start}-{stop - 1}"
