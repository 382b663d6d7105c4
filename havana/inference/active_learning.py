"""Selects the venues whose labels would teach the model most, by greedy A-optimal design (Cohn et al. 1996).

The model's logits are treated as a Gaussian process over the venues' features. Each step selects the venue whose label
removes the most variance from the unlabelled venues, so the selection is uncertain, typical and diverse.
"""

import numpy as np
import torch
from scipy import sparse

from havana.config.models import HavanaPlusConfig
from havana.inference.prediction_run import PredictionRun
from havana.text.features import FeatureMatrix
from havana.training.batch_loader import BatchLoader
from havana.training.transfer.linear_model import WEIGHT_DEVIATION, compute_linear_features

POOL_SIZE = 1500  # of the candidates, and again of the venues whose variance is reduced
MAX_CANDIDATE_ELEMENTS = 1_000_000  # venues times classes, from which the pool is drawn
MAX_LABELLED_VENUES = 1000
PSEUDO_CHECKINS = 20  # a venue with this many check-ins has half of the chance to be a candidate
INFORMATION_SCALE = 0.3  # converts the variance of a label to the precision of one logit


def select_informative_venues(
    run: PredictionRun, loader: BatchLoader, venue_mask: np.ndarray, count: int
) -> np.ndarray:
    """Return `count` venue indices of `venue_mask`, best first. `count` must not exceed POOL_SIZE or their number."""
    if not count:
        return np.empty(0, int)
    labels = run.labels
    sample_size = max(POOL_SIZE, MAX_CANDIDATE_ELEMENTS // len(labels.classes))
    unlabelled = labels.shuffle_venues(venue_mask, "active learning")[:sample_size]
    labelled = labels.shuffle_venues(labels.known & run.has_prediction, "labelled")[:MAX_LABELLED_VENUES]
    venues = np.append(unlabelled, labelled)
    probabilities = run.get_probabilities(venues)
    class_variances = probabilities * (1 - probabilities) + 1e-6
    importance = class_variances @ (1 / (probabilities.mean(axis=0) + 1e-3))  # macro F1 weighs all classes equally
    importance /= importance.mean()
    noise = 1 / (INFORMATION_SCALE * class_variances.sum(axis=1) * importance + 1e-4)

    checkin_counts = loader.checkin_counts[unlabelled] + 1
    chance = (importance[: len(unlabelled)] * checkin_counts / (checkin_counts + PSEUDO_CHECKINS)) ** 2
    # Sorting exponential variables of these rates samples without replacement.
    candidates = np.argsort(-np.log1p(-labels.hash_to_uniform("candidates")[unlabelled]) / chance)[:POOL_SIZE]
    targets = np.arange(len(unlabelled))[:POOL_SIZE]
    rows = np.concatenate([np.arange(len(unlabelled), len(venues)), candidates, targets])
    if isinstance(run.model.config, HavanaPlusConfig):
        features = compute_linear_features(loader, venues[rows])
    else:
        features = FeatureMatrix(sparse.csr_array((len(rows), 0), dtype=np.float32), np.sqrt(probabilities[rows]))
    covariance = _compute_posterior_covariance(features, noise[rows[: len(labelled)]], len(candidates))
    within_pool, to_targets = covariance.tensor_split([len(candidates)])
    to_targets = to_targets * torch.from_numpy(importance[targets, None]).sqrt()
    return unlabelled[candidates[_select_greedily(within_pool, to_targets, torch.from_numpy(noise[candidates]), count)]]


def _compute_posterior_covariance(
    features: FeatureMatrix, label_noise: np.ndarray, candidate_count: int
) -> torch.Tensor:
    """Return shape (unlabelled rows, candidates). `features` starts with the labelled venues and the candidates."""
    label_count = len(label_noise)
    columns = features.take(np.arange(label_count + candidate_count))
    kernel = (features.sparse @ columns.sparse.T).toarray() + features.dense @ columns.dense.T
    labelled, unlabelled = (WEIGHT_DEVIATION**2 * torch.from_numpy(kernel)).tensor_split([label_count])
    regression = torch.linalg.solve(
        labelled[:, :label_count] + torch.from_numpy(label_noise).diag(), labelled[:, label_count:]
    )
    return unlabelled[:, label_count:] - unlabelled[:, :label_count] @ regression


def _select_greedily(covariance: torch.Tensor, to_targets: torch.Tensor, noise: torch.Tensor, count: int) -> list[int]:
    """Return `count` candidates, each of which minimises the targets' total variance given the previous ones.

    Args:
        covariance: K, with shape (candidates, candidates).
        to_targets: T, with shape (targets, candidates).
        noise: The variance of each candidate's label.
        count: The number of steps.
    """
    # A label subtracts uu' from K, and uv' + vu' from G = T'T. Only the diagonals and the selected row are updated.
    gram = to_targets.T @ to_targets
    gains, variances = gram.diag(), covariance.diag() + noise
    u, v = torch.zeros(2, count, len(noise), dtype=covariance.dtype)
    selected = []
    for step in range(count):
        selected.append(index := int((gains / variances).argmax()))
        variance = variances[index].item()
        gram_row = gram[index] - u[:step, index] @ v[:step] - v[:step, index] @ u[:step]
        u[step] = (covariance[index] - u[:step, index] @ u[:step]) / variance**0.5
        v[step] = gram_row / variance**0.5 - u[step] * gram_row[index] / variance / 2
        variances -= u[step].square()
        gains -= 2 * u[step] * v[step]
        gains[index] = -torch.inf
    return selected
