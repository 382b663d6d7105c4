from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

SCORE_SCALE = 4  # gives ridge scores about the scale of logits
MIN_LOG_PROBABILITY = -11.5
# The weights without training data. Rows are the gates, and columns are the terms s, tanh(1.5 s) and b.
DEFAULT_WEIGHTS = ((1.4, 0, 0.6), (0, 0, 0.05), (-0.1, 0, -0.35), (0, 0, 0))
GATE_PENALTY, CLASS_PENALTY, BIAS_PENALTY = 3, 10, 1  # against the sum of the losses
MAX_ITERATIONS = 30


class FusionInputs(NamedTuple):
    """The evidence about named venues."""

    name_scores: Tensor  # (venues, classes), from the ridge classifier
    log_probabilities: Tensor  # (venues, classes), from the network
    checkin_counts: Tensor  # (venues,)

    def take(self, mask: np.ndarray) -> "FusionInputs":
        return FusionInputs(self.name_scores[mask], self.log_probabilities[mask], self.checkin_counts[mask])


class GatedFusion(nn.Module):
    """A product of two experts, whose exponents depend on the venue.

    With the scaled name scores s and the network's centred log-probabilities b:

        gates = [1, log check-in count, max_c s_c, has no check-in]
        out_c = sum_t (gates . A_t + v_tc) T_tc + bias_c,   for the terms T = [s, tanh(1.5 s), b]

    A decisive name therefore lowers the weight of the behaviour, and many check-ins raise it. The parameters are
    offsets from DEFAULT_WEIGHTS under an L2 penalty, so few labels give a plain product.

    Shapes:
        output: (venues, classes)
    """

    gate_weights: Tensor

    def __init__(self, class_count: int) -> None:
        super().__init__()
        self.register_buffer("gate_weights", torch.tensor(DEFAULT_WEIGHTS))
        self.gate_offsets = nn.Parameter(torch.zeros_like(self.gate_weights))  # A - DEFAULT_WEIGHTS
        self.class_offsets = nn.Parameter(torch.zeros(3, class_count))  # v
        self.bias = nn.Parameter(torch.zeros(class_count))

    @classmethod
    def create_fixed(cls, class_count: int, network_weight: float) -> Self:
        """Return the fusion that adds name scores, which are logits already, to `network_weight` times b."""
        fusion = cls(class_count).requires_grad_(False)
        fusion.gate_weights.zero_()[0] = torch.tensor([1 / SCORE_SCALE, 0, network_weight])
        return fusion

    def forward(self, inputs: FusionInputs) -> Tensor:
        name_logits, network_weights = self.decompose_logits(inputs.name_scores, inputs.checkin_counts)
        behaviour = inputs.log_probabilities.clamp(min=MIN_LOG_PROBABILITY)
        return name_logits + network_weights * (behaviour - behaviour.mean(dim=1, keepdim=True)) + self.bias

    def decompose_logits(self, name_scores: Tensor, checkin_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Return the name's term of the output, and the factor on b. Both have shape (venues, classes)."""
        scores = SCORE_SCALE * name_scores
        log_counts, max_scores = checkin_counts.clamp(1, 50).log() - 1, scores.amax(dim=1).clamp(max=5) / 2 - 1
        gates = torch.stack([torch.ones_like(log_counts), log_counts, max_scores, checkin_counts == 0], dim=1)
        weights = (gates @ (self.gate_weights + self.gate_offsets)).T
        linear, saturating, network = (term[:, None] + v for term, v in zip(weights, self.class_offsets, strict=True))
        return linear * scores + saturating * (1.5 * scores).tanh(), network

    def fit(self, inputs: FusionInputs, targets: Tensor) -> None:
        """Minimise the penalised cross-entropy. `inputs` must come from models that did not see `targets`."""
        optimizer = torch.optim.LBFGS(self.parameters(), max_iter=MAX_ITERATIONS, line_search_fn="strong_wolfe")

        def compute_loss() -> Tensor:
            optimizer.zero_grad()
            loss = cross_entropy(self(inputs), targets, reduction="sum") + BIAS_PENALTY * self.bias.square().sum()
            loss += GATE_PENALTY * self.gate_offsets.square().sum() + CLASS_PENALTY * self.class_offsets.square().sum()
            (loss := loss / (len(targets) + 1)).backward()
            return loss.detach()

        optimizer.step(compute_loss)
