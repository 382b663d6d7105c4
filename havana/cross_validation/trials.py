"""One trial of the grid: it hides a fold, trains a model on the other folds, and predicts the hidden one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from havana.common.venue_hashes import hash_to_uniform, hash_venue_ids
from havana.config.settings import Config
from havana.cross_validation.group_keys import read_id_keys, read_name_keys
from havana.data.labels import TEST_FOLDS, Labelling, Labels, compute_folds, read_labels
from havana.data.views import Views
from havana.models import find_model
from havana.models.base import VenueNetwork
from havana.runtime.distributed import DistributedContext
from havana.training.batch_loader import BatchLoader
from havana.training.ensemble import check_labels, train_model
from havana.training.member import train_members
from havana.training.transfer.classes import read_training_labels

ALL_STATES = "all"  # the `state` of a trial on all states
GROUP_KEY_READERS = {"venue": read_id_keys, "name": read_name_keys}  # by the protocols that hold out venues
VALIDATION_FRACTION = 0.2  # of the training data of a sweep's trial


@dataclass(frozen=True)
class Trial:
    config: Config  # includes the model and the seed
    protocol: str
    state: str  # the state whose labels it trains and tests on
    fold: int
    hyperparameters: dict[str, Any] = field(default_factory=dict)  # the hyperparameters that a sweep set in `config`
    is_validation: bool = False  # if True, it predicts a validation split of the training data instead of the fold

    @property
    def file_stem(self) -> str:
        """The model's name without the colon, which some file systems refuse."""
        return self.config.model.replace(":", ".")

    def __str__(self) -> str:
        parts = [self.config.model, self.protocol, self.state, f"fold {self.fold}", f"seed {self.config.seed}"]
        parts += [f"{key} {value}" for key, value in self.hyperparameters.items()]
        return ", ".join(parts + ["validation"] * self.is_validation)


class TrialPredictions(NamedTuple):
    venue_indices: np.ndarray  # (predictions,). Under the `paper` protocol, a venue occurs once per graph
    classes: list[str]
    probabilities: np.ndarray  # (predictions, classes)


def run_trial(trial: Trial, views: Views, labelling: Labelling, context: DistributedContext) -> pa.Table:
    """Return one row per tested venue, or per tested graph node under the `paper` protocol.

    The columns are venue_id, state, category, predicted_category and confidence. The schema metadata has the elapsed
    time under `seconds`.
    """
    start_time = time.monotonic()
    views.check_unchanged()
    venues = views.read_venues("venue_id", "state").append_column("category", labelling.read_categories(views))
    is_in_state = (venues["state"].to_numpy() == trial.state) | (trial.state == ALL_STATES)
    label_mask = venues["category"].is_valid().to_numpy() & is_in_state

    indices, classes, probabilities = PROTOCOLS[trial.protocol](trial, views, label_mask, labelling, context)
    if missing_count := np.isnan(probabilities).any(axis=1).sum():
        raise RuntimeError(f"{trial.config.model} returned NaN for {missing_count:,} of {len(indices):,} test venues")
    table = venues.take(indices)
    table = table.append_column("predicted_category", pa.array(classes).take(probabilities.argmax(axis=1)))
    table = table.append_column("confidence", pa.array(probabilities.max(axis=1), pa.float32()))
    return table.replace_schema_metadata({"seconds": str(time.monotonic() - start_time)})


def supports_protocol(model: str, protocol: str) -> bool:
    """Return whether `model` can run under `protocol`. The `paper` protocol requires a model on `user_graphs`."""
    return protocol != "paper" or find_model(model).table == "user_graphs"


def _run_grouped_protocol(
    read_group_keys: Callable[[Views], list[str]],
    trial: Trial,
    views: Views,
    label_mask: np.ndarray,
    labelling: Labelling,
    context: DistributedContext,
) -> TrialPredictions:
    """Train and predict as `havana annotate` would if the input had no labels for the fold.

    Venues with equal keys from `read_group_keys` share a fold, and a side of the validation split.
    """
    group_keys = read_group_keys(views)
    test_mask = label_mask & (compute_folds(group_keys) == trial.fold)
    is_hidden = ~label_mask | test_mask
    if trial.is_validation:
        random_keys = hash_to_uniform(hash_venue_ids(pa.array(group_keys)), "sweep")
        test_mask = ~is_hidden & (random_keys < VALIDATION_FRACTION)
        is_hidden |= test_mask
    labels = read_training_labels(views, trial.config, labelling, is_hidden)
    # The models on `user_graphs` cannot predict a venue without check-ins, and all are scored on the same venues.
    test_mask &= views.read_venues("checkins")["checkins"].to_numpy() > 0
    model = train_model(views, labels, trial.config, context, labelling=labelling)
    probabilities = model.predict(views, labels, trial.config.reader, context, test_mask, model.training_loader)
    if model.calibration:
        probabilities, _ = model.calibration.apply(probabilities, views.read_name_mask()[test_mask])
    return TrialPredictions(np.flatnonzero(test_mask), labels.classes, probabilities)


def _run_paper_protocol(
    trial: Trial, views: Views, label_mask: np.ndarray, labelling: Labelling, context: DistributedContext
) -> TrialPredictions:
    """Train one network on four fifths of the user graphs, with no venue held out, and predict the others' nodes."""

    def is_in_fold(row_ids: np.ndarray) -> np.ndarray:
        return row_ids % TEST_FOLDS == trial.fold

    def is_tested(row_ids: np.ndarray) -> np.ndarray:
        if trial.is_validation:
            return ~is_in_fold(row_ids) & (row_ids // TEST_FOLDS % 100 < 100 * VALIDATION_FRACTION)
        return is_in_fold(row_ids)

    model_type, config = find_model(trial.config.model), trial.config
    statistics = model_type.compute_statistics(views, config.training)
    loader = BatchLoader(model_type, statistics, views, config.reader, context)
    training_loader = loader.filter_rows(lambda row_ids: ~is_in_fold(row_ids) & ~is_tested(row_ids))
    is_in_training_rows = training_loader.create_shard(label_mask, 1).rows_per_venue > 0
    labels = read_labels(views, labelling=labelling, hidden=~(label_mask & is_in_training_rows))
    check_labels(labels, views)
    (member,) = train_members(training_loader, labels, {0: labels.known}, config, early_stopping=False)
    return _predict_nodes(member.network.eval(), loader.filter_rows(is_tested), labels, label_mask)


@torch.no_grad()
def _predict_nodes(
    network: VenueNetwork, loader: BatchLoader, labels: Labels, venue_mask: np.ndarray
) -> TrialPredictions:
    venue_indices, probabilities = [np.empty(0, int)], [np.empty((0, len(labels.classes)), np.float32)]
    arrays = loader.prepare_arrays(network, labels.mask_targets(labels.known)[:, None])
    for venues, inputs in loader.iterate_inputs(network, venue_mask, arrays):
        node_mask = np.append(venue_mask, False)[venues]
        venue_indices.append(venues[node_mask])
        probabilities.append(network.compute_logits(inputs).softmax(dim=-1).cpu().numpy()[node_mask])
    return TrialPredictions(np.concatenate(venue_indices), labels.classes, np.concatenate(probabilities))


PROTOCOLS: dict[str, Callable[..., TrialPredictions]] = {
    **{name: partial(_run_grouped_protocol, read_keys) for name, read_keys in GROUP_KEY_READERS.items()},
    "paper": _run_paper_protocol,
}
