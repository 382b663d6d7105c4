"""Fits the members of a transfer model: one label-free model, fine-tuned once per fold."""

import numpy as np
from scipy import sparse

from havana.common.taxonomy import Taxonomy
from havana.config.settings import Config
from havana.data.labels import Labels
from havana.data.views import Views
from havana.models.plus.features import scan_venue_rows
from havana.runtime.threads import map_over_ranks
from havana.schema import NO_VENUE
from havana.training.batch_loader import BatchLoader
from havana.training.predictor import EnsembleMember
from havana.training.transfer.classes import describe_classes
from havana.training.transfer.linear_model import LinearModel, compute_linear_features
from havana.training.transfer.zero_shot import create_base_weights, fit_zero_shot_model

MAX_TRAINING_VENUES = 50_000  # for self-training, and again for fine-tuning
MAX_TRAINING_ELEMENTS = 10_000_000  # venues times classes
NEARBY_COUNT, NEARBY_SCALE_M = 24, 60


def fit_label_free_model(
    views: Views, loader: BatchLoader, labels: Labels, base_classes: list[str], taxonomy: Taxonomy | None
) -> LinearModel:
    """Return the model for `labels.classes` that the base model and the names give. It reads no venue's label."""
    has_name = loader.names.has_name if loader.names else np.zeros_like(labels.given)
    venues = _sample_training_venues(labels, has_name)
    features = compute_linear_features(loader, venues)
    base_weights = create_base_weights(labels.classes, base_classes, features.dense.shape[1])
    if not loader.names:
        return LinearModel(np.empty(0, np.int32), base_weights)
    descriptions = describe_classes(labels.classes, taxonomy)
    phrases = loader.names.compute_phrase_features([phrase for each in descriptions for phrase in each])
    phrase_classes = np.repeat(np.arange(len(descriptions)), list(map(len, descriptions)))
    return fit_zero_shot_model(features, _build_nearby_adjacency(views, venues), phrases, phrase_classes, base_weights)


def fine_tune_members(
    model: LinearModel, loader: BatchLoader, labels: Labels, folds: np.ndarray, config: Config
) -> list[EnsembleMember]:
    """Return one member per fold, fitted to the labels outside it, or one if there are none. A collective call."""
    venues = _sample_training_venues(labels, labels.known)
    features = compute_linear_features(loader, venues)

    def fine_tune_fold(fold: int) -> LinearModel:
        is_used = folds[venues] != fold
        return model.fine_tune(features.take(is_used), labels.targets[venues[is_used]])

    models = map_over_ranks(fine_tune_fold, range(config.training.members if len(venues) else 1), loader.context)
    return [
        each.create_member(loader, config, labels.keys[labels.known & (folds != fold)])
        for fold, each in enumerate(models)
    ]


def _build_nearby_adjacency(views: Views, venues: np.ndarray) -> sparse.csr_array:
    """Return weights with shape (venues, venues) that decay with distance. Each row's sum is below 1."""
    positions = np.full(views.venue_count + 1, NO_VENUE)
    positions[venues] = np.arange(len(venues))
    parts = []
    for batch_venues, rows in scan_venue_rows(views, "nearby_venues", "nearby_edges"):
        sources, targets = np.broadcast_arrays(
            positions[batch_venues, None], positions[rows["nearby_venues"][:, :NEARBY_COUNT]]
        )
        is_edge = (sources != NO_VENUE) & (targets != NO_VENUE)
        weights = np.exp(-rows["nearby_edges"][:, :NEARBY_COUNT] / NEARBY_SCALE_M) * is_edge
        weights /= weights.sum(axis=1, keepdims=True) + 1
        parts.append((weights[is_edge], sources[is_edge], targets[is_edge]))
    weights, sources, targets = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((weights, (sources, targets)), shape=(len(venues), len(venues)))


def _sample_training_venues(labels: Labels, venue_mask: np.ndarray) -> np.ndarray:
    size = min(MAX_TRAINING_VENUES, MAX_TRAINING_ELEMENTS // len(labels.classes))
    return np.flatnonzero(labels.sample_venues(venue_mask, size, "transfer"))
