"""Ensemble prediction. It keeps every venue's own label out of that venue's prediction."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from havana.data.labels import NO_LABEL, Labels
from havana.models.base import VenueArrays, VenueNetwork
from havana.models.names.head import NameHead
from havana.models.stacking import split_into_stacks, stack_networks
from havana.runtime.threads import map_in_threads
from havana.training.batch_loader import BatchLoader

# Views count as fully labelled from either of these fractions on.
SUFFICIENT_LABELLED_FRACTION = 0.2  # of their venues, with a label in the model's classes
SUFFICIENT_TRAINING_FRACTION = 0.5  # of the model's training labels, still present


@dataclass(frozen=True)
class EnsembleMember:
    network: VenueNetwork
    seen: np.ndarray  # the sorted keys of the venues whose labels it used for training or early stopping
    name_head: NameHead | None = None

    def was_trained_on(self, keys: np.ndarray) -> np.ndarray:
        """Return a boolean mask with the shape of `keys`."""
        if not len(self.seen):
            return np.zeros(keys.shape, bool)
        return self.seen[np.searchsorted(self.seen[:-1], keys)] == keys


class PredictionTask(NamedTuple):
    members: list[EnsembleMember]  # one stack
    venue_mask: np.ndarray
    first_pass: np.ndarray | None


def compute_label_scarcity(member: EnsembleMember, labels: Labels, training_keys: np.ndarray) -> float:
    """Return 1 for views with no usable label, falling linearly to 0 for views with sufficient labels.

    Views that have the training labels are sufficient however few those are, because the stored class weights and
    the calibration were fitted under exactly that condition.
    """
    training_fraction = member.was_trained_on(training_keys[labels.known]).sum() / len(member.seen)
    sufficiency = max(
        labels.known.mean() / SUFFICIENT_LABELLED_FRACTION, training_fraction / SUFFICIENT_TRAINING_FRACTION
    )
    return max(0.0, 1 - float(sufficiency))


@dataclass(frozen=True)
class EnsemblePredictor:
    """Averages the members' probabilities on one set of views.

    Where labels are scarce, the neighbours' prior probabilities are most of the evidence. A first pass of the ensemble
    then replaces the members' linear priors, in proportion to `label_scarcity`.

    Every `venue_mask` is a boolean array with shape (venues,).
    """

    members: list[EnsembleMember]
    loader: BatchLoader
    labels: Labels
    training_keys: np.ndarray  # see `match_training_keys`
    label_scarcity: float = 0  # see `compute_label_scarcity`
    shows_labels: bool = True  # if False, the labels only decide which members may predict a venue

    def predict(self, venue_mask: np.ndarray, first_pass: np.ndarray | None = None) -> np.ndarray:
        """Return probabilities with shape (selected venues, classes). A row is NaN if every member saw its label."""
        names = self.loader.names if self.members[0].name_head else None
        is_named = venue_mask & names.has_name if names else np.zeros_like(venue_mask)
        name_features = names.compute_features(np.flatnonzero(is_named)) if names else None

        def sum_probabilities(task: PredictionTask) -> np.ndarray:
            network, arrays = self.prepare_task(task)
            by_member = self.loader.predict_log_probabilities(network, task.venue_mask, arrays).exp().numpy()
            if name_features:
                features, rows = name_features.take(task.venue_mask[is_named]), is_named[task.venue_mask]
                checkin_counts = self.loader.checkin_counts[task.venue_mask & is_named]
                for member, probabilities in zip(task.members, by_member, strict=True):
                    if head := member.name_head:
                        probabilities[rows] = head.fuse_probabilities(probabilities[rows], features, checkin_counts)
            return by_member.sum(axis=0)

        tasks = self.plan_tasks(venue_mask, first_pass)
        totals = np.zeros((venue_mask.sum(), len(self.labels.classes)), np.float32)
        for task, sums in zip(tasks, map_in_threads(sum_probabilities, tasks, self.loader.context), strict=True):
            totals[task.venue_mask[venue_mask]] += sums
        with np.errstate(invalid="ignore"):
            return totals / totals.sum(axis=1, keepdims=True)

    def compute_first_pass(self, venue_mask: np.ndarray) -> np.ndarray | None:
        """Return label-free probabilities with shape (venues + 1, classes), or None if the prediction uses none.

        Rows outside `venue_mask`, and the last row for the padding index, are 0. The pass sees no label, because a
        venue's label would return to it through its neighbours' probabilities.
        """
        if not self.label_scarcity or not self.members[0].network.uses_prior_probabilities:
            return None
        first_pass = np.zeros((len(venue_mask) + 1, len(self.labels.classes)), np.float32)
        first_pass[:-1][venue_mask] = self.hide_labels().predict(venue_mask)
        return first_pass

    def hide_labels(self) -> Self:
        """Return the predictor for the same views with no labels."""
        targets, given = np.full_like(self.labels.targets, NO_LABEL), np.zeros_like(self.labels.given)
        return replace(self, labels=replace(self.labels, targets=targets, given=given), label_scarcity=1)

    def plan_tasks(self, venue_mask: np.ndarray, first_pass: np.ndarray | None) -> list[PredictionTask]:
        """Return tasks in which each selected venue meets each member that may predict it once."""
        # The first pass averages all members, so it depends on every label that any of them was trained on.
        is_seen, network = self._find_seen_labels(self.members), self.members[0].network
        stacks = split_into_stacks(self.members, type(network), network.class_count, self.loader.context.device)
        tasks = [PredictionTask(stack, venue_mask & ~is_seen, first_pass) for stack in stacks]
        tasks += [
            PredictionTask([member], venue_mask & is_seen & self.find_eligible_venues(member), None)
            for member in self.members
        ]
        return [task for task in tasks if task.venue_mask.any()]

    def prepare_task(self, task: PredictionTask) -> tuple[VenueNetwork, VenueArrays]:
        """Return the stacked network of `task` in evaluation mode, and the arrays that it gathers from."""

        def blend_priors(linear_priors: Tensor, venues: slice) -> Tensor:
            if task.first_pass is None:
                return linear_priors
            first_pass = torch.from_numpy(task.first_pass[venues, None]).to(linear_priors.device)
            return linear_priors.lerp(first_pass, self.label_scarcity)

        network = stack_networks([member.network.to(self.loader.context.device) for member in task.members]).eval()
        visible_labels = self.labels.mask_targets(self.labels.known & self.shows_labels)[:, None]
        return network, self.loader.prepare_arrays(network, visible_labels, blend_priors)

    def find_eligible_venues(self, member: EnsembleMember) -> np.ndarray:
        """Return the mask of the venues that `member` may predict, because it has not seen their label."""
        return ~self._find_seen_labels([member])

    def _find_seen_labels(self, members: list[EnsembleMember]) -> np.ndarray:
        """Return the mask of the labelled venues that any of `members` was trained on."""
        # No member can have seen a label outside the model's classes. Under scarcity it counts as no label.
        is_labelled = self.labels.known if self.label_scarcity else self.labels.given
        keys, is_seen = self.training_keys[is_labelled], np.zeros_like(is_labelled)
        is_seen[is_labelled] = np.any([member.was_trained_on(keys) for member in members], axis=0)
        return is_seen
