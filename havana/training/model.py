"""A trained model: its ensemble members, class weights and calibration, and how they predict."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pyarrow as pa

from havana.common.names import normalize_category
from havana.config.models import ModelConfig
from havana.config.settings import Config, ViewsConfig
from havana.data.labels import Labelling, Labels, read_labels
from havana.data.training_areas import find_venues_in_training_area
from havana.data.venue_identity import match_training_keys
from havana.data.views import Views
from havana.errors import UserError
from havana.metrics.calibration import Calibration
from havana.metrics.class_weights import apply_class_weights, fit_class_weights
from havana.models import find_model
from havana.models.base import Statistics
from havana.models.transfer import TransferNetwork
from havana.runtime.distributed import DistributedContext
from havana.text.encoder import NO_ENCODER, TextEncoder
from havana.text.features import get_encoder, has_name_statistics, record_encoder
from havana.training.batch_loader import BatchLoader
from havana.training.fine_level import FineLevel
from havana.training.predictor import EnsembleMember, EnsemblePredictor, compute_label_scarcity

MIN_BASE_PROBABILITY = 1e-4
MIN_VENUES_TO_REFIT_WEIGHTS = 200  # smaller views may lack some classes


@dataclass(frozen=True, eq=False)
class TrainedModel:
    name: str
    config: ModelConfig
    views: ViewsConfig
    classes: list[str]
    statistics: Statistics
    members: list[EnsembleMember] = field(default_factory=list)
    class_weights: list[float] = field(default_factory=list)  # one weight per class
    calibration: Calibration | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    trained_on: dict[str, Any] = field(default_factory=dict)  # the `views` id, their `inputs`, and `has_durations`
    labelling: Labelling = field(default_factory=Labelling)  # the corrections and the taxonomy used in training
    id: str | None = None  # None until it is stored
    named_class_weights: list[float] | None = None  # replace `class_weights` for the venues with a name
    fine_level: FineLevel | None = None
    base_models: list["TrainedModel"] = field(default_factory=list)  # of a transfer. Their logits are its features
    training_loader: BatchLoader | None = None  # of the training views, so that a job computes their features once

    def __hash__(self) -> int:
        return hash(self.id)

    def __eq__(self, other: object) -> bool:
        """Two readings of one stored model are equal, so that they share cached results."""
        return self is other or (isinstance(other, TrainedModel) and self.id is not None and self.id == other.id)

    @property
    def has_seen_labels(self) -> bool:
        return any(len(member.seen) for member in self.members)

    @property
    def uses_names(self) -> bool:
        return has_name_statistics(self.statistics)

    def find_unknown_classes(self, names: list[str]) -> list[str]:
        """Return those of `names` that are not among the model's classes."""
        keys = set(map(normalize_category, self.classes))
        return [name for name in names if normalize_category(name) not in keys]

    def with_configured_encoder(self, config: Config, views: Views) -> Self:
        """Return `with_text_encoder` if --text-encoder was given and the model reads names from `views`."""
        is_given = self.uses_names and views.has_names and "text_encoder" in config.model_fields_set
        return self.with_text_encoder(config.text_encoder) if is_given else self

    def with_text_encoder(self, name: str) -> Self:
        """Return the model with its encoder at the location `name`. Raises UserError if that is a different encoder."""
        expected, actual = get_encoder(self.statistics), TextEncoder.resolve(name)
        if (actual and actual.sha256) != (expected and expected.sha256):
            raise UserError(
                f"--text-encoder {name} differs from {expected.name if expected else NO_ENCODER}, which the model was "
                "trained with. Omit the flag, pass a copy of that encoder, or train the model again."
            )
        return self.with_encoder_location(actual) if actual else self

    def with_encoder_location(self, encoder: TextEncoder) -> Self:
        """Return the model with `encoder` in place of each encoder that it is a copy of."""
        own_encoder = get_encoder(self.statistics)
        is_copy = own_encoder and own_encoder.sha256 == encoder.sha256
        return replace(
            self,
            statistics=self.statistics | record_encoder(encoder) if is_copy else self.statistics,
            base_models=[model.with_encoder_location(encoder) for model in self.base_models],
        )

    def create_loader(self, views: Views, reader: str, context: DistributedContext) -> BatchLoader:
        """Return the loader of the model's inputs. A collective call."""
        if not self.base_models:
            return BatchLoader(find_model(self.name), self.statistics, views, reader, context)
        base_logits = _compute_base_logits(tuple(self.base_models), views, reader, context)
        return BatchLoader(TransferNetwork, self.statistics, views, reader, context).append_features(base_logits)

    def create_predictor(self, views: Views, labels: Labels, loader: BatchLoader) -> EnsemblePredictor:
        """Return the predictor behind `predict`, so that an explanation can follow the same path."""
        training_keys = match_training_keys(views, labels.keys, self.statistics)
        # A transfer model reads no neighbour's label, and its class weights are fitted without labels already.
        label_scarcity = 0 if self.base_models else compute_label_scarcity(self.members[0], labels, training_keys)
        return EnsemblePredictor(self.members, loader, labels, training_keys, label_scarcity)

    def predict(
        self,
        views: Views,
        labels: Labels,
        reader: str,
        context: DistributedContext,
        venue_mask: np.ndarray | None = None,
        loader: BatchLoader | None = None,
    ) -> np.ndarray:
        """Return class-weighted, uncalibrated probabilities with shape (selected venues, classes).

        The row of a labelled venue is NaN if every member was trained on its label, and so is that of a venue
        without evidence. All ranks must call this.

        Args:
            views: The views to predict on.
            labels: Their labels, read with the model's classes.
            reader: "pyarrow" or "petastorm".
            context: The ranks that share the work.
            venue_mask: Boolean array with shape (venues,). The default selects all venues.
            loader: The result of `create_loader`, if the caller already has it.
        """
        predictor = self.create_predictor(views, labels, loader or self.create_loader(views, reader, context))
        all_venues = np.ones(views.venue_count, bool)
        venue_mask = all_venues if venue_mask is None else venue_mask
        first_pass = predictor.compute_first_pass(all_venues)
        label_free = predictor.hide_labels().predict(all_venues, first_pass) if predictor.label_scarcity else None
        if label_free is None or labels.known.any():
            probabilities = predictor.predict(venue_mask, first_pass)
        else:
            probabilities = label_free[venue_mask]

        has_name = views.read_name_mask() & bool(self.named_class_weights)
        for group, weights in (~has_name, self.class_weights), (has_name, self.named_class_weights):
            if weights:
                if label_free is not None:
                    weights = self._refit_class_weights(weights, label_free[group], predictor.label_scarcity)
                probabilities[group[venue_mask]] = apply_class_weights(probabilities[group[venue_mask]], weights)
        probabilities[self._find_venues_without_evidence(predictor.loader)[venue_mask]] = np.nan
        return probabilities

    def _find_venues_without_evidence(self, loader: BatchLoader) -> np.ndarray:
        """Return the mask of the venues about which a model trained without labels knows nothing."""
        if not self.base_models or self.has_seen_labels:
            return np.zeros(len(loader.checkin_counts), bool)
        base_classes = self.base_models[0].classes
        has_all_classes = not self.base_models[0].find_unknown_classes(self.classes)
        has_base_logits = np.logical_and(loader.features[:-1, -len(base_classes) :].any(axis=1), has_all_classes)
        return ~(has_base_logits | loader.names.has_name if loader.names else has_base_logits)

    def predict_fine_level(
        self, views: Views, labels: Labels, loader: BatchLoader, classes: np.ndarray, confidence: np.ndarray
    ) -> tuple[pa.Array, np.ndarray]:
        """Return each venue's fine category within its predicted class, and the probability that it is right.

        `classes` holds the predicted class index or NO_LABEL, and `confidence` its calibrated probability.
        """
        assert self.fine_level
        predictor = self.create_predictor(views, labels, loader)
        member_masks = np.array(list(map(predictor.find_eligible_venues, self.members)))
        categories, conditional_confidence = self.fine_level.predict(loader, classes, member_masks)
        return categories, confidence * conditional_confidence

    def _refit_class_weights(
        self, weights: list[float], label_free_probabilities: np.ndarray, label_scarcity: float
    ) -> list[float]:
        """Interpolate geometrically from the stored `weights`, at scarcity 0, to those fitted to these views, at 1."""
        if len(label_free_probabilities) < MIN_VENUES_TO_REFIT_WEIGHTS:
            return weights
        refitted = fit_class_weights(label_free_probabilities, self.config.balance)
        return (np.power(refitted, label_scarcity) * np.power(weights, 1 - label_scarcity)).tolist()


