"""Adds a name head to each member of a trained ensemble."""

from dataclasses import replace

import numpy as np
import torch

from havana.config.settings import Config
from havana.data.labels import Labels
from havana.data.views import Views
from havana.errors import UserError
from havana.models import find_model
from havana.models.names.fusion import GatedFusion
from havana.models.names.head import NameHead, create_fusion_inputs
from havana.models.names.ridge import MAX_TRAINING_VENUES, RidgeClassifier
from havana.runtime.threads import map_over_ranks
from havana.training.batch_loader import BatchLoader
from havana.training.predictor import EnsembleMember

MAX_FUSION_VENUES = 20_000
MAX_FUSION_ELEMENTS = 1_000_000  # venues times classes


def uses_names(views: Views, config: Config) -> bool:
    """Return whether `config.model` reads the names of `views`. Raises UserError if it needs names and has none."""
    if not find_model(config.model).requires_names:
        return views.has_names and getattr(config.training, "use_names", False)
    if not views.has_names:
        raise UserError(f"--model {config.model} requires venue names, and {views.directory} has no `name` values.")
    return True


def add_name_heads(
    members: list[EnsembleMember],
    loader: BatchLoader,
    labels: Labels,
    held_out_venues: np.ndarray,
    probabilities: np.ndarray,
) -> tuple[list[EnsembleMember], np.ndarray]:
    """Return `members` with name heads, and the fused probabilities of the named held-out venues. A collective call.

    A member's classifier is fitted to the labels that its network saw. Its fusion is fitted to the held-out
    predictions of the other members for those labels, because the predictions for training venues are overconfident.

    Args:
        members: The trained networks.
        loader: Their loader, with `names`.
        labels: The training labels.
        held_out_venues: The sorted indices of labelled venues that one member did not see.
        probabilities: That member's prediction, with shape (held_out_venues, classes).
    """
    assert loader.names
    is_usable, class_count = labels.known & loader.names.has_name, len(labels.classes)
    is_selected = labels.sample_venues(is_usable, MAX_TRAINING_VENUES, "names")
    is_selected[held_out_venues] = True
    venues = np.flatnonzero(is_usable & is_selected)
    is_named = loader.names.has_name[held_out_venues]
    held_out_venues, behaviour = held_out_venues[is_named], probabilities[is_named]
    if not len(venues):
        return members, behaviour
    features = loader.names.compute_features(venues)

    def fit_classifier(member: EnsembleMember) -> RidgeClassifier:
        is_seen = member.was_trained_on(labels.keys[venues])
        return RidgeClassifier.fit(features.take(is_seen), labels.targets[venues[is_seen]], class_count)

    classifiers = map_over_ranks(fit_classifier, members, loader.context)

    scores, fused = np.zeros_like(behaviour), np.zeros_like(behaviour)
    unseen_masks = [~member.was_trained_on(labels.keys[held_out_venues]) for member in members]
    for classifier, is_unseen in zip(classifiers, unseen_masks, strict=True):
        scores[is_unseen] = classifier.predict_scores(
            features.take(np.searchsorted(venues, held_out_venues[is_unseen]))
        )
    inputs = create_fusion_inputs(scores, behaviour, loader.checkin_counts[held_out_venues])
    targets = torch.from_numpy(labels.targets[held_out_venues]).long()
    sample_size = min(MAX_FUSION_VENUES, MAX_FUSION_ELEMENTS // class_count)
    is_sampled = labels.hash_to_uniform("fusion")[held_out_venues] * len(held_out_venues) < sample_size

    def fit_fusion(is_unseen: np.ndarray) -> GatedFusion:
        fusion, rows = GatedFusion(class_count), is_sampled & ~is_unseen
        fusion.fit(inputs.take(rows), targets[rows])
        return fusion.requires_grad_(False)

    fusions = map_over_ranks(fit_fusion, unseen_masks, loader.context)
    for fusion, is_unseen in zip(fusions, unseen_masks, strict=True):
        fused[is_unseen] = fusion(inputs.take(is_unseen)).softmax(dim=1).numpy()
    heads = map(NameHead, classifiers, fusions)
    return [replace(member, name_head=head) for member, head in zip(members, heads, strict=True)], fused
