"""Bayesian logistic regression on a few features. scikit-learn has neither offsets nor a posterior covariance."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit


def fit_logistic_regression(
    features: np.ndarray, targets: np.ndarray, prior_deviations: np.ndarray, offsets: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mode of the coefficients, and their covariance under the Laplace approximation.

    Args:
        features: Shape (rows, features).
        targets: Booleans with shape (rows,).
        prior_deviations: The standard deviation of each coefficient's Gaussian prior around 0.
        offsets: Added to the logit of each row.
    """
    precisions = prior_deviations**-2.0

    def compute_loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offsets + features @ coefficients
        loss = (np.logaddexp(0, logits) - targets * logits).sum() + precisions @ coefficients**2 / 2
        return loss, features.T @ (expit(logits) - targets) + precisions * coefficients

    def compute_hessian(coefficients: np.ndarray) -> np.ndarray:
        probabilities = expit(offsets + features @ coefficients)
        return (features.T * probabilities * (1 - probabilities)) @ features + np.diag(precisions)

    initial = np.zeros(features.shape[1])
    mode = minimize(compute_loss_and_gradient, initial, method="trust-exact", jac=True, hess=compute_hessian).x
    return mode, np.linalg.inv(compute_hessian(mode))
