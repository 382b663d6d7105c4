"""Attributes a prediction to the views: what each adds to the predicted class, in the members that made it."""

from copy import copy

import numpy as np
import pyarrow as pa
import torch

from havana.inference.prediction_run import PredictionRun
from havana.models import find_model
from havana.models.names.head import NameHead
from havana.report.attributions import SCHEMA, Attributions, encode_log_odds
from havana.report.categories import compute_hourly_profiles, compute_log_odds, get_predicted_classes
from havana.report.word_influence import list_word_influences
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import map_in_threads
from havana.text.features import FeatureMatrix
from havana.training.batch_loader import BatchLoader
from havana.training.model import TrainedModel
from havana.training.predictor import PredictionTask


def compute_attributions(run: PredictionRun, loader: BatchLoader) -> Attributions:
    """Return the attributions of all venues, given the `loader` that made the predictions."""
    loader = copy(loader)
    loader.context = DistributedContext(device=loader.context.device)  # the other ranks have left
    sources, influences = _get_contribution_sources(run.model), pa.nulls(run.views.venue_count)
    if sources:
        log_odds = compute_influences(run, loader)
        offsets, is_missing = np.arange(len(log_odds) + 1) * len(sources), pa.array(np.isnan(log_odds[:, 0]))
        influences = pa.ListArray.from_arrays(offsets, encode_log_odds(log_odds).ravel(), mask=is_missing)
    return Attributions(
        table=pa.table([influences, *list_word_influences(run, loader)], SCHEMA.names).cast(SCHEMA),
        classes=run.model.classes,
        class_profiles=compute_hourly_profiles(run, np.ones(run.views.venue_count, bool))[0].tolist(),
        sources=list(sources),
        no_influence_message=(
            f"Model {run.model.name} does not report the influence of each view. "
            "Neighbours are listed for context only."
        ),
        no_prediction_message=_format_no_prediction_message(run.model, has_checkins=True),
        unvisited_no_prediction_message=_format_no_prediction_message(run.model, has_checkins=False),
    )


def compute_influences(run: PredictionRun, loader: BatchLoader) -> np.ndarray:
    """Return the log-odds that each source adds to the predicted class, against the mean of the other classes.

    The shape is (venues, sources). A row is NaN if its venue has no prediction.
    """
    predictor, classes = run.model.create_predictor(run.views, run.labels, loader), get_predicted_classes(run)
    shape = run.views.venue_count, len(_get_contribution_sources(run.model))

    @torch.no_grad()
    def sum_influences(task: PredictionTask) -> np.ndarray:
        (network, arrays), sums = predictor.prepare_task(task), np.zeros(shape, np.float32)
        for venue_column, inputs in loader.iterate_inputs(network, task.venue_mask, arrays):
            venues = venue_column[:, 0]
            features = loader.names.compute_features(venues) if loader.names else None
            for member, terms in zip(task.members, network.compute_contributions(inputs).cpu().numpy(), strict=True):
                if member.name_head and features:
                    terms = _add_name_term(terms, member.name_head, venues, features, loader)
                sums[venues] += compute_log_odds(terms, classes[venues])
        return sums

    tasks = predictor.plan_tasks(run.has_prediction, predictor.compute_first_pass(np.ones(shape[0], bool)))
    totals = sum(map_in_threads(sum_influences, tasks, loader.context), np.zeros(shape, np.float32))
    member_counts = sum((len(task.members) * task.venue_mask for task in tasks), np.zeros(shape[0]))
    with np.errstate(invalid="ignore"):
        return totals / member_counts[:, None]


def _get_contribution_sources(model: TrainedModel) -> tuple[str, ...]:
    member = model.members[0]
    sources = member.network.contribution_sources
    return ("name", *sources) if sources and member.name_head else sources


def _format_no_prediction_message(model: TrainedModel, has_checkins: bool) -> str:
    """Return why `model` gave no prediction for a venue."""
    if not model.has_seen_labels:
        return "No prediction: no labels were used, the venue has no name, and the base model cannot classify it."
    if not has_checkins and find_model(model.name).table == "user_graphs":
        return f"No prediction: model {model.name} requires at least one check-in."
    return "No prediction: every ensemble member was trained on this venue's label."


def _add_name_term(
    contributions: np.ndarray, head: NameHead, venues: np.ndarray, features: FeatureMatrix, loader: BatchLoader
) -> np.ndarray:
    """Scale the network's `contributions` as the fusion does, and prepend the name's. It is 0 without a name."""
    assert loader.names
    name_logits, network_weights = head.decompose_logits(features, loader.checkin_counts[venues])
    has_name = loader.names.has_name[venues, None]
    centred = contributions - contributions.mean(axis=2, keepdims=True)
    return np.hstack([(name_logits * has_name)[:, None], centred * np.where(has_name, network_weights, 1)[:, None]])
