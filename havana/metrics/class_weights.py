"""Class weights that multiply the predicted probabilities. Without them, a rare class is almost never the argmax."""

import numpy as np
import torch

MIN_CLASS_VENUES = 30  # a class with fewer expected venues keeps its initial weight
MAX_SAMPLE_VENUES = 20_000
STEP_COUNT = 60
INVERSE_TEMPERATURE = 8  # of the softmax that approximates the argmax


def fit_class_weights(probabilities: np.ndarray, balance: float) -> list[float]:
    """Return one weight per class that maximises the macro F1 expected under `probabilities`. It uses no labels.

    Args:
        probabilities: Shape (venues, classes). A row of NaN, for a venue without a prediction, is ignored.
        balance: The initial weight of a class is its frequency to the power of -`balance`. With 0, all weights are 1.
    """
    probabilities = probabilities[~np.isnan(probabilities[:, 0])]
    if not balance or len(probabilities) < MIN_CLASS_VENUES:
        return [1.0] * probabilities.shape[1]
    sample = torch.from_numpy(probabilities[:: len(probabilities) // MAX_SAMPLE_VENUES + 1]).clamp(min=1e-12)
    initial_log_weights = -balance * sample.mean(dim=0).log()
    is_trainable = sample.sum(dim=0) >= MIN_CLASS_VENUES
    offsets = torch.zeros_like(initial_log_weights, requires_grad=True)
    optimizer = torch.optim.Adam([offsets], lr=0.05, maximize=True)
    for _ in range(STEP_COUNT):
        soft_argmax = (INVERSE_TEMPERATURE * (sample.log() + initial_log_weights + is_trainable * offsets)).softmax(1)
        expected_f1 = 2 * (soft_argmax * sample).sum(dim=0) / (soft_argmax + sample).sum(dim=0)
        optimizer.zero_grad()
        expected_f1[is_trainable].sum().backward()
        optimizer.step()
    log_weights = initial_log_weights + is_trainable * offsets.detach()
    return (log_weights - log_weights.min()).exp().tolist()


def apply_class_weights(probabilities: np.ndarray, class_weights: list[float]) -> np.ndarray:
    """Return `probabilities`, with shape (venues, classes), multiplied by `class_weights` and renormalised."""
    weighted = probabilities * np.array(class_weights, probabilities.dtype)
    return weighted / weighted.sum(axis=1, keepdims=True)
