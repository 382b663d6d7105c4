"""The two ways to train an ensemble with one member per fold: from scratch, and from base models."""

from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from havana.common.venue_hashes import FOLD_SALT
from havana.config.models import ModelConfig, TrainingConfig
from havana.config.settings import Config
from havana.data.labels import Labels
from havana.data.views import Views
from havana.errors import UserError, log
from havana.metrics.class_weights import MAX_SAMPLE_VENUES, MIN_CLASS_VENUES, fit_class_weights
from havana.models import find_model
from havana.models.stacking import split_into_stacks
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import map_in_threads
from havana.training.batch_loader import BatchLoader
from havana.training.checkpoints import CheckpointManager
from havana.training.held_out import MAX_HELD_OUT_VENUES, VenuePredictions
from havana.training.member import train_members
from havana.training.model import TrainedModel
from havana.training.name_heads import add_name_heads
from havana.training.predictor import SUFFICIENT_LABELLED_FRACTION, EnsembleMember, EnsemblePredictor
from havana.training.transfer.base_models import open_base_models
from havana.training.transfer.members import fine_tune_members, fit_label_free_model

# Between these label counts, havana-plus is trained both from scratch and by transfer.
MIN_SCRATCH_LABELS, MAX_TRANSFER_LABELS = 600, 3000
NAMED_WEIGHT_EXPONENT = 0.5


class Candidate(NamedTuple):
    model: TrainedModel  # with members and class weights, but uncalibrated
    loader: BatchLoader
    held_out: VenuePredictions  # without class weights
    behaviour: np.ndarray  # the same probabilities as if no venue had a name

    def compute_loss(self, labels: Labels) -> float:
        """Return the mean cross-entropy of the held-out venues."""
        venues, probabilities = self.held_out
        losses = -np.log(probabilities[np.arange(len(venues)), labels.targets[venues]] + 1e-4)
        return float(losses.mean())


def train_best_candidate(
    untrained: TrainedModel,
    views: Views,
    labels: Labels,
    config: Config,
    context: DistributedContext,
    checkpoints: CheckpointManager | None,
) -> Candidate:
    """Train the candidates that suit the number of labels, and return the one with the lower held-out loss."""
    label_counts = np.bincount(labels.targets[labels.known], minlength=len(labels.classes))
    is_scarce = label_counts.sum() < min(MIN_SCRATCH_LABELS, SUFFICIENT_LABELLED_FRACTION * views.venue_count)
    # Only a transfer can predict a class without labels, and the held-out loss would not show that.
    if config.allows_transfer and (is_scarce or not label_counts.all()):
        return train_from_base_models(untrained, views, labels, config, context)
    scratch = train_from_scratch(untrained, views, labels, config, context, checkpoints)
    if not config.allows_transfer or (label_counts.sum() > MAX_TRANSFER_LABELS and not config.checkpoint):
        return scratch
    transfer = train_from_base_models(untrained, views, labels, config, context)
    if not len(scratch.held_out.venues):
        return transfer if config.checkpoint else scratch
    scratch_loss, transfer_loss = scratch.compute_loss(labels), transfer.compute_loss(labels)
    log.info(
        "The held-out loss is %.3f from scratch and %.3f by transfer. The lower wins.", scratch_loss, transfer_loss
    )
    return scratch if scratch_loss <= transfer_loss else transfer


