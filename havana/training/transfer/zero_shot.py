"""Fits a linear model without any label: from the base model, the class descriptions, and self-training."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from havana.common.names import normalize_category
from havana.models.names.ridge import RidgeClassifier
from havana.models.transfer import BASE_LOGIT_SCALE
from havana.text.features import FeatureMatrix
from havana.training.transfer.linear_model import LinearModel

BASE_MODEL_WEIGHT = 0.85  # a model is overconfident in another city
SELF_TRAINING_ROUNDS = 4
RIDGE_PENALTY, RIDGE_ITERATIONS = 2.0, 10
PSEUDO_LABEL_TEMPERATURE = 0.45
TEACHER_WEIGHT = 0.3  # of the phrases' classifier in the pseudo-labels, which would otherwise drift
NEIGHBOUR_WEIGHT = 0.6


def create_base_weights(classes: list[str], base_classes: list[str], dense_width: int) -> np.ndarray:
    """Return weights with shape (dense_width, classes) that pass on the logit of an equally named base class."""
    keys, base_keys = (np.array(list(map(normalize_category, names))) for names in (classes, base_classes))
    weights = np.zeros((dense_width, len(classes)), np.float32)
    weights[-len(base_classes) :] = (base_keys[:, None] == keys) * BASE_MODEL_WEIGHT / BASE_LOGIT_SCALE
    return weights


def fit_zero_shot_model(
    venues: FeatureMatrix,
    adjacency: sparse.csr_array,
    phrases: FeatureMatrix,
    phrase_classes: np.ndarray,
    base_weights: np.ndarray,
) -> LinearModel:
    """Return a model that starts as a classifier of the phrases, and is then trained on its own predictions.

    Self-training finds the local words for a class: they occur beside known words, with its behaviour, or near it.

    Args:
        venues: The linear features of named venues.
        adjacency: Weights with shape (venues, venues) that average over the nearby ones.
        phrases: The name features of the class descriptions.
        phrase_classes: The class index of each phrase.
        base_weights: The result of `create_base_weights`.
    """
    class_count = base_weights.shape[1]
    phrase_targets = np.eye(class_count, dtype=np.float32)[phrase_classes]
    phrases = phrases._replace(
        dense=np.pad(phrases.dense.astype(np.float32), [(0, 0), (0, len(base_weights) - phrases.dense.shape[1])])
    )
    base_logits = venues.dense @ base_weights
    scores = _fit_ridge(phrases, phrase_targets).compute_logits(venues)
    scores -= scores.mean(axis=0)  # some phrases resemble all names
    student_logits = teacher_logits = _compute_logit_scale(scores) * scores

    # The phrases stay in the training set, which keeps each class anchored to its description.
    features = FeatureMatrix(
        sparse.csr_array(sparse.vstack([venues.sparse, phrases.sparse], "csr")),
        np.vstack([venues.dense, phrases.dense]),
    )
    for _ in range(SELF_TRAINING_ROUNDS):
        logits = student_logits + TEACHER_WEIGHT * (teacher_logits - student_logits) + base_logits
        pseudo_labels = softmax(
            (logits + NEIGHBOUR_WEIGHT * (adjacency @ student_logits)) / PSEUDO_LABEL_TEMPERATURE, axis=1
        )
        student = _fit_ridge(features, np.vstack([pseudo_labels, phrase_targets]))
        scores = student.compute_logits(venues)
        student_logits = _compute_logit_scale(scores) * scores
    weights = _compute_logit_scale(scores) * student.weights
    weights[len(student.columns) :] += base_weights
    return LinearModel(student.columns, weights)


def _fit_ridge(features: FeatureMatrix, probabilities: np.ndarray) -> LinearModel:
    ridge = RidgeClassifier.fit_probabilities(features, probabilities, RIDGE_PENALTY, RIDGE_ITERATIONS)
    return LinearModel(ridge.columns, ridge.weights.astype(np.float32))


def _compute_logit_scale(scores: np.ndarray) -> float:
    """Return the factor that gives the average venue's best class about half of the probability."""
    return float(np.log(scores.shape[1]) / max(scores.max(axis=1).mean(), 1e-3))
