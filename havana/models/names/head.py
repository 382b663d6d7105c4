"""The name classifier and the fusion of one ensemble member."""

from dataclasses import asdict, dataclass, fields
from typing import Self

import numpy as np
import torch

from havana.models.names.fusion import FusionInputs, GatedFusion
from havana.models.names.ridge import RidgeClassifier
from havana.text.features import FeatureMatrix


@dataclass(frozen=True)
class NameHead:
    """Classifies a venue's name, and fuses the result with the network's prediction."""

    classifier: RidgeClassifier
    fusion: GatedFusion

    @torch.no_grad()
    def fuse_probabilities(
        self, probabilities: np.ndarray, features: FeatureMatrix, checkin_counts: np.ndarray
    ) -> np.ndarray:
        """Return the fused probabilities of named venues. They and `probabilities` have shape (venues, classes)."""
        inputs = create_fusion_inputs(self.classifier.predict_scores(features), probabilities, checkin_counts)
        return self.fusion(inputs).softmax(dim=1).numpy()

    @torch.no_grad()
    def decompose_logits(self, features: FeatureMatrix, checkin_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the logits that the names add, and the factors on the network's logits, as (venues, classes)."""
        scores = torch.from_numpy(self.classifier.predict_scores(features))
        name_logits, network_weights = self.fusion.decompose_logits(scores, torch.tensor(checkin_counts).float())
        return name_logits.numpy(), network_weights.numpy()

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the arrays that `from_arrays` reads."""
        return asdict(self.classifier) | {name: tensor.numpy() for name, tensor in self.fusion.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        classifier = RidgeClassifier(*(arrays[field.name] for field in fields(RidgeClassifier)))
        fusion = GatedFusion(len(classifier.class_frequencies))
        fusion.load_state_dict({name: torch.tensor(arrays[name]) for name in fusion.state_dict()})
        return cls(classifier, fusion)


def create_fusion_inputs(
    name_scores: np.ndarray, probabilities: np.ndarray, checkin_counts: np.ndarray
) -> FusionInputs:
    return FusionInputs(
        torch.from_numpy(name_scores), torch.from_numpy(probabilities).log(), torch.tensor(checkin_counts).float()
    )
