"""Estimates the accuracy on the unlabelled venues from held-out ones, which may differ. See docs/confidence.md."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from havana.metrics.logistic_regression import fit_logistic_regression
from havana.metrics.scores import MIN_VENUES

INTERVAL_Z_SCORE = 1.96  # for 95%
MAX_STANDARD_ERROR = 0.055  # about that of MIN_VENUES random labels
# An unlabelled venue is unsupported if fewer than MIN_SUPPORT held-out ones are as atypical of the labelled venues.
MIN_SUPPORT, MAX_UNSUPPORTED_FRACTION = 3, 0.35
MAX_IMPORTANCE_WEIGHT = 10
MAX_CLASS_COVARIATES = 20
# Beside an audit sample, all other labels count as this many: they may differ in ways that no covariate shows.
NON_AUDIT_WEIGHT = 200
# The prior standard deviations of the coefficients, in log-odds.
INTERCEPT_DEVIATION, COVARIATE_DEVIATION, CLASS_DEVIATION, MIN_AUDIT_DEVIATION = 5, 0.3, 0.5, 0.12


class PredictedVenues(NamedTuple):
    probabilities: np.ndarray  # (venues, classes), calibrated on the held-out venues
    attributes: np.ndarray  # (venues, attributes): label-free, and each of about unit scale


@dataclass(frozen=True)
class AccuracyEstimate:
    accuracy: float
    interval: tuple[float, float]
    correct_probabilities: np.ndarray  # of each venue in the unlabelled sample
    importance_weights: np.ndarray  # of each held-out venue, with mean 1

    @classmethod
    def fit(
        cls,
        held_out: PredictedVenues,
        is_correct: np.ndarray,
        is_audit: np.ndarray,
        unlabelled: PredictedVenues,
        unlabelled_count: int,
    ) -> Self | None:
        """Regress correctness on the covariates of the held-out venues, and average that over the unlabelled ones.

        Returns None if the held-out venues are too few, or too unlike the unlabelled ones.

        Args:
            held_out: Labelled venues, predicted without their label.
            is_correct: Whether each of these predictions is correct.
            is_audit: Whether each of them was drawn at random from the unlabelled venues.
            unlabelled: A random sample of the unlabelled venues.
            unlabelled_count: The size of its population.
        """
        if len(is_correct) < MIN_VENUES:
            return None
        covariates, deviations = _build_covariates(
            PredictedVenues(*map(np.vstack, zip(held_out, unlabelled, strict=True)))
        )
        is_unlabelled = np.arange(len(covariates)) >= len(is_correct)
        log_ratios = covariates @ fit_logistic_regression(covariates, is_unlabelled, 3 * deviations)[0]
        support_limit = np.sort(log_ratios[~is_unlabelled])[-MIN_SUPPORT]
        if (log_ratios[is_unlabelled] > support_limit).mean() > MAX_UNSUPPORTED_FRACTION:
            return None

        offsets = _compute_confidence_logits(held_out)
        if is_audit.any():
            # The audit sample has its own intercept. It is tied to the other labels unless it differs significantly.
            covariates = np.column_stack([covariates, np.append(is_audit, is_unlabelled[is_unlabelled])])
            free_deviations = np.append(deviations, INTERCEPT_DEVIATION)
            free, covariance = fit_logistic_regression(covariates[~is_unlabelled], is_correct, free_deviations, offsets)
            excess = free[-1] ** 2 - INTERVAL_Z_SCORE**2 * covariance[-1, -1]
            deviations = np.append(deviations, np.sqrt(max(excess, MIN_AUDIT_DEVIATION**2)))
        coefficients, covariance = fit_logistic_regression(covariates[~is_unlabelled], is_correct, deviations, offsets)
        correct = expit(_compute_confidence_logits(unlabelled) + covariates[is_unlabelled] @ coefficients)
        gradient = covariates[is_unlabelled].T @ (correct * (1 - correct)) / len(correct)
        variance = gradient @ covariance @ gradient
        if variance > MAX_STANDARD_ERROR**2 and is_audit.sum() < MIN_VENUES:
            return None
        variance += (correct * (1 - correct)).mean() / unlabelled_count
        variance += correct.var() * (1 / len(correct) - 1 / max(unlabelled_count, len(correct)))
        accuracy, margin = float(correct.mean()), INTERVAL_Z_SCORE * float(np.sqrt(variance))
        interval = max(accuracy - margin, 0), min(accuracy + margin, 1)
        return cls(accuracy, interval, correct, _compute_importance_weights(log_ratios[~is_unlabelled], is_audit))


def _build_covariates(venues: PredictedVenues) -> tuple[np.ndarray, np.ndarray]:
    """Return an intercept and the centred covariates, with the prior standard deviation of each."""
    predictions = venues.probabilities.argmax(axis=1)
    common_classes = np.argsort(-np.bincount(predictions), kind="stable")[:MAX_CLASS_COVARIATES]
    numeric = np.column_stack([_compute_confidence_logits(venues), venues.attributes])
    covariates = np.column_stack([numeric, predictions[:, None] == common_classes]).astype(np.float64)
    deviations = np.repeat(
        [INTERCEPT_DEVIATION, COVARIATE_DEVIATION, CLASS_DEVIATION], [1, numeric.shape[1], len(common_classes)]
    )
    return np.column_stack([np.ones(len(covariates)), covariates - covariates.mean(axis=0)]), deviations


def _compute_confidence_logits(venues: PredictedVenues) -> np.ndarray:
    return logit(venues.probabilities.max(axis=1).clip(0.001, 0.999))


def _compute_importance_weights(log_ratios: np.ndarray, is_audit: np.ndarray) -> np.ndarray:
    weights = np.exp(log_ratios - log_ratios.max())
    weights = np.minimum(weights / weights.mean(), MAX_IMPORTANCE_WEIGHT)
    if is_audit.any():
        weights = np.where(is_audit, 1, weights * min(1, NON_AUDIT_WEIGHT / len(weights)))
    return weights / weights.mean()
