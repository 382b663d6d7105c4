from typing import NamedTuple

import torch
from torch import Tensor, nn

POOLED_CHANNELS = 4


class NeighbourLabels(NamedTuple):
    """The neighbours' labels in one view, for a batch of venues. Its channels are the kernels, then the heads."""

    kernels: Tensor  # (venues, kernels, neighbours): edge weights that the members share, 0 for padding
    attention: Tensor  # (venues, members, heads, neighbours): their own edge weights
    residuals: Tensor  # (venues, neighbours, members, classes + 1): see `compute_label_residuals`
    priors: Tensor  # (venues, neighbours, members, classes): label-free probabilities
    label_mask: Tensor | None = None  # (venues, 1, neighbours): False for a label that is dropped


def compute_label_residuals(labels: Tensor, priors: Tensor) -> Tensor:
    """Return [y - g || 1] for a labelled venue and zeros for another, with shape (venues, members, classes + 1).

    `labels` has shape (venues, members), and the prior probabilities g have shape (venues, members, classes).
    """
    one_hot = labels[:, :, None] == torch.arange(priors.shape[2], device=labels.device)
    is_labelled = one_hot.any(dim=2, keepdim=True)
    return torch.cat([one_hot.float() - priors * is_labelled, is_labelled], dim=2)


class LabelEvidence(nn.Module):
    """Adds evidence from the neighbours' labels to a venue's label-free logits z.

    Each channel k of edge weights w gives two terms, after Correct and Smooth (Huang et al. 2021). With the neighbours'
    prior probabilities g, the one-hot labels y of those that have one, and the class frequencies f:

        correct = sum_labelled w_j (y_j - g_j) / (sum_labelled w_j + alpha)
        smooth  = sum_j w_j ((y_j if labelled, else g_j) - f) / (sum_j w_j + beta)

    `correct` is the local residual of the priors. `smooth` also uses the unlabelled neighbours, which may be nearly
    all. With E either term in standard deviations of the class, softly clipped:

        out_c = z_c (1 + t . coverage) + sum_k (u_k + v_kc) E_kc + sum_pd M_pdc (P E)_pd

    All classes share the weights u, so a rare class benefits from the common ones. M mixes evidence across classes:
    nearby hotels, for example, indicate an airport.

    Shapes:
        logits: (members, classes, venues). With the venues last, every broadcast is vectorised
        views: their channel counts add up to `channels`
        attention: (members, channels, venues), a factor on each channel
        class_frequencies: (members, classes)
        output: (members, classes, venues)
    """

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        # log(alpha) / 3, then log(beta) / 3
        self.smoothing = nn.Parameter(torch.cat([torch.full((channels, 1), 0.4), torch.zeros(channels, 1)]))
        self.trust = nn.Parameter(torch.zeros(channels, 1))  # t
        self.shared = nn.Parameter(torch.full((2 * channels, 1), 0.15))  # u
        self.per_class = nn.Parameter(torch.zeros(2 * channels, class_count))  # v
        self.pool = nn.Linear(2 * channels, POOLED_CHANNELS, bias=False)  # P
        self.across = nn.Parameter(torch.zeros(POOLED_CHANNELS * class_count, class_count))  # M

    def forward(
        self, logits: Tensor, views: list[NeighbourLabels], attention: Tensor, class_frequencies: Tensor
    ) -> Tensor:
        evidence, logit_scale = self._compute_evidence(views, attention, class_frequencies)
        return logits * logit_scale + self._weigh_evidence(evidence, slice(None))

    def decompose_by_view(
        self, views: list[NeighbourLabels], attention: Tensor, class_frequencies: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each view's term with shape (views, members, classes, venues), and the factor on the logits."""
        evidence, logit_scale = self._compute_evidence(views, attention, class_frequencies)
        channels = torch.arange(evidence.shape[1], device=evidence.device).view(2, -1)
        groups = channels.split([view.kernels.shape[1] + view.attention.shape[2] for view in views], dim=1)
        return torch.stack([self._weigh_evidence(evidence, group.flatten()) for group in groups]), logit_scale

    def _compute_evidence(
        self, views: list[NeighbourLabels], attention: Tensor, class_frequencies: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return E with shape (members, 2 * channels, classes, venues), and the factor on z (members, 1, venues)."""
        sums_by_view = zip(*map(_aggregate_neighbours, views), strict=True)
        label_sums, prior_sums = (torch.cat(sums, dim=1) for sums in sums_by_view)
        residuals, labelled_weight = label_sums.split([prior_sums.shape[2], 1], dim=2)
        total_weight, frequencies = prior_sums.sum(dim=2, keepdim=True), class_frequencies[:, None, :, None]
        alpha, beta = (3 * self.smoothing[..., None]).exp().chunk(2, dim=-3)
        correct = residuals * (attention[:, :, None] / (labelled_weight + alpha))
        smooth = (residuals + prior_sums - total_weight * frequencies) * (attention[:, :, None] / (total_weight + beta))
        evidence = torch.cat([correct, smooth], dim=1) * (2 * frequencies.rsqrt())
        # Without the soft clip at 3, one neighbour of a rare class would dominate the logits.
        evidence = evidence * torch.addcmul(evidence.new_ones(()), evidence, evidence, value=1 / 9).rsqrt()

        coverage = (labelled_weight / (labelled_weight + alpha))[:, :, 0]
        return evidence, 1 + self.trust.mT @ coverage

    def _weigh_evidence(self, evidence: Tensor, channels: Tensor | slice) -> Tensor:
        """Return the two sums over these `channels` of E, with shape (members, classes, venues)."""
        evidence = evidence[:, channels]
        same_class_term = (evidence * (self.shared + self.per_class)[..., channels, :, None]).sum(dim=1)
        pooled = (self.pool.weight[..., channels] @ evidence.flatten(2)).unflatten(2, evidence.shape[2:])
        return same_class_term + self.across.mT @ pooled.transpose(1, 2).flatten(1, 2)


def _aggregate_neighbours(view: NeighbourLabels) -> tuple[Tensor, Tensor]:
    """Return the weighted sums of `residuals` and of `priors`, each with shape (members, channels, width, venues)."""
    weights = torch.cat([view.kernels, view.attention.flatten(1, 2)], dim=1)

    def sum_values(edge_weights: Tensor, values: Tensor) -> Tensor:
        # One wide product is faster than a narrow one per member, although it also pairs different members.
        sums = (edge_weights @ values.flatten(2)).unflatten(2, values.shape[2:])
        kernel_sums, head_sums = sums.split([view.kernels.shape[1], weights.shape[1] - view.kernels.shape[1]], dim=1)
        own_head_sums = head_sums.unflatten(1, view.attention.shape[1:3]).diagonal(dim1=1, dim2=3)
        return torch.cat([kernel_sums.permute(2, 1, 3, 0), own_head_sums.permute(3, 1, 2, 0)], dim=1)

    label_weights = weights if view.label_mask is None else weights * view.label_mask
    return sum_values(label_weights, view.residuals), sum_values(weights, view.priors)
