"""Classification scores, and the contents of metrics.json. See docs/predictions.md.

`targets` and `predictions` are class indices with shape (venues,). scikit-learn is imported inside the functions:
it takes about a second to load, and commands such as `havana explain` compute no score.
"""

from typing import Any, NamedTuple

import numpy as np

from havana.metrics.calibration import COVERAGE, Calibration, NameSplit

MIN_VENUES = 100  # with fewer, the confidence interval of the accuracy exceeds 10 points on each side
MIN_CLASS_VENUES = 10
MIN_ACCEPTED_VENUES = 30  # above a confidence threshold
TARGET_PRECISIONS = tuple(percent / 100 for percent in range(50, 100))
RELIABILITY_BIN_COUNT = 10
CALIBRATION_FOLD_COUNT = 5
SCORE_KEYS = ("macro_f1", "weighted_f1", "accuracy", "per_class", "calibration", "share_at_precision")


class ClassScores(NamedTuple):
    """Arrays with shape (classes,)."""

    precision: np.ndarray  # NaN for a class that is never predicted
    recall: np.ndarray  # NaN for a class with no target
    f1: np.ndarray  # NaN for a class with neither a target nor a prediction
    support: np.ndarray  # the number of targets


def compute_class_scores(targets: np.ndarray, predictions: np.ndarray, class_count: int) -> ClassScores:
    """Return the precision, recall, F1 and support of the classes 0 to `class_count` - 1."""
    from sklearn.metrics import precision_recall_fscore_support

    if not len(targets):  # scikit-learn rejects empty input
        undefined = np.full(class_count, np.nan)
        return ClassScores(undefined, undefined, undefined, np.zeros(class_count, int))
    precision, recall, f1, support = precision_recall_fscore_support(
        targets, predictions, labels=np.arange(class_count), zero_division=np.nan
    )
    return ClassScores(precision, recall, f1, support.astype(int))