@lru_cache(1)  # training and prediction both need them
def _compute_base_logits(
    base_models: tuple[TrainedModel, ...], views: Views, reader: str, context: DistributedContext
) -> np.ndarray:
    """Return centred logits with shape (venues, base classes). They depend on no label of `views`.

    Each venue gets those of the first base model that has seen no label in its area, from the members that have
    not seen its own. They are 0 if there is no such model or member, or if the venue has no check-in.
    """
    classes, is_pending = base_models[0].classes, views.read_checkin_counts() > 0
    labels = read_labels(views, classes, hidden=np.ones_like(is_pending))
    # Every venue counts as labelled, so that no member predicts one that it has seen.
    labels = replace(labels, targets=np.zeros_like(labels.targets))
    logits = np.zeros((views.venue_count, len(classes)), np.float32)
    for model in base_models:
        if is_pending.any() and (mask := is_pending & ~find_venues_in_training_area(views, model.statistics)).any():
            keys = match_training_keys(views, labels.keys, model.statistics)
            loader = model.create_loader(views, reader, context)
            predictor = EnsemblePredictor(model.members, loader, labels, keys, label_scarcity=1, shows_labels=False)
            probabilities = predictor.predict(mask, predictor.compute_first_pass(mask))
            logits[mask] = np.nan_to_num(np.log(probabilities + MIN_BASE_PROBABILITY))
            is_pending &= ~mask
    return logits - logits.mean(axis=1, keepdims=True)
