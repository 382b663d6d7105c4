"""The names and the behaviour of a venue as one linear model, which becomes an ensemble member once it is fitted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy import sparse
from torch.nn.functional import cross_entropy

from havana.config.settings import Config
from havana.models.names.fusion import GatedFusion
from havana.models.names.head import NameHead
from havana.models.names.ridge import RidgeClassifier, to_sparse_tensor
from havana.models.plus.features import count_features
from havana.models.transfer import TransferNetwork, expand_features
from havana.text.features import FeatureMatrix
from havana.training.batch_loader import BatchLoader
from havana.training.predictor import EnsembleMember

NAMED_BEHAVIOUR_WEIGHT = 0.6  # the name and the behaviour are not independent evidence
WEIGHT_DEVIATION = 2.5  # of the Gaussian prior around the label-free weights
SCALE_DEVIATION = 0.15  # of the one around 1 for their common factor
MAX_ITERATIONS, HISTORY_SIZE = 30, 5


@dataclass(frozen=True)
class LinearModel:
    """Its input is the result of `compute_linear_features`."""

    columns: np.ndarray  # the sparse features that have weights
    weights: np.ndarray  # (columns + dense features, classes)

    def compute_logits(self, features: FeatureMatrix) -> np.ndarray:
        sparse_weights, dense_weights = np.vsplit(self.weights, [len(self.columns)])
        return features.sparse[:, self.columns] @ sparse_weights + features.dense @ dense_weights

    def fine_tune(self, features: FeatureMatrix, targets: np.ndarray) -> Self:
        """Return the multinomial logistic regression for the class indices `targets`, with this model as its prior."""
        if not len(targets):
            return self
        matrix = features.sparse[:, self.columns]
        active_columns = np.unique(matrix.indices)  # the other weights have no gradient
        matrix = matrix[:, active_columns]
        forward, transposed = to_sparse_tensor(matrix), to_sparse_tensor(matrix.T.tocsr())
        dense, prior_logits = torch.from_numpy(features.dense), torch.from_numpy(self.compute_logits(features))
        rows = np.append(active_columns, len(self.columns) + np.arange(dense.shape[1]))
        offsets, scale = torch.zeros(len(rows), self.weights.shape[1]), torch.zeros(())  # in standard deviations
        optimizer = torch.optim.LBFGS(
            [offsets, scale], max_iter=MAX_ITERATIONS, history_size=HISTORY_SIZE, line_search_fn="strong_wolfe"
        )

        def compute_loss() -> torch.Tensor:
            """The chain rule is written out, because autograd would transpose the sparse matrix in every call."""
            shifts = forward @ offsets[: len(active_columns)] + dense @ offsets[len(active_columns) :]
            logits = ((1 + SCALE_DEVIATION * scale) * prior_logits + WEIGHT_DEVIATION * shifts).requires_grad_()
            loss = cross_entropy(logits, torch.from_numpy(targets).long(), reduction="sum")
            (gradient,) = torch.autograd.grad(loss, logits)
            offsets.grad = offsets + WEIGHT_DEVIATION * torch.cat([transposed @ gradient, dense.T @ gradient])
            scale.grad = scale + SCALE_DEVIATION * (gradient * prior_logits).sum()
            return loss.detach() + (offsets.square().sum() + scale.square()) / 2

        optimizer.step(compute_loss)
        weights = (1 + SCALE_DEVIATION * scale.item()) * self.weights
        weights[rows] += WEIGHT_DEVIATION * offsets.numpy()
        return type(self)(self.columns, weights)

    def create_member(self, loader: BatchLoader, config: Config, seen: np.ndarray) -> EnsembleMember:
        """Return the member with the same logits. `seen` holds the keys of the labels that it was fitted to."""
        class_count = self.weights.shape[1]
        network = TransferNetwork.from_statistics(config.training, config.views, class_count, loader.statistics)
        behaviour_width = expand_features(loader.features[:0], network.feature_count).shape[1]
        name_weights, behaviour_weights = np.vsplit(self.weights, [-behaviour_width])
        network.fitted_arrays = {"weights": behaviour_weights.copy()}
        if not loader.names:
            return EnsembleMember(network, np.sort(seen))
        classifier = RidgeClassifier(self.columns, name_weights.astype(np.float16), np.zeros(class_count, np.float32))
        fusion = GatedFusion.create_fixed(class_count, NAMED_BEHAVIOUR_WEIGHT)
        return EnsembleMember(network, np.sort(seen), NameHead(classifier, fusion))


def compute_linear_features(loader: BatchLoader, venues: np.ndarray) -> FeatureMatrix:
    """Return the name features of the indices `venues`, followed by the inputs of `TransferNetwork`."""
    behaviour = expand_features(loader.features[venues], count_features(loader.statistics))
    if not loader.names:
        return FeatureMatrix(sparse.csr_array((len(venues), 0), dtype=np.float32), behaviour)
    behaviour[loader.names.has_name[venues]] *= NAMED_BEHAVIOUR_WEIGHT
    names = loader.names.compute_features(venues)
    return FeatureMatrix(names.sparse, np.hstack([names.dense, behaviour]))