def train_from_scratch(
    untrained: TrainedModel,
    views: Views,
    labels: Labels,
    config: Config,
    context: DistributedContext,
    checkpoints: CheckpointManager | None,
) -> Candidate:
    """Train the networks of `config.model`, and their name heads. A collective call."""
    settings, loader = config.training, untrained.create_loader(views, config.reader, context)
    if not loader.names and not loader.checkin_counts[labels.known].any():
        raise UserError(
            f"no labelled venue in {views.directory} has a check-in, so {config.model} has no behaviour to learn from. "
            "Add labels with --labels FILE, or add a `name` column and use havana-plus."
        )
    folds = _assign_folds(labels, settings)
    label_masks = {index: labels.known & (folds != index) for index in range(settings.members)}
    indices = [
        index for index, mask in label_masks.items() if (mask if loader.names else loader.checkin_counts[mask]).any()
    ]
    if not indices:
        raise UserError(
            f"training requires a labelled venue outside the held-out fold, but all {labels.known.sum()} are in it. "
            "Add labels with --labels FILE."
        )
    stacks = split_into_stacks(indices, find_model(config.model), len(labels.classes), context.device)
    if isinstance(settings, TrainingConfig) and settings.patience:  # each member stops at a step of its own
        stacks = [[index] for index in indices]

    def train_stack(stack: list[int]) -> list[EnsembleMember]:
        checkpoint = checkpoints.get_member_checkpoint(stack[0]) if checkpoints else None
        return train_members(loader, labels, {i: label_masks[i] for i in stack}, config, checkpoint=checkpoint)

    with checkpoints.defer_sigterm() if checkpoints and isinstance(settings, TrainingConfig) else nullcontext():
        members = [member for stack in map_in_threads(train_stack, stacks, context) for member in stack]

    venues, behaviour = _predict_venues(members, loader, labels, _select_held_out_venues(labels, settings))
    probabilities, named_probabilities = behaviour.copy(), None
    if loader.names:
        members, named_probabilities = add_name_heads(members, loader, labels, venues, behaviour)
        probabilities[loader.names.has_name[venues]] = named_probabilities
    model = _add_class_weights(replace(untrained, members=members), behaviour, named_probabilities)
    return Candidate(model, loader, VenuePredictions(venues, probabilities), behaviour)


def train_from_base_models(
    untrained: TrainedModel, views: Views, labels: Labels, config: Config, context: DistributedContext
) -> Candidate:
    """Fit a linear model on top of the pretrained model or of --checkpoint. A collective call."""
    model = replace(untrained, base_models=open_base_models(views, config))
    loader = model.create_loader(views, config.reader, context)
    label_free = fit_label_free_model(views, loader, labels, model.base_models[0].classes, model.labelling.taxonomy)
    members = fine_tune_members(label_free, loader, labels, _assign_folds(labels, model.config), config)
    networks = [replace(member, name_head=None) for member in members]

    # A few labels do not show how common each class is, so the class weights are fitted to a sample of all venues.
    sample_mask = labels.sample_venues(np.ones_like(labels.given), MAX_SAMPLE_VENUES, "class weights")
    named_probabilities = None
    if loader.names:
        _, named_probabilities = _predict_venues(members, loader, labels, sample_mask & loader.names.has_name)
    _, unnamed_probabilities = _predict_venues(networks, loader, labels, sample_mask)
    model = _add_class_weights(replace(model, members=members), unnamed_probabilities, named_probabilities)
    if model.named_class_weights:  # self-training has balanced the classes in part
        model = replace(model, named_class_weights=np.power(model.named_class_weights, NAMED_WEIGHT_EXPONENT).tolist())

    held_out_mask = _select_held_out_venues(labels, model.config)
    held_out = _predict_venues(members, loader, labels, held_out_mask)
    return Candidate(model, loader, held_out, _predict_venues(networks, loader, labels, held_out_mask).probabilities)


def _assign_folds(labels: Labels, settings: ModelConfig) -> np.ndarray:
    """Return the index of the member that holds out each venue. It is infinite if none does."""
    if not settings.folds:
        return np.full(len(labels.keys), np.inf)
    return np.floor(labels.hash_to_uniform(FOLD_SALT) * settings.folds)


def _select_held_out_venues(labels: Labels, settings: ModelConfig) -> np.ndarray:
    is_held_out = labels.known & (_assign_folds(labels, settings) < settings.members)
    return labels.sample_venues(is_held_out, MAX_HELD_OUT_VENUES, "held out")


def _predict_venues(
    members: list[EnsembleMember], loader: BatchLoader, labels: Labels, venue_mask: np.ndarray
) -> VenuePredictions:
    predictor = EnsemblePredictor(members, loader, labels, labels.keys)
    return VenuePredictions.from_mask(venue_mask, predictor.predict(venue_mask))


def _add_class_weights(model: TrainedModel, unnamed: np.ndarray, named: np.ndarray | None) -> TrainedModel:
    """The probabilities of named venues are sharper, so they need milder class weights."""
    class_weights = fit_class_weights(unnamed, model.config.balance)
    if named is None:
        return replace(model, class_weights=class_weights)
    named_weights = fit_class_weights(named, model.config.balance) if len(named) >= MIN_CLASS_VENUES else class_weights
    return replace(model, class_weights=class_weights, named_class_weights=named_weights)
