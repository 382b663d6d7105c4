"""Encodes the stored edge values of each view as fixed kernels, and as attributes of about unit scale."""

from collections.abc import Callable

import torch
from torch import Tensor

# The names in `havana.schema.EDGE_VALUES`, each with shape (venues, neighbours), and the user counts of both ends:
# `venue_users` with shape (venues, 1) and `neighbour_users`.
Edges = dict[str, Tensor]
KernelsAndAttributes = tuple[list[Tensor], list[Tensor]]

MAX_DECAY_EXPONENT = 25
AREA_KERNEL_SCALES_M = (600, 3000)
AREA_KERNEL_COUNT = len(AREA_KERNEL_SCALES_M)
EDGE_CHANNELS = {"nearby": 5, "previous": 7, "next": 7, "covisited": 13}  # the number of attributes


def compute_area_kernels(distances_m: Tensor, neighbour_mask: Tensor) -> Tensor:
    """Return weights with shape (venues, AREA_KERNEL_COUNT, neighbours), from inputs of shape (venues, neighbours)."""
    return torch.stack([_compute_decay(distances_m, scale) * neighbour_mask for scale in AREA_KERNEL_SCALES_M], dim=1)


def encode_edges(view: str, edges: Edges, neighbour_mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return the kernels with shape (venues, channels, neighbours), and the attributes (channels, venues, neighbours).

    `neighbour_mask` has shape (venues, neighbours), and is False for padding.
    """
    kernels, attributes = _ENCODERS[view](edges)
    distances_m = edges["metres"]
    ranks = torch.arange(distances_m.shape[1], device=distances_m.device)
    attributes += [
        (distances_m / 10).log1p() / 2 - 2,
        3 * _compute_decay(distances_m, 30),
        (ranks.log1p() - 2).expand_as(distances_m),
    ]
    return torch.stack(kernels, dim=1) * neighbour_mask[:, None], torch.stack(attributes)


def _compute_decay(distances_m: Tensor, scale_m: float) -> Tensor:
    """Return exp(-distance / scale), with a bound that avoids subnormal numbers. They are slow on a CPU."""
    return torch.exp((distances_m / -scale_m).clamp(min=-MAX_DECAY_EXPONENT))


def _encode_nearby(edges: Edges) -> KernelsAndAttributes:
    distances_m = edges["metres"]
    kernels = [_compute_decay(distances_m, scale_m) for scale_m in (25, 100, 500)]
    return kernels, [3 * _compute_decay(distances_m, 8), 3 * _compute_decay(distances_m, 150) - 1]


def _encode_transitions(edges: Edges) -> KernelsAndAttributes:
    short, medium, long = edges["quick"], edges["soon"], edges["slow"]  # transition counts by time gap
    total = (short + medium + long).clamp(min=1)
    attributes = [edges["log_gap"] / 2 - 2, total.log(), 2 * short / total - 1, 2 * long / total - 1]
    return [short.sqrt(), medium.sqrt(), long.sqrt()], attributes


def _encode_covisits(edges: Edges) -> KernelsAndAttributes:
    log_shared_users, log_venue_users, log_neighbour_users = (
        edges[name].clamp(min=1).log() for name in ("users", "venue_users", "neighbour_users")
    )
    weight, time_similarity_weight = edges["plain"], edges["alike"]
    kernels = [3 * weight, 3 * time_similarity_weight, 3 * time_similarity_weight * torch.exp(-log_neighbour_users / 2)]
    attributes = [
        weight.clamp(min=1e-4).log() + 3,
        time_similarity_weight.clamp(min=1e-8).log() / 2 + 2,
        2 * log_shared_users,
        log_shared_users - log_venue_users + 1.5,
        log_shared_users - log_neighbour_users + 1.5,
        edges["count"] - 1,
        edges["hours_apart"] - 1,
        3 * edges["week_apart"] - 1,
        edges["count_apart"] - 1,
        edges["time_apart"] / 2 - 2.5,
    ]
    return kernels, attributes


_ENCODERS: dict[str, Callable[[Edges], KernelsAndAttributes]] = {
    "nearby": _encode_nearby,
    "previous": _encode_transitions,
    "next": _encode_transitions,
    "covisited": _encode_covisits,
}
