from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from havana.models.layers.stacked_linear import StackedLinear
from havana.models.layers.stacked_noise import StackedNoise

KERNEL_COUNT = 3
EDGE_HIDDEN_CHANNELS = 16


class NeighbourFeatures(NamedTuple):
    """The neighbour lists of one view, for a batch of venues."""

    kernels: Tensor  # (venues, KERNEL_COUNT, neighbours): fixed edge weights, 0 for padding
    attributes: Tensor  # (edge_channels, venues, neighbours)
    profiles: Tensor  # (venues, neighbours, profile_channels)


class NeighbourBlock(nn.Module):
    """HAVANA's hybrid block for one venue and its truncated list of neighbours j. It uses no label.

    Each channel assigns a weight to every edge. The spectral channels are fixed kernels, normalised by degree and
    combined with a skip connection as in ARMA (Bianchi et al. 2021). The others are learned attention as in GAT
    (Velickovic et al. 2018), but without the softmax, so that the total weight grows with the neighbour count:

        w_j       = kernel(edge_j)  or  softplus(MLP(edge_j) + x_j . diag(a) x)
        embedding = relu(W [log(1 + sum_j w_j) || x || sum_j w_j x_j / (1 + sum_j w_j)])

    Shapes:
        profile: (members, venues, profile_channels)
        output: embeddings (members, venues, out_channels), and the attention (venues, members, heads, neighbours)
    """

    def __init__(
        self, edge_channels: int, profile_channels: int, heads: int, out_channels: int, noise_std: float
    ) -> None:
        super().__init__()
        self.edge = nn.Sequential(
            nn.Linear(edge_channels, EDGE_HIDDEN_CHANNELS), nn.ReLU(), nn.Linear(EDGE_HIDDEN_CHANNELS, heads)
        )
        self.likeness = nn.Parameter(torch.full((profile_channels, heads), 0.03))  # a
        self.noise = StackedNoise(noise_std)
        self.state = StackedLinear(KERNEL_COUNT + heads + 2 * profile_channels, out_channels)  # W

    def forward(self, profile: Tensor, neighbours: NeighbourFeatures) -> tuple[Tensor, Tensor]:
        kernels, attributes, neighbour_profiles = neighbours
        member_count = len(profile)
        queries = profile.transpose(0, 1)[:, :, None] * self.likeness.mT
        scores = queries.flatten(1, 2) @ neighbour_profiles.mT + self._score_edges(attributes, member_count)
        attention = (softplus(scores - 1) * (kernels.sum(dim=1, keepdim=True) > 0)).unflatten(1, (member_count, -1))

        degrees = kernels.sum(dim=2)
        mean_profile = (kernels[:, 1:2] @ neighbour_profiles)[:, 0] / (degrees[:, 1:2] + 1)  # the medium range
        columns = [degrees.log1p(), attention.sum(dim=3).log1p().transpose(0, 1), profile, mean_profile]
        hidden = torch.cat([column.expand(member_count, -1, -1) for column in columns], dim=2)
        return self.state(self.noise(hidden)).relu(), attention

    def _score_edges(self, attributes: Tensor, member_count: int) -> Tensor:
        """Return MLP(edge) with shape (venues, members * heads, neighbours). The members share the first product."""
        first, _, second = cast(list[nn.Linear], self.edge)
        # A row of ones applies the bias without another pass over `hidden`, the largest tensor of a step.
        first_weights = torch.cat([first.weight, first.bias[..., None]], dim=-1).flatten(0, -2)
        ones = attributes.new_ones(1, attributes.shape[1:].numel())  # `pad` rejects empty lists in torch 2.7
        hidden = (first_weights @ torch.cat([attributes.flatten(1), ones])).relu_()
        weights = second.weight.view(member_count, -1, EDGE_HIDDEN_CHANNELS)
        scores = (weights @ hidden.unflatten(0, (member_count, -1))).flatten(0, 1) + second.bias.view(-1, 1)
        return scores.unflatten(1, attributes.shape[1:]).transpose(0, 1)
