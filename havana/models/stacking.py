"""Combines the networks of several ensemble members into one batched network."""

from collections.abc import Sequence
from copy import deepcopy
from math import ceil
from typing import TypeVar

import torch

from havana.models.base import VenueNetwork

T = TypeVar("T")

# On a CPU, a smaller stack fits the caches, and two of them run in concurrent threads.
MAX_STACKED_MEMBERS = {"cpu": 5, "cuda": 16}
MAX_STACKED_CLASSES = 128  # members times classes, which is the width of the arrays per venue


def split_into_stacks(
    members: Sequence[T], network_type: type[VenueNetwork], class_count: int, device: torch.device
) -> list[list[T]]:
    """Return consecutive groups of `members`, of about equal size, that `stack_networks` can combine."""
    max_size = (
        min(MAX_STACKED_MEMBERS[device.type], MAX_STACKED_CLASSES // class_count) if network_type.is_stackable else 1
    )
    size = ceil(len(members) / ceil(len(members) / max(max_size, 1)))
    return [list(members[start : start + size]) for start in range(0, len(members), size)]


def stack_networks(networks: Sequence[VenueNetwork]) -> VenueNetwork:
    """Return a network whose tensors hold those of `networks` along a new first dimension, or the only network."""
    if len(networks) == 1:
        return networks[0]
    stack, states = deepcopy(networks[0]), [network.state_dict() for network in networks]
    for name, tensor in stack.state_dict(keep_vars=True).items():
        tensor.data = torch.stack([state[name] for state in states])
    return stack


def unstack_weights(stack: VenueNetwork, networks: Sequence[VenueNetwork]) -> None:
    """Copy the weights of `stack` back into the `networks` that it was made from."""
    if len(networks) > 1:
        for index, network in enumerate(networks):
            network.load_state_dict({name: tensor[index] for name, tensor in stack.state_dict().items()})
