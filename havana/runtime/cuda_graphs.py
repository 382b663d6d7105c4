"""Replays a training step from CUDA graphs. Launching its small kernels one by one takes longer than running them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


@contextmanager
def capture_cuda_graphs(network: nn.Module, sample_arguments: tuple[Any, ...]) -> Iterator[None]:
    """Inside the block, `network` in training mode replays its forward and backward passes.

    The arguments of each call must have the shapes of `sample_arguments`. No other thread may use the GPU on entry.
    """
    torch.cuda.make_graphed_callables(network.train(), sample_arguments)
    try:
        yield
    finally:
        del network.forward  # restores the method of the class, and frees the graphs
