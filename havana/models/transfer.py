"""The network that havana-plus uses with few labels: one linear layer on a base model's logits and the features."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from havana.config.settings import ViewsConfig
from havana.models.base import Inputs, Statistics, VenueArrays, VenueNetwork
from havana.models.layers.noisy_features import MEAN_ABSOLUTE_VALUE
from havana.models.plus.features import FEATURE_OFFSET, build_venue_features, count_features

# All weights have the same prior variance, so these scales set how far a few labels can move each term.
FEATURE_SCALE, BASE_LOGIT_SCALE, INTERCEPT_SCALE = 0.02, 0.03, 0.12


class TransferNetwork(VenueNetwork):
    """out = [x || |x| - E|x| || 1 || z] W, for the standardised features x and the base model's logits z.

    The loader appends z to the venue features, and `havana.training.transfer` fits W.
    """

    table = "venue_rows"
    columns = ("venues",)
    has_name_head, gathers_on_device = True, False
    contribution_sources = ("base_model", "own")
    build_venue_features = staticmethod(build_venue_features)

    def __init__(self, config: Any, views: ViewsConfig, class_count: int, feature_count: int) -> None:
        super().__init__(config, views, class_count)
        self.feature_count = feature_count

    @classmethod
    def from_statistics(cls, config: Any, views: ViewsConfig, class_count: int, statistics: Statistics) -> Self:
        return cls(config, views, class_count, count_features(statistics))

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        features = arrays.features[rows["venues"][:, 0]].numpy()
        return {
            "features": torch.from_numpy(expand_features(features, self.feature_count)),
            "weights": torch.tensor(self.fitted_arrays["weights"]),
        }

    def compute_logits(self, inputs: Inputs) -> Tensor:
        return (inputs["features"] @ inputs["weights"])[:, None]

    def compute_contributions(self, inputs: Inputs) -> Tensor:
        """Return the terms without the intercept."""
        blocks = slice(2 * self.feature_count + 1, None), slice(2 * self.feature_count)
        terms = [inputs["features"][:, block] @ inputs["weights"][block] for block in blocks]
        return torch.stack(terms, dim=1)[None]


def expand_features(features: np.ndarray, feature_count: int) -> np.ndarray:
    """Return the scaled inputs of the linear layer, for rows of the loader's venue features."""
    x, base_logits = np.hsplit(features[:, FEATURE_OFFSET:], [feature_count])
    return np.hstack(
        [
            FEATURE_SCALE * x,
            FEATURE_SCALE * (np.abs(x) - MEAN_ABSOLUTE_VALUE),
            np.full((len(x), 1), INTERCEPT_SCALE, np.float32),
            BASE_LOGIT_SCALE * base_logits,
        ]
    )
