"""Trains the networks of ensemble members: one, or a stack that shares its batches."""

import time
from itertools import compress

import numpy as np
import torch

from havana.config.models import TrainingConfig
from havana.config.settings import Config
from havana.data.labels import Labels
from havana.data.sharding import ShardedDataset
from havana.errors import log
from havana.models import find_model
from havana.models.base import VenueNetwork
from havana.models.stacking import stack_networks, unstack_weights
from havana.runtime.random_state import seed_thread
from havana.training.batch_loader import BatchLoader
from havana.training.checkpoints import MemberCheckpoint
from havana.training.loop import TrainingTask, train_network
from havana.training.predictor import EnsembleMember
from havana.training.step_budget import choose_batch_size, count_steps

MAX_UNVISITED_RATIO = 0.25  # of the labels of visited venues
MAX_VALIDATION_ROWS = 20_000  # they are kept in memory


def train_members(
    loader: BatchLoader,
    labels: Labels,
    label_masks: dict[int, np.ndarray],
    config: Config,
    early_stopping: bool = True,
    checkpoint: MemberCheckpoint | None = None,
) -> list[EnsembleMember]:
    """Train one group of `split_into_stacks`. Early stopping requires a group of one.

    Args:
        loader: The training rows and the venue features.
        labels: The labels of all venues.
        label_masks: For each member's index, the mask with shape (venues,) of the labels that it may use. The index
            selects its random seed and its validation set.
        config: The settings.
        early_stopping: If False, `patience` is ignored and no label is used for validation.
        checkpoint: The checkpoint to resume from and save to.
    """
    settings, start_time, indices = config.training, time.monotonic(), list(label_masks)
    is_usable = _select_usable_venues(loader, labels, find_model(config.model))
    masks, validation_mask = np.array(list(label_masks.values())) & is_usable, np.zeros_like(is_usable)
    if isinstance(settings, TrainingConfig) and settings.patience and early_stopping:
        (usable_mask,), random_keys = masks, labels.hash_to_uniform(f"validation {indices[0]}")
        validation_mask = _select_validation_venues(loader, usable_mask, random_keys, settings.validation_share)
    masks &= ~validation_mask
    networks = [_create_network(loader, labels, *member, config) for member in zip(masks, indices, strict=True)]

    numbers = f"members {indices[0] + 1} to {indices[-1] + 1}" if len(indices) > 1 else f"member {indices[0] + 1}"
    name, step_count = f"{numbers} of {settings.members}", 0
    if isinstance(settings, TrainingConfig) and (has_labels := masks.any(axis=1)).any():
        trained_networks, masks = list(compress(networks, has_labels)), masks[has_labels]
        shard, total_steps = _plan_steps(loader, masks, settings)
        for network, mask in zip(trained_networks, masks, strict=True):
            class_counts = np.bincount(labels.targets[mask], shard.rows_per_venue[mask], len(labels.classes)) + 1
            network.class_shares.copy_(torch.from_numpy(class_counts / class_counts.sum()))
        task = TrainingTask(
            shard=shard,
            targets=np.column_stack([labels.mask_targets(mask) for mask in masks]),
            validation_targets=labels.mask_targets(validation_mask),
            total_steps=total_steps,
            seed=(config.seed, indices[0]),
            name=name,
        )
        stack = stack_networks(trained_networks)
        step_count = train_network(stack, loader, task, settings, checkpoint)
        unstack_weights(stack, trained_networks)
    label_count, elapsed_s = masks.sum() // len(masks), time.monotonic() - start_time
    log.info("%s: %s labels, %s steps (%.1f s)", name, f"{label_count:,}", f"{step_count:,}", elapsed_s)
    return [
        EnsembleMember(network, np.sort(labels.keys[mask]))
        for network, mask in zip(networks, label_masks.values(), strict=True)
    ]


def _select_usable_venues(loader: BatchLoader, labels: Labels, model_type: type[VenueNetwork]) -> np.ndarray:
    """Return the mask of the visited venues, and of a sample of the others, which a table of POIs may hold far more of.

    The label of a venue without check-ins says nothing about behaviour, but teaches what its surroundings say.
    """
    is_visited = loader.checkin_counts > 0
    if loader.names or not model_type.uses_prior_probabilities:  # the name model takes them, or nothing can
        return is_visited | model_type.requires_names
    sample_size = int(MAX_UNVISITED_RATIO * (labels.known & is_visited).sum())
    return is_visited | labels.sample_venues(labels.known & ~is_visited, sample_size, "unvisited")


def _plan_steps(loader: BatchLoader, masks: np.ndarray, settings: TrainingConfig) -> tuple[ShardedDataset, int]:
    """Return the shard of the members whose labels `masks` selects, with shape (members, venues), and its steps."""
    shared_mask = np.logical_or.reduce(masks)
    shared_row_count = loader.create_shard(shared_mask, 1).row_count
    row_counts = masks.sum(axis=1) if len(masks) > 1 else np.array([shared_row_count])  # a stack has a row per venue
    # A shared batch is larger, because each member ignores the rows of its own fold.
    batch_size = round(choose_batch_size(settings, row_counts.mean()) * shared_row_count / row_counts.mean())
    shard = loader.create_shard(shared_mask, batch_size)
    return shard, count_steps(settings, row_counts.min(), shard.steps_per_epoch)


def _create_network(
    loader: BatchLoader, labels: Labels, training_mask: np.ndarray, member_index: int, config: Config
) -> VenueNetwork:
    """Return a member's initial network, with its closed-form parts fitted."""
    # DDP broadcasts the weights of rank 0, so a seed per rank changes only the dropout and the noise.
    # A closed-form model is fitted separately on every rank, and needs equal seeds.
    context = loader.context
    rank = context.rank if isinstance(config.training, TrainingConfig) else 0
    with seed_thread(np.random.SeedSequence([config.seed, member_index, rank]).generate_state(1)[0], context.device):
        network = find_model(config.model).from_statistics(
            config.training, config.views, len(labels.classes), loader.statistics
        )
        network.to(context.device)
    if training_mask.any():
        network.fit_closed_form(loader.features, labels.mask_targets(training_mask))
    return network


def _select_validation_venues(
    loader: BatchLoader, label_mask: np.ndarray, random_keys: np.ndarray, fraction: float
) -> np.ndarray:
    """Return the mask of about `fraction` of the labelled venues, limited to MAX_VALIDATION_ROWS rows in total.

    A venue with more than a tenth of those rows stays in the training set, and that set is never left empty.
    """
    candidates = np.flatnonzero(label_mask & (random_keys < fraction))
    candidates = candidates[random_keys[candidates].argsort()]
    rows_per_venue = loader.create_shard(label_mask, 1).rows_per_venue
    candidates = candidates[rows_per_venue[candidates] <= MAX_VALIDATION_ROWS // 10]
    validation_mask = np.zeros_like(label_mask)
    if len(candidates) < label_mask.sum():
        validation_mask[candidates[rows_per_venue[candidates].cumsum() <= MAX_VALIDATION_ROWS]] = True
    return validation_mask
