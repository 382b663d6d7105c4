"""The training loop of one network, which is one ensemble member or a stack of them."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from logging import INFO
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import nll_loss
from tqdm import tqdm

from havana.config.models import TrainingConfig
from havana.data.labels import NO_LABEL
from havana.data.rows import Rows, pad_rows
from havana.data.sharding import ShardedDataset, TrainingDataset
from havana.errors import UserError, log
from havana.models.base import Inputs, VenueArrays, VenueNetwork
from havana.runtime.cuda_graphs import capture_cuda_graphs
from havana.runtime.devices import copy_to_device
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import prefetch
from havana.training.batch_loader import BatchLoader, create_data_loader
from havana.training.checkpoints import MemberCheckpoint
from havana.training.optimizer import create_lr_scheduler, create_optimizer
from havana.training.train_state import TrainState

# Validation runs once per epoch, within these bounds in steps.
MIN_VALIDATION_INTERVAL, MAX_VALIDATION_INTERVAL = 20, 500
LOG_INTERVAL_S = 10  # without a terminal


class TrainingTask(NamedTuple):
    shard: ShardedDataset  # this rank's training rows
    targets: np.ndarray  # `Labels.mask_targets` per member: (venues + 1, members). Neighbours see these labels too
    validation_targets: np.ndarray  # (venues + 1,): the labels for early stopping of a single member, if any
    total_steps: int
    seed: tuple[int, ...]  # of the order of the rows
    name: str  # in the log


def train_network(
    network: VenueNetwork,
    loader: BatchLoader,
    task: TrainingTask,
    config: TrainingConfig,
    checkpoint: MemberCheckpoint | None = None,
) -> int:
    """Train `network`, on the device of `loader.context`, in place. Returns the step of its final weights."""
    context, shard, total_steps = loader.context, task.shard, task.total_steps
    validation_interval = int(np.clip(shard.steps_per_epoch, MIN_VALIDATION_INTERVAL, MAX_VALIDATION_INTERVAL))
    optimizer = create_optimizer(network, config, int((task.targets != NO_LABEL).sum()) // network.member_count)
    state = TrainState(network, optimizer, config.patience)
    arrays = loader.prepare_arrays(network, task.targets)
    validation_mask = task.validation_targets[:-1] != NO_LABEL
    validation_loader = loader.preload_rows(validation_mask) if validation_mask.any() else None

    def collate_batch(rows: Rows) -> tuple[Inputs, Tensor]:
        rows = pad_rows(rows, shard.max_batch_size)  # a CUDA graph has fixed shapes
        targets = torch.from_numpy(np.moveaxis(task.targets[rows["venues"]], -1, 0).astype(np.int64, order="C"))
        return loader.gather_inputs(network, rows, arrays), copy_to_device(targets, context.device)

    with ExitStack() as exit_stack:
        if context.device.type == "cuda" and network.has_static_shapes and config.cuda_graphs:
            exit_stack.enter_context(torch.cuda.device(context.device))  # a capture uses the current device
            exit_stack.enter_context(capture_cuda_graphs(network, collate_batch(next(iter(shard)))))
        ddp_network = context.wrap_ddp(network.train())
        if checkpoint and (state_dict := checkpoint.read_state_dict()):
            # DDP rebuilds its gradient buckets after the first backward pass, which changes the rounding of their sums.
            compute_gradients(ddp_network, *collate_batch(next(iter(shard))), context)
            state.load_state_dict(state_dict, context)
            log.info("%s: resumed at step %d", task.name, state.step)
        scheduler = create_lr_scheduler(optimizer, config, state.step, total_steps)

        dataset = TrainingDataset(shard, task.seed, state.step, state.step if state.should_stop_early else total_steps)
        batches: Iterator[tuple[Inputs, Tensor]] = iter(create_data_loader(dataset, collate_batch))
        if context.device.type != "cpu" and loader.is_streaming:
            batches = prefetch(batches)
        disable = None if log.isEnabledFor(INFO) else True  # with None, tqdm shows the bar only on a terminal
        bar = tqdm(batches, task.name, total_steps, leave=False, unit="step", initial=state.step, disable=disable)
        last_log_time = time.monotonic()
        for inputs, targets in exit_stack.enter_context(bar):
            optimizer.zero_grad()
            loss = compute_gradients(ddp_network, inputs, targets, context)
            optimizer.step()
            scheduler.step()
            state.step += 1

            if state.step % validation_interval == 0 or state.step == total_steps:
                status = f"loss {_reduce_loss(loss, config, context):.3f}"
                if validation_loader:
                    validation_loss = _compute_validation_loss(network, validation_loader, arrays, task)
                    state.record_validation_loss(validation_loss)
                    status += f", validation {validation_loss:.3f}"
                    network.train()
                bar.set_postfix_str(status)
            if bar.disable and time.monotonic() - last_log_time >= LOG_INTERVAL_S:
                log.info("%s: step %d of %d", task.name, state.step, total_steps)
                last_log_time = time.monotonic()
            if checkpoint:
                checkpoint.save_if_due(state, is_last_step=state.step == total_steps or state.should_stop_early)
            if state.should_stop_early:
                break
    return state.load_best_weights()


def compute_gradients(ddp_network: nn.Module, inputs: Inputs, targets: Tensor, context: DistributedContext) -> Tensor:
    """Backpropagate each member's mean loss over its labels on all ranks, whose label counts may differ.

    `targets` has shape (members, rows, venues per row). Returns this rank's scaled loss, whose mean over the ranks is
    the members' mean loss.
    """
    label_counts = context.all_reduce_sum((targets != NO_LABEL).sum(dim=(1, 2))).clamp(min=1)
    losses = ddp_network(inputs, targets) * (context.world_size / label_counts)  # DDP divides by the world size
    losses.sum().backward()
    return losses.detach().mean()


def _reduce_loss(loss: Tensor, config: TrainingConfig, context: DistributedContext) -> float:
    mean_loss = context.all_reduce_sum(loss).item() / context.world_size
    if not math.isfinite(mean_loss):
        raise UserError(
            f"training diverged: the loss is {mean_loss} with learning_rate {config.learning_rate}. "
            "Lower learning_rate in --config."
        )
    return mean_loss


def _compute_validation_loss(
    network: VenueNetwork, loader: BatchLoader, arrays: VenueArrays, task: TrainingTask
) -> float:
    targets = task.validation_targets[:-1]
    (log_probabilities,) = loader.predict_log_probabilities(network, targets != NO_LABEL, arrays)
    return nll_loss(log_probabilities, torch.from_numpy(targets[targets != NO_LABEL]).long()).item()
