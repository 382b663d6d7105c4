"""The second level of a taxonomy: which fine category of its predicted class a venue has.

Each class has its own classifiers, so a fine category always agrees with the class, and never changes it.
"""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import softmax

from havana.common.names import normalize_category
from havana.data.labels import Labels
from havana.metrics.platt_scaling import PlattScaling
from havana.metrics.scores import MIN_VENUES, compute_reliability, compute_summary_scores
from havana.models.names.ridge import RidgeClassifier
from havana.models.plus.features import FEATURE_OFFSET
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import map_over_ranks
from havana.text.features import FeatureMatrix
from havana.training.batch_loader import BatchLoader
from havana.training.predictor import EnsembleMember

BEHAVIOUR_SCALE = 0.015  # of the standardised features, against name features with a norm of about 1
# Both favour the rare categories, whose scores ridge regression shrinks the most.
FREQUENCY_WEIGHT, FREQUENCY_EXPONENT = 0.5, -0.1
SCORE_SCALE = 6  # converts scores to logits, before calibration
UNSEEN_PSEUDO_COUNT = 5  # reserves probability for the categories that no label shows


@dataclass(frozen=True)
class FineClassifier:
    """Predicts the fine category of venues in one class."""

    categories: list[str]  # the last is the class itself, for a venue whose members saw no finer label in it
    label_count: int
    classifiers: list[RidgeClassifier]  # one per ensemble member

    def predict(self, features: FeatureMatrix, member_masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each venue's index into `categories`, and its uncalibrated confidence.

        `member_masks`, with shape (members, venues), selects at least one member per venue.
        """
        scores = np.zeros((member_masks.shape[1], len(self.categories)), np.float32)
        is_seen = np.zeros(scores.shape, bool)
        for classifier, mask in zip(self.classifiers, member_masks, strict=True):
            frequencies = classifier.class_frequencies
            member_scores = classifier.predict_scores(features.take(mask)) + FREQUENCY_WEIGHT * frequencies
            scores[mask] += member_scores * (frequencies + 1e-3) ** FREQUENCY_EXPONENT
            is_seen[mask] |= frequencies > 0
        is_seen[:, -1] = ~is_seen.any(axis=1)
        logits = SCORE_SCALE * scores / member_masks.sum(axis=0, dtype=np.float32)[:, None]
        probabilities = softmax(np.where(is_seen, logits, -np.inf), axis=1)
        probabilities[:, :-1] *= self.label_count / (self.label_count + UNSEEN_PSEUDO_COUNT)
        return probabilities.argmax(axis=1), probabilities.max(axis=1)


@dataclass(frozen=True)
class FineLevel:
    by_class: list[FineClassifier]
    calibration: PlattScaling  # conditional on a correct class

    @classmethod
    def fit(
        cls, members: list[EnsembleMember], loader: BatchLoader, labels: Labels, predicted_classes: np.ndarray
    ) -> Self | None:
        """Return the fine level, or None if no label is finer than its class. All ranks must call it.

        Args:
            members: The ensemble. Each classifier sees the labels that its member saw.
            loader: The loader of havana-plus.
            labels: The training labels.
            predicted_classes: The held-out prediction of each venue, or NO_LABEL, with shape (venues,).
        """
        venues, fine_categories = _read_fine_labels(labels)
        if not len(venues):
            return None
        by_class, held_out_results = [], []
        for class_index, class_name in enumerate(labels.classes):
            in_class = labels.targets[venues] == class_index
            categories, targets = np.unique(fine_categories[in_class], return_inverse=True)
            seen_masks = np.array([member.was_trained_on(labels.keys[venues[in_class]]) for member in members])
            features = _compute_features(loader, venues[in_class])
            classifier = _fit_class(features, targets, [*categories, class_name], seen_masks, loader.context)
            by_class.append(classifier)
            is_scored = predicted_classes[venues[in_class]] == class_index
            predictions, confidence = classifier.predict(features.take(is_scored), ~seen_masks[:, is_scored])
            is_fine = predictions < len(categories)
            held_out_results.append((confidence[is_fine], (predictions == targets[is_scored])[is_fine]))
        return cls(by_class, PlattScaling.fit(*map(np.concatenate, zip(*held_out_results, strict=True))))

    def predict(
        self, loader: BatchLoader, predicted_classes: np.ndarray, member_masks: np.ndarray
    ) -> tuple[pa.Array, np.ndarray]:
        """Return each venue's fine category, and the probability that it is right if the class is.

        Args:
            loader: The loader of havana-plus.
            predicted_classes: Class indices with shape (venues,). NO_LABEL gives null and NaN.
            member_masks: Shape (members, venues). Whether the member has not seen the venue's label.
        """
        categories = np.full(len(predicted_classes), None)
        confidence = np.full(len(predicted_classes), np.nan, np.float32)
        for class_index, classifier in enumerate(self.by_class):
            venues = np.flatnonzero(predicted_classes == class_index)
            indices, uncalibrated = classifier.predict(_compute_features(loader, venues), member_masks[:, venues])
            categories[venues] = np.array(classifier.categories, object)[indices]
            is_fine = indices < len(classifier.categories) - 1
            confidence[venues] = np.where(is_fine, self.calibration.apply(uncalibrated), 1)
        return pa.array(categories, pa.string()), confidence

    def to_manifest(self) -> dict[str, Any]:
        """Return the part that is stored in model.json."""
        classes = [{"categories": each.categories, "label_count": each.label_count} for each in self.by_class]
        return {"classes": classes, "calibration": self.calibration._asdict()}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Return the weights, under the keys `class index.member index.field`."""
        return {
            f"{class_index}.{member_index}.{name}": array
            for class_index, fine_classifier in enumerate(self.by_class)
            for member_index, classifier in enumerate(fine_classifier.classifiers)
            for name, array in vars(classifier).items()
        }

    @classmethod
    def from_arrays(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], member_count: int) -> Self:
        """Return the fine level that gave `description` and `arrays`."""

        def read_classifier(prefix: str) -> RidgeClassifier:
            return RidgeClassifier(*(arrays[f"{prefix}.{field.name}"] for field in fields(RidgeClassifier)))

        by_class = [
            FineClassifier(
                **values, classifiers=[read_classifier(f"{index}.{member}") for member in range(member_count)]
            )
            for index, values in enumerate(description["classes"])
        ]
        return cls(by_class, PlattScaling(**description["calibration"]))


