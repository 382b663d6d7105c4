"""Calibrates the probability of the predicted class alone. Among hundreds of classes, a temperature cannot."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from havana.metrics.logistic_regression import fit_logistic_regression

MIN_PROBABILITY = 1e-4
PRIOR_DEVIATION = 0.5**0.5  # of both parameters around the identity, which few venues therefore stay close to


class PlattScaling(NamedTuple):
    """sigmoid(slope * logit(confidence) + intercept), after Platt (1999). The field names are keys in model.json."""

    slope: float = 1
    intercept: float = 0

    @classmethod
    def fit(cls, confidence: np.ndarray, is_correct: np.ndarray) -> Self:
        """Return the scaling for held-out venues. Both arrays have shape (venues,), and may be empty."""
        logits = _compute_logits(confidence)
        features, deviations = np.column_stack([logits, np.ones_like(logits)]), np.full(2, PRIOR_DEVIATION)
        (slope_offset, intercept), _ = fit_logistic_regression(features, is_correct, deviations, logits)
        return cls(1 + float(slope_offset), float(intercept))

    def apply(self, confidence: np.ndarray) -> np.ndarray:
        return expit(self.slope * _compute_logits(confidence) + self.intercept)


def _compute_logits(confidence: np.ndarray) -> np.ndarray:
    return logit(confidence.astype(float).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))
