"""Trains a model: one or two candidate ensembles, of which the better is calibrated and scored."""

from dataclasses import replace
from typing import Any

import numpy as np

from havana.common.names import MAX_CLASSES, format_truncated_list
from havana.config.models import HavanaPlusConfig
from havana.config.settings import Config
from havana.data.labels import NO_LABEL, Labelling, Labels
from havana.data.venue_identity import record_venue_locations
from havana.data.views import Views
from havana.errors import UserError, log
from havana.metrics.calibration import NameSplit
from havana.metrics.class_weights import apply_class_weights
from havana.models import find_model
from havana.runtime.distributed import DistributedContext
from havana.text.encoder import TextEncoder
from havana.text.features import compute_name_statistics
from havana.training.batch_loader import BatchLoader
from havana.training.candidates import train_best_candidate
from havana.training.checkpoints import CheckpointManager
from havana.training.fine_level import FineLevel, compute_fine_metrics
from havana.training.held_out import VenuePredictions, calibrate_and_score, sample_unscored_venues
from havana.training.model import TrainedModel
from havana.training.name_heads import uses_names
from havana.training.transfer.base_models import open_base_models


def train_model(
    views: Views,
    labels: Labels,
    config: Config,
    context: DistributedContext,
    checkpoints: CheckpointManager | None = None,
    labelling: Labelling | None = None,
) -> TrainedModel:
    """Return the model `config.model`, trained on `labels` and scored on held-out venues. All ranks must call it.

    Args:
        views: The training views.
        labels: The result of `read_training_labels`.
        config: The settings.
        context: The ranks that share the work.
        checkpoints: Where to save and resume the members.
        labelling: The corrections and the taxonomy behind `labels`, which the model stores.
    """
    check_trainable(labels, views, config)
    statistics = find_model(config.model).compute_statistics(views, config.training)
    if uses_names(views, config):
        statistics = statistics | compute_name_statistics(views, TextEncoder.resolve(config.text_encoder), context)
    label_count = int(labels.known.sum())
    log.info(
        "training %s on %s of %s venues, in %d classes (%s, %d rank%s)",
        *(config.model, f"{label_count:,}", f"{views.venue_count:,}", len(labels.classes)),
        *(context.device.type, context.world_size, "s" * (context.world_size > 1)),
    )
    untrained = TrainedModel(
        name=config.model,
        config=config.training,
        views=config.views,
        classes=labels.classes,
        statistics=statistics | record_venue_locations(views, labels.keys, labels.known),
        trained_on={
            "views": views.id,
            "inputs": views.manifest["source"]["inputs"],
            "has_durations": views.has_durations,
        },
        labelling=labelling or Labelling(),
    )
    model, loader, held_out, behaviour = train_best_candidate(untrained, views, labels, config, context, checkpoints)

    has_name = views.read_name_mask()[held_out.venues] & bool(loader.names)
    weighted, name_split = apply_class_weights(behaviour, model.class_weights), None
    if model.named_class_weights:
        name_split = NameSplit(has_name, weighted.copy())
        weighted[has_name] = apply_class_weights(held_out.probabilities[has_name], model.named_class_weights)
    sample_mask = sample_unscored_venues(labels, len(held_out.venues))
    unscored = VenuePredictions.from_mask(
        sample_mask, model.predict(views, labels, config.reader, context, sample_mask, loader)
    )
    calibration, scores = calibrate_and_score(
        views, labels, held_out._replace(probabilities=weighted), unscored, name_split
    )
    base_model = ("checkpoint" if config.checkpoint else "pretrained") if model.base_models else None
    metrics: dict[str, Any] = {"model": config.model, "base_model": base_model, "venues": views.venue_count}
    metrics |= {"labelled_venues": label_count} | scores
    model = replace(model, calibration=calibration, metrics=metrics, training_loader=loader)
    if isinstance(model.config, HavanaPlusConfig) and labels.fine_categories is not None:
        return _add_fine_level(model, views, labels, loader, held_out.venues, weighted)
    return model


def _add_fine_level(
    model: TrainedModel,
    views: Views,
    labels: Labels,
    loader: BatchLoader,
    held_out_venues: np.ndarray,
    held_out_probabilities: np.ndarray,
) -> TrainedModel:
    """Return `model` with the second level of the taxonomy and its scores, if any label is finer than its class."""
    classes, confidence = np.full(views.venue_count, NO_LABEL), np.zeros(views.venue_count)
    if model.calibration:
        held_out_probabilities, _ = model.calibration.apply(
            held_out_probabilities, views.read_name_mask()[held_out_venues]
        )
    classes[held_out_venues] = held_out_probabilities.argmax(axis=1)
    confidence[held_out_venues] = held_out_probabilities.max(axis=1)
    if not (fine_level := FineLevel.fit(model.members, loader, labels, classes)):
        return model
    model = replace(model, fine_level=fine_level)
    fine_metrics = compute_fine_metrics(labels, *model.predict_fine_level(views, labels, loader, classes, confidence))
    return replace(model, metrics=model.metrics | {"fine_level": fine_metrics})


def check_trainable(labels: Labels, views: Views, config: Config) -> None:
    """Raise UserError unless the labels, or what `config` uses in their absence, can train a model."""
    if not config.allows_transfer and (config.classes or config.checkpoint):
        raise UserError(
            f"{'--classes' if config.classes else '--checkpoint'} requires --model havana-plus, with the setting "
            "havana_plus.transfer left on."
        )
    check_labels(labels, views)
    if not config.allows_transfer or labels.known.any() or uses_names(views, config):
        return
    if unknown := open_base_models(views, config)[0].find_unknown_classes(labels.classes):
        raise UserError(
            f"predicting {format_truncated_list(unknown)} without labels requires venue names, and none are read from "
            f"{views.directory}. Add a `name` column, or give a few labels with --labels FILE."
        )


def check_labels(labels: Labels, views: Views) -> None:
    """Raise UserError unless the labels have between 2 and MAX_CLASSES classes."""
    if not labels.classes:
        raise UserError(
            f"no venue in {views.directory} has a category. Add a `category` column or --labels FILE. Only "
            "`havana annotate` and train.py run without labels, with the default model."
        )
    if len(labels.classes) == 1:
        raise UserError(
            f"training requires at least two categories, but every labelled venue is {labels.classes[0]!r}. "
            "Add labels with --labels FILE, or list all classes with --classes."
        )
    if len(labels.classes) > MAX_CLASSES:
        raise UserError(
            f"there are {len(labels.classes):,} categories, and the limit is {MAX_CLASSES:,}. "
            "Merge them with --taxonomy FILE."
        )
