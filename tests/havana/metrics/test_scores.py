import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import accuracy_score, f1_score

from havana.metrics.calibration import Calibration
from havana.metrics.scores import (
    compute_class_scores,
    compute_confusion_matrix,
    compute_held_out_metrics,
    compute_reliability,
    compute_summary_scores,
    find_precision_thresholds,
)


def sample_overconfident_predictions(venue_count, seed):
    """Return probabilities that are calibrated at temperature 2.5, and their targets."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 1.5, (venue_count, 5))
    return softmax(2.5 * logits, axis=1), (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def test_calibration_generalises_to_new_venues():
    calibration = Calibration.fit(*sample_overconfident_predictions(5000, seed=0))
    probabilities, targets = sample_overconfident_predictions(20_000, seed=1)
    calibrated, in_set = calibration.apply(probabilities)
    is_correct = probabilities.argmax(axis=1) == targets

    assert calibration.temperatures == pytest.approx([2.5] * 5, rel=0.15)
    assert compute_reliability(probabilities.max(axis=1), is_correct)["expected_error"] > 0.15
    assert compute_reliability(calibrated.max(axis=1), is_correct)["expected_error"] < 0.02
    assert in_set[np.arange(len(targets)), targets].mean() == pytest.approx(0.9, abs=0.015)
    assert in_set[np.arange(len(targets)), probabilities.argmax(axis=1)].all()


def test_held_out_metrics_are_rounded_and_omit_rare_classes():
    probabilities, targets = sample_overconfident_predictions(400, seed=0)
    targets[np.flatnonzero(targets == 4)[3:]] = 0
    predictions = probabilities.argmax(axis=1)
    metrics = compute_held_out_metrics(probabilities, targets, list("abcde"), np.random.default_rng(0).random(400))

    assert metrics["accuracy"] == round(accuracy_score(targets, predictions), 4)
    for average in ("macro", "weighted"):
        assert metrics[f"{average}_f1"] == round(f1_score(targets, predictions, average=average), 4)
    expected_f1 = [round(score, 4) for score in f1_score(targets, predictions, average=None)]
    assert [scores["f1"] for scores in metrics["per_class"].values()] == [*expected_f1[:4], None]
    assert any("1 of 5 classes" in note for note in metrics["notes"])


def test_scores_of_classes_without_targets_or_predictions():
    targets, predictions = np.array([0, 0, 1]), np.array([0, 2, 0])
    expected = [0.5, np.nan, 0, np.nan], [0.5, 0, np.nan, np.nan], [0.5, 0, 0, np.nan], [2, 1, 0, 0]
    np.testing.assert_array_equal(compute_class_scores(targets, predictions, 4), expected)
    assert compute_summary_scores(targets, predictions) == pytest.approx(
        {"macro_f1": 1 / 4, "weighted_f1": 1 / 3, "accuracy": 1 / 3}
    )
    assert compute_confusion_matrix(targets, predictions, 3).tolist() == [[1, 0, 1], [1, 0, 0], [0, 0, 0]]


def test_too_few_labels_give_no_scores():
    metrics = compute_held_out_metrics(*sample_overconfident_predictions(99, seed=0), list("abcde"), np.zeros(99))
    assert metrics.pop("held_out_venues") == 99
    assert "Too few labels" in metrics.pop("notes")[0]
    assert set(metrics.values()) == {None}
    assert Calibration.fit(*sample_overconfident_predictions(29, seed=0)) is None


def test_lowest_threshold_that_reaches_precision():
    confidence, is_correct = np.linspace(1, 0.01, 100), np.arange(100) < 40
    assert find_precision_thresholds(confidence, is_correct)["0.8"] == {"share": 0.5, "min_confidence": 0.51}
    assert find_precision_thresholds(confidence, np.arange(100) < 10)["0.8"] is None
    assert find_precision_thresholds(np.full(100, 0.5), is_correct)["0.8"] is None


def test_expected_calibration_error():
    confidence, is_correct = np.array([0.95, 1.0, 0.55, 0.55]), np.array([True, False, True, True])
    assert compute_reliability(confidence, is_correct)["expected_error"] == pytest.approx((0.95 + 0.9) / 4)
