"""Calibrates a model and scores it: on the held-out venues, and by estimation on the unlabelled ones."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from havana.data.audit_sample import find_audited_venues
from havana.data.labels import Labels
from havana.data.views import Views
from havana.metrics.calibration import Calibration, NameSplit
from havana.metrics.expected_accuracy import AccuracyEstimate, PredictedVenues
from havana.metrics.scores import MIN_VENUES, compute_held_out_metrics, find_precision_thresholds

MAX_HELD_OUT_VENUES = 100_000  # the expected size of the scored sample. More venues would not change the scores
UNLABELLED_SAMPLE_SIZE = 3000
MAX_TEMPERATURE_FACTOR = 5


class VenuePredictions(NamedTuple):
    venues: np.ndarray  # indices
    probabilities: np.ndarray  # (venues, classes)

    @classmethod
    def from_mask(cls, venue_mask: np.ndarray, probabilities: np.ndarray) -> "VenuePredictions":
        """Keep the venues of `venue_mask` whose row of `probabilities` is not NaN."""
        has_prediction = ~np.isnan(probabilities[:, 0])
        return cls(np.flatnonzero(venue_mask)[has_prediction], probabilities[has_prediction])

    def select_venues(self, venue_mask: np.ndarray) -> "VenuePredictions":
        """Keep the venues of `venue_mask`, which covers all venues of the views."""
        return VenuePredictions(*(values[venue_mask[self.venues]] for values in self))


def sample_unscored_venues(labels: Labels, held_out_count: int) -> np.ndarray:
    """Return a mask with a sample of the unlabelled venues, and of those whose label is not among the classes.

    The second kind are sampled at the rate of the `held_out_count` scored venues, because they count as errors.
    """
    is_outside = labels.given & ~labels.known
    outside_count = int(is_outside.sum() * held_out_count / max(labels.known.sum(), 1))
    outside_sample = labels.sample_venues(is_outside, outside_count, "outside")
    return outside_sample | labels.sample_venues(~labels.given, UNLABELLED_SAMPLE_SIZE, "unlabelled")


def calibrate_and_score(
    views: Views, labels: Labels, held_out: VenuePredictions, unscored: VenuePredictions, name_split: NameSplit | None
) -> tuple[Calibration | None, dict[str, Any]]:
    """Return the calibration and the scores of metrics.json, from class-weighted probabilities.

    `unscored` holds the venues of `sample_unscored_venues`.
    """
    targets, has_name = labels.targets[held_out.venues], views.read_name_mask()
    random_keys = labels.hash_to_uniform("calibration")[held_out.venues]
    metrics = compute_held_out_metrics(held_out.probabilities, targets, labels.classes, random_keys, name_split)
    if not (calibration := Calibration.fit(held_out.probabilities, targets, name_split)):
        return None, metrics | estimate_unlabelled_metrics(views, labels, held_out, unscored)[1]

    def apply_calibration(calibration: Calibration, predictions: VenuePredictions) -> VenuePredictions:
        calibrated, _ = calibration.apply(predictions.probabilities, has_name[predictions.venues])
        return predictions._replace(probabilities=calibrated)

    calibrated = (apply_calibration(calibration, predictions) for predictions in (held_out, unscored))
    estimate, unlabelled_metrics = estimate_unlabelled_metrics(views, labels, *calibrated)
    if not estimate:
        return calibration, metrics | unlabelled_metrics

    def compute_confidence(calibration: Calibration) -> np.ndarray:
        return apply_calibration(calibration, unscored.select_venues(~labels.given)).probabilities.max(axis=1)

    # One more factor on the temperatures makes the mean confidence of the unlabelled venues their expected accuracy.
    factor = minimize_scalar(
        lambda factor: abs(compute_confidence(calibration.scale_temperatures(factor)).mean() - estimate.accuracy),
        bounds=(1 / MAX_TEMPERATURE_FACTOR, MAX_TEMPERATURE_FACTOR),
        options={"xatol": 1e-3},
    ).x
    adjusted = calibration.scale_temperatures(float(factor))
    adjusted = adjusted.refit_prediction_sets(
        held_out.probabilities, targets, name_split, estimate.importance_weights[: len(targets)]
    )
    thresholds = find_precision_thresholds(compute_confidence(adjusted), estimate.correct_probabilities)
    return adjusted, metrics | unlabelled_metrics | {"share_at_precision": thresholds}


def estimate_unlabelled_metrics(
    views: Views, labels: Labels, held_out: VenuePredictions, unscored: VenuePredictions
) -> tuple[AccuracyEstimate | None, dict[str, Any]]:
    """Return the estimate, and the keys of metrics.json about the unlabelled venues, from calibrated probabilities.

    Without unlabelled venues, `share_at_precision` is left to the held-out scores.
    """
    unlabelled = unscored.select_venues(~labels.given)
    is_all_held_out = len(held_out.venues) >= 0.9 * min(labels.known.sum(), MAX_HELD_OUT_VENUES)
    held_out = VenuePredictions(*map(np.concatenate, zip(held_out, unscored.select_venues(labels.given), strict=True)))
    metrics: dict[str, Any] = dict.fromkeys(["expected_accuracy", "expected_accuracy_interval"])
    is_audit = find_audited_venues(labels)[held_out.venues]
    metrics |= {"audit_labels": int(is_audit.sum()), "audit_labels_needed": 0}
    if not len(unlabelled.venues):
        return None, metrics
    counts = views.read_venues("checkins", "users")
    checkins, users = (counts[name].to_numpy() for name in counts.column_names)
    attributes = np.column_stack([np.log1p(checkins), np.log1p(users), checkins == 0, views.read_name_mask()])
    samples = [PredictedVenues(each.probabilities, attributes[each.venues]) for each in (held_out, unlabelled)]
    is_correct = held_out.probabilities.argmax(axis=1) == labels.targets[held_out.venues]
    unlabelled_count = int((~labels.given).sum())
    if not (estimate := AccuracyEstimate.fit(samples[0], is_correct, is_audit, samples[1], unlabelled_count)):
        needed_count = min(max(MIN_VENUES - int(is_audit.sum()), 1), unlabelled_count)
        # An audit cannot help a model that trains on most labels without holding them out.
        return None, metrics | {
            "share_at_precision": None,
            "audit_labels_needed": needed_count if is_all_held_out else None,
        }
    confidence = unlabelled.probabilities.max(axis=1)
    return estimate, metrics | {
        "expected_accuracy": round(estimate.accuracy, 4),
        "expected_accuracy_interval": [round(bound, 4) for bound in estimate.interval],
        "share_at_precision": find_precision_thresholds(confidence, estimate.correct_probabilities),
    }
