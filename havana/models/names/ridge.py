"""A linear classifier on sparse and dense features, fitted by ridge regression on one-hot targets."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse

from havana.text.features import FeatureMatrix

PENALTY = 1.0  # on the squared weights, against the sum of the squared errors
ITERATION_COUNT = 25
MAX_TRAINING_VENUES = 300_000
MAX_SPARSE_WEIGHTS = 2**23  # features times classes. The most frequent features are kept
CHUNK_SIZE = 32_768  # venues

warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")


@dataclass(frozen=True)
class RidgeClassifier:
    """The field names are keys in stored models."""

    columns: np.ndarray  # the sparse features that have weights
    weights: np.ndarray  # float16 with shape (columns + dense features, classes)
    class_frequencies: np.ndarray

    @classmethod
    def fit(cls, features: FeatureMatrix, targets: np.ndarray, class_count: int) -> Self:
        """Return the classifier for `targets`, which holds one class index per row of `features`. It may be empty."""
        if len(targets) > MAX_TRAINING_VENUES:
            rows = np.arange(MAX_TRAINING_VENUES) * len(targets) // MAX_TRAINING_VENUES
            features, targets = features.take(rows), targets[rows]
        return cls.fit_probabilities(features, np.eye(class_count, dtype=np.float32)[targets], PENALTY, ITERATION_COUNT)

    @classmethod
    def fit_probabilities(
        cls, features: FeatureMatrix, probabilities: np.ndarray, penalty: float, iteration_count: int
    ) -> Self:
        """Return the classifier for soft targets with shape (rows of `features`, classes)."""
        x, (row_count, class_count) = features.sparse, probabilities.shape
        venue_counts = np.bincount(x.indices, minlength=x.shape[1])
        column_count = min(np.count_nonzero(venue_counts), MAX_SPARSE_WEIGHTS // class_count)
        columns = np.sort(np.argsort(-venue_counts, kind="stable")[:column_count]).astype(np.int32)
        x, dense = x[:, columns], torch.from_numpy(features.dense).float()
        class_frequencies = (probabilities.sum(axis=0, dtype=np.float64) / max(row_count, 1)).astype(np.float32)
        matrix, transposed = to_sparse_tensor(x), to_sparse_tensor(x.T.tocsr())

        def multiply_transposed(values: torch.Tensor) -> torch.Tensor:
            return torch.cat([transposed @ values, dense.T @ values])

        def multiply_normal_matrix(weights: torch.Tensor) -> torch.Tensor:
            scores = matrix @ weights[:column_count] + dense @ weights[column_count:]
            return multiply_transposed(scores).add_(weights, alpha=penalty)

        residuals = torch.from_numpy(probabilities - class_frequencies)
        diagonal = torch.cat([torch.from_numpy(x.power(2).sum(axis=0)), dense.norm(dim=0).square()]) + penalty
        weights = _solve_conjugate_gradient(
            multiply_normal_matrix, multiply_transposed(residuals), diagonal[:, None], iteration_count
        )
        return cls(columns, weights.half().numpy(), class_frequencies)

    def predict_scores(self, features: FeatureMatrix) -> np.ndarray:
        """Return shape (venues, classes): a linear estimate of each class's probability minus its frequency."""
        sparse_weights, dense_weights = torch.tensor(self.weights).float().tensor_split([len(self.columns)])
        dense_scores = [chunk.float() @ dense_weights for chunk in torch.from_numpy(features.dense).split(CHUNK_SIZE)]
        return features.sparse[:, self.columns] @ sparse_weights.numpy() + torch.cat(dense_scores).numpy()


def to_sparse_tensor(matrix: sparse.csr_array) -> torch.Tensor:
    """torch multiplies a sparse matrix by a few columns two to three times as fast as SciPy."""
    offsets, columns = (torch.from_numpy(indices).int() for indices in (matrix.indptr, matrix.indices))
    return torch.sparse_csr_tensor(
        offsets, columns, torch.from_numpy(matrix.data), matrix.shape, check_invariants=False
    )


def _solve_conjugate_gradient(
    multiply: Callable[[torch.Tensor], torch.Tensor],
    right_hand_sides: torch.Tensor,
    preconditioner: torch.Tensor,
    iteration_count: int,
) -> torch.Tensor:
    """Solve for all columns at once. SciPy and scikit-learn would pass over the features once per class."""
    solution, residual = torch.zeros_like(right_hand_sides), right_hand_sides
    direction = residual / preconditioner
    residual_norm = (residual * direction).sum(dim=0)
    for _ in range(iteration_count):
        product = multiply(direction)
        step_size = residual_norm / ((direction * product).sum(dim=0) + 1e-20)
        solution.addcmul_(direction, step_size)
        residual.addcmul_(product, step_size, value=-1)
        preconditioned, previous_norm = residual / preconditioner, residual_norm
        residual_norm = (residual * preconditioned).sum(dim=0)
        direction = preconditioned.addcmul_(direction, residual_norm / (previous_norm + 1e-20))
    return solution