def compute_summary_scores(targets: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """Return `macro_f1`, `weighted_f1` and `accuracy`. The F1 averages are over the classes in `targets`."""
    from sklearn.metrics import accuracy_score, f1_score

    return {
        "macro_f1": compute_macro_f1(targets, predictions),
        "weighted_f1": float(f1_score(targets, predictions, labels=np.unique(targets), average="weighted")),
        "accuracy": float(accuracy_score(targets, predictions)),
    }


def compute_macro_f1(targets: np.ndarray, predictions: np.ndarray) -> float:
    """Return the mean F1 of the classes in `targets`. A prediction of any other class counts as an error."""
    from sklearn.metrics import f1_score

    return float(f1_score(targets, predictions, labels=np.unique(targets), average="macro"))


def compute_confusion_matrix(targets: np.ndarray, predictions: np.ndarray, class_count: int) -> np.ndarray:
    """Return counts with shape (class_count, class_count). Rows are targets and columns are predictions."""
    from sklearn.metrics import confusion_matrix

    if not len(targets):  # scikit-learn rejects empty input
        return np.zeros((class_count, class_count), int)
    return confusion_matrix(targets, predictions, labels=np.arange(class_count))


def compute_merged_confusion_matrix(
    targets: np.ndarray, predictions: np.ndarray, class_count: int, class_indices: list[int]
) -> np.ndarray:
    """Return `compute_confusion_matrix` in the order of `class_indices`. Any other classes share a last index."""
    matrix_indices = np.full(class_count, len(class_indices))
    matrix_indices[class_indices] = range(len(class_indices))
    size = min(len(class_indices) + 1, class_count)
    return compute_confusion_matrix(matrix_indices[targets], matrix_indices[predictions], size)


def compute_reliability(confidence: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Return the expected calibration error and its non-empty bins of equal width, from arrays of shape (venues,)."""
    bin_indices = np.minimum((confidence * RELIABILITY_BIN_COUNT).astype(int), RELIABILITY_BIN_COUNT - 1)
    counts, confidence_sums, correct_counts = (
        np.bincount(bin_indices, weights, RELIABILITY_BIN_COUNT) for weights in (None, confidence, is_correct)
    )
    bins = [
        {"venues": int(count), "confidence": _round_score(total / count), "accuracy": _round_score(correct / count)}
        for count, total, correct in zip(counts, confidence_sums, correct_counts, strict=True)
        if count
    ]
    error = np.abs(confidence_sums - correct_counts).sum() / len(is_correct)
    return {"expected_error": _round_score(error), "bins": bins}


def find_precision_thresholds(confidence: np.ndarray, is_correct: np.ndarray) -> dict[str, dict[str, float] | None]:
    """Return `share_at_precision`: for each of TARGET_PRECISIONS, the lowest confidence threshold that reaches it.

    An entry has `min_confidence`, and the fraction of the venues that it accepts as `share`. It is None if no such
    threshold accepts MIN_ACCEPTED_VENUES. `is_correct` may also hold probabilities.
    """
    order = np.argsort(-confidence, kind="stable")
    accepted_counts = np.arange(1, len(order) + 1)
    is_threshold = np.diff(confidence[order], append=-1) < 0  # a threshold cannot separate equal confidences
    is_threshold &= accepted_counts >= MIN_ACCEPTED_VENUES
    precisions = np.cumsum(is_correct[order]) / accepted_counts

    def find_threshold(precision: float) -> dict[str, float] | None:
        if not len(candidates := np.flatnonzero(is_threshold & (precisions >= precision))):
            return None
        return {
            "share": _round_score(accepted_counts[candidates[-1]] / len(order)),
            "min_confidence": _round_score(confidence[order[candidates[-1]]]),
        }

    return {str(precision): find_threshold(precision) for precision in TARGET_PRECISIONS}


def compute_held_out_metrics(
    probabilities: np.ndarray,
    targets: np.ndarray,
    classes: list[str],
    random_keys: np.ndarray,
    name_split: NameSplit | None = None,
) -> dict[str, Any]:
    """Return the scores in metrics.json.

    Args:
        probabilities: Uncalibrated out-of-fold probabilities with shape (venues, classes).
        targets: Class indices with shape (venues,).
        classes: The class names.
        random_keys: One random number per venue, which assigns it to a calibration fold.
        name_split: For a model that uses names.
    """
    venue_count = len(targets)
    if venue_count < MIN_VENUES:
        note = f"Too few labels to compute scores: {venue_count} venues were held out, and the minimum is {MIN_VENUES}."
        return {"held_out_venues": venue_count, **dict.fromkeys(SCORE_KEYS), "notes": [note]}

    predictions = probabilities.argmax(axis=1)
    is_correct = predictions == targets
    confidence, is_covered, set_sizes = _cross_validate_calibration(probabilities, targets, random_keys, name_split)
    class_scores = compute_class_scores(targets, predictions, len(classes))
    notes = []
    if rare_count := (class_scores.support < MIN_CLASS_VENUES).sum():
        notes.append(
            f"{rare_count} of {len(classes)} classes have under {MIN_CLASS_VENUES} held-out venues, and so no F1."
        )
    return {
        "held_out_venues": venue_count,
        **{name: _round_score(score) for name, score in compute_summary_scores(targets, predictions).items()},
        "per_class": {
            name: {"venues": int(support), "f1": _round_score(f1) if support >= MIN_CLASS_VENUES else None}
            for name, support, f1 in zip(classes, class_scores.support, class_scores.f1, strict=True)
        },
        "calibration": {
            **compute_reliability(confidence, is_correct),
            "set_coverage_target": COVERAGE,
            "set_coverage": _round_score(is_covered.mean()),
            "mean_set_size": _round_score(set_sizes.mean()),
        },
        "share_at_precision": find_precision_thresholds(confidence, is_correct),
        "notes": notes,
    }


def format_metrics_summary(metrics: dict[str, Any]) -> str:
    """Return the log lines for the contents of metrics.json."""
    lines = metrics["notes"][: bool(metrics["labelled_venues"])]
    if metrics["macro_f1"] is not None:
        lines = [
            f"On {metrics['held_out_venues']:,} held-out venues: macro F1 {metrics['macro_f1']:.3f}, "
            f"accuracy {metrics['accuracy']:.3f}, calibration error {metrics['calibration']['expected_error']:.3f}."
        ]
    if (accuracy := metrics["expected_accuracy"]) is not None:
        low, high = metrics["expected_accuracy_interval"]
        lines.append(f"Expected accuracy on the unlabelled venues: {accuracy:.3f} ({low:.3f} to {high:.3f}).")
    elif needed_count := metrics["audit_labels_needed"]:
        lines.append(
            f"The accuracy on the unlabelled venues is unknown. To estimate it, label {needed_count} of the rows that "
            "label_next.csv marks as `audit`, from the top."
        )
    return "\n".join(lines)


def _cross_validate_calibration(
    probabilities: np.ndarray, targets: np.ndarray, random_keys: np.ndarray, name_split: NameSplit | None
) -> np.ndarray:
    """Return three rows: each venue's confidence, whether its prediction set has the target, and the set's size.

    Each fold is calibrated on the others, because on the fitted venues the coverage holds by construction.
    """
    results = np.empty((3, len(targets)))
    folds = random_keys.argsort().argsort() % CALIBRATION_FOLD_COUNT
    for fold in range(CALIBRATION_FOLD_COUNT):
        in_fold = folds == fold
        calibration = Calibration.fit(
            probabilities[~in_fold], targets[~in_fold], name_split.take(~in_fold) if name_split else None
        )
        assert calibration, "MIN_VENUES leaves enough venues to fit a calibration"
        calibrated, in_set = calibration.apply(
            probabilities[in_fold], name_split.has_name[in_fold] if name_split else None
        )
        is_covered = in_set[np.arange(in_fold.sum()), targets[in_fold]]
        results[:, in_fold] = calibrated.max(axis=1), is_covered, in_set.sum(axis=1)
    return results


def _round_score(value: float) -> float:
    return round(float(value), 4)
