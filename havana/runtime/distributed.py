"""The process group that torchrun starts. Without torchrun, the process is the only rank."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from havana.errors import log
from havana.runtime.devices import CPU, select_device
from havana.runtime.rendezvous import RankZeroMonitor, negotiate_attempt_id, negotiate_device

T = TypeVar("T")


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank and device. Every rank must make the collective calls in the same order."""

    rank: int = 0
    world_size: int = 1
    node_rank: int = 0
    local_rank: int = 0  # among the ranks of its node
    local_world_size: int = 1
    device: torch.device = CPU
    monitor: RankZeroMonitor | None = field(default=None, compare=False)

    def all_reduce_sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """Return the sum over all ranks. May overwrite `tensor`."""
        if self.world_size == 1:
            return tensor
        total = tensor.to(self.device)
        dist.all_reduce(total)
        return total.to(tensor.device)

    def broadcast_object(self, value: T) -> T:
        """Return the `value` of rank 0, however long that rank takes to compute it."""
        values = [value]
        if self.monitor:
            self.monitor.wait_for_rank_zero()
        if self.world_size > 1:
            dist.broadcast_object_list(values)
        return values[0]

    def all_gather_object(self, value: T) -> list[T]:
        """Return the `value` of every rank, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value)
        return values

    def barrier(self) -> None:
        if self.world_size > 1:
            dist.barrier()

    def take_local_shard(self, items: Sequence[T]) -> Sequence[T]:
        """Return this rank's part of `items`, which the ranks of its node divide among them."""
        return items[self.local_rank :: self.local_world_size]

    def get_gpu_memory_bytes(self) -> int:
        """Return the total memory of this rank's GPU, or 0 without one."""
        return torch.cuda.get_device_properties(self.device).total_memory if self.device.type == "cuda" else 0

    def wrap_ddp(self, network: nn.Module) -> nn.Module:
        """Return `network` in DistributedDataParallel, or unchanged with one rank."""
        if self.world_size == 1:
            return network
        ddp_network = DistributedDataParallel(network, gradient_as_bucket_view=True)
        # Training never changes a buffer. The constructor's name for this option differs between torch versions.
        ddp_network.broadcast_buffers = False
        return ddp_network


@contextmanager
def init_distributed(requested_device: str = "auto") -> Iterator[DistributedContext]:
    """Join torchrun's process group, if there is one, for the duration of the block. Only rank 0 logs progress.

    All ranks leave the block together, because torchrun gives the last node only 300 s after the first has ended.
    """
    if not dist.is_torchelastic_launched():
        yield DistributedContext(device=select_device(requested_device))
        return
    store, rank, world_size = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(negotiate_attempt_id(store, rank, world_size), store)
    device = negotiate_device(store, rank, world_size, requested_device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", store=store, rank=rank, world_size=world_size)
    if rank:
        log.setLevel(logging.ERROR)
    node_rank, local_rank, local_world_size = (
        int(os.environ[name]) for name in ("GROUP_RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    )
    monitor = RankZeroMonitor(store, rank)
    context = DistributedContext(rank, world_size, node_rank, local_rank, local_world_size, device, monitor)
    try:
        with monitor.send_heartbeats():
            yield context
            monitor.wait_for_rank_zero()
            context.barrier()
    except BaseException:
        if device.type != "cuda":  # NCCL would wait for the other ranks, which may be inside a collective call
            dist.destroy_process_group()
        raise
    dist.destroy_process_group()