def compute_fine_metrics(labels: Labels, predictions: pa.Array, confidence: np.ndarray) -> dict[str, Any] | None:
    """Return the scores of the held-out fine `predictions`, or None if fewer than MIN_VENUES have a fine label."""
    venues, fine_categories = _read_fine_labels(labels)
    is_scored = ~np.isnan(confidence[venues])
    if is_scored.sum() < MIN_VENUES:
        return None
    venues, targets = venues[is_scored], fine_categories[is_scored]
    predicted = predictions.take(venues).to_numpy(zero_copy_only=False)
    scores = {name: round(score, 4) for name, score in compute_summary_scores(targets, predicted).items()}
    reliability = compute_reliability(confidence[venues], predicted == targets)
    return {"held_out_venues": len(venues), **scores, "calibration": reliability}


def _fit_class(
    features: FeatureMatrix,
    targets: np.ndarray,
    categories: list[str],
    seen_masks: np.ndarray,
    context: DistributedContext,
) -> FineClassifier:
    def fit_member(is_seen: np.ndarray) -> RidgeClassifier:
        return RidgeClassifier.fit(features.take(is_seen), targets[is_seen], len(categories))

    return FineClassifier(categories, len(targets), map_over_ranks(fit_member, list(seen_masks), context))


def _read_fine_labels(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and the fine categories of the venues whose label is not just the name of their class."""
    venues = np.flatnonzero(labels.known)
    if labels.fine_categories is None:
        return venues[:0], np.empty(0, object)
    encoded = labels.fine_categories.take(venues).combine_chunks().dictionary_encode()
    class_names = set(map(normalize_category, labels.classes))
    names, indices = np.array(encoded.dictionary.to_pylist(), object), encoded.indices.to_numpy()
    is_fine = np.array([normalize_category(name) not in class_names for name in names], bool)[indices]
    return venues[is_fine], names[indices[is_fine]]


def _compute_features(loader: BatchLoader, venues: np.ndarray) -> FeatureMatrix:
    behaviour = (BEHAVIOUR_SCALE * loader.features[venues, FEATURE_OFFSET:]).astype(np.float16)
    if not loader.names:
        return FeatureMatrix(sparse.csr_array((len(venues), 0), dtype=np.float32), behaviour)
    names = loader.names.compute_features(venues)
    return FeatureMatrix(names.sparse, np.hstack([names.dense, behaviour]))
