"""The quality gate, which compares a new run with the published one. See docs/schedules.md."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from havana.config.settings import Config
from havana.data.labels import NO_LABEL, read_labels
from havana.inference.prediction_run import PredictionRun
from havana.metrics.scores import MIN_VENUES, compute_macro_f1
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.schedule import agreement_checks, input_checks, score_checks, visit_checks
from havana.schedule.venue_pairs import VenuePairs, encode_classes
from havana.spark.replacement_checks import describe_data_loss

MAX_COMPARED_VENUES = 250_000  # approximately. More would not change a score
MAX_SAMPLED_VENUES = 20_000  # likewise, for the checks without labels
COMPARISON_KEYS = (
    *("venues", "macro_f1", "published_macro_f1", "changed_label_fraction", "changed_prediction_fraction"),
    *("kappa", "baseline_kappa", "data_agreement", "model_agreement"),
)

Figures = dict[str, float | None]  # by one of COMPARISON_KEYS


class GateResult(NamedTuple):
    """The outcome of `compare_runs`."""

    comparison: dict[str, Any] | None  # for summary.json. None if the two models were not compared
    reason: str | None  # why the new run is refused, or None if it passes


def describe_run(run: PredictionRun) -> dict[str, Any]:
    """Return the fields of summary.json that need no other run."""
    macro_f1, is_scored = (run.metrics or {}).get("macro_f1"), run.labels.known & run.has_prediction
    if not run.metrics and is_scored.sum() >= MIN_VENUES:  # a model of an earlier run has no metrics for these views
        predictions = encode_classes(run.predictions["predicted_category"], run.labels.classes)
        macro_f1 = round(compute_macro_f1(run.labels.targets[is_scored], predictions[is_scored]), 4)
    return {
        "venues": run.views.venue_count,
        "checkins": run.views.checkin_count,
        "retrained": run.model.trained_on.get("views") == run.views.id,
        "held_out_macro_f1": macro_f1,
    }


def compare_runs(
    new: PredictionRun, published: PredictionRun, published_comparison: dict[str, Any] | None, config: Config
) -> GateResult:
    """Decide whether `new` may replace `published`.

    Args:
        new: The run to publish.
        published: The run that the pointer names.
        published_comparison: The `comparison` with which `published` passed. None if it was the first, or forced.
        config: Its `reader` and `device` apply when the published model predicts from the new views.
    """
    if reason := describe_data_loss(published.views.manifest, new.views.manifest["states"], new.views.checkin_count):
        return GateResult(None, reason)
    if published.model.views != new.model.views:
        return GateResult(None, "the published model needs other `views` settings, so the two cannot be compared")

    pairs = VenuePairs.join(published.predictions, new.predictions)
    reason = (
        input_checks.check_venue_ids(pairs)
        or input_checks.check_labels(pairs)
        or input_checks.check_coordinates(pairs, (published.mask_metres or 0) + (new.mask_metres or 0))
    )
    if names_reason := input_checks.check_names(pairs):  # the published model may be unable to predict without names
        return GateResult(None, reason or names_reason)
    reason = reason or _check_visits(published, new, pairs)

    baseline_kappa = (published_comparison or {}).get("baseline_kappa") or 0
    repredictions = _predict_new_views(published, new, pairs, config, pairs.new.is_scored, MAX_COMPARED_VENUES)
    if (repredictions != NO_LABEL).sum() >= MIN_VENUES:
        figures, model_reason = _compare_scores(pairs, repredictions, baseline_kappa)
    elif reason:
        return GateResult(None, reason)
    else:
        has_prediction = pairs.new.predictions != NO_LABEL
        repredictions = _predict_new_views(published, new, pairs, config, has_prediction, MAX_SAMPLED_VENUES)
        figures, model_reason = _compare_predictions(pairs, repredictions, baseline_kappa)

    before, after = pairs.select_shared()
    figures["changed_label_fraction"] = _compute_changed_fraction(before.labels, after.labels)
    figures["changed_prediction_fraction"] = _compute_changed_fraction(before.predictions, after.predictions)
    comparison = dict.fromkeys(COMPARISON_KEYS) | {name: value and round(value, 4) for name, value in figures.items()}
    # A corrupt input can also fail the later checks, so the first reason names the cause.
    return GateResult(comparison, reason or model_reason)


def _check_visits(published: PredictionRun, new: PredictionRun, pairs: VenuePairs) -> str | None:
    """Run `check_visits` on a sample of the venues that have at least two check-ins in both runs."""
    before, after = pairs.select_shared()
    mask = pairs.is_shared
    mask[pairs.is_shared] = np.minimum(before.checkin_counts, after.checkin_counts) >= 2
    indices = np.flatnonzero(new.labels.sample_venues(mask, MAX_SAMPLED_VENUES, "gate"))
    if len(indices) < visit_checks.MIN_VENUES:
        return None
    return visit_checks.check_visits(
        visit_checks.VisitStatistics.from_views(published.views, pairs.published_indices[indices]),
        visit_checks.VisitStatistics.from_views(new.views, indices),
    )


def _compare_scores(pairs: VenuePairs, repredictions: np.ndarray, baseline_kappa: float) -> tuple[Figures, str | None]:
    """Return the figures and the reason for refusal, from the labels of the venues that have `repredictions`."""
    is_compared = repredictions != NO_LABEL
    compared = pairs.new.take(is_compared)
    scores = score_checks.compare_macro_f1(compared.labels, compared.predictions, repredictions[is_compared])
    baseline_kappa, decay_reason = score_checks.check_decay(pairs, baseline_kappa)
    figures: Figures = {
        "venues": len(compared.labels),
        "macro_f1": scores.new,
        "published_macro_f1": scores.published,
        "kappa": score_checks.compute_kappa(pairs.new).value,
        "baseline_kappa": baseline_kappa,
    }
    return figures, (
        score_checks.check_published_labels(pairs, repredictions)
        or score_checks.check_new_model(scores)
        or score_checks.check_added_labels(pairs)
        or decay_reason
    )


def _compare_predictions(
    pairs: VenuePairs, repredictions: np.ndarray, baseline_kappa: float
) -> tuple[Figures, str | None]:
    """Return the figures and the reason for refusal, for runs with too few held-out labels for `_compare_scores`."""
    published, _ = pairs.select_shared()
    data_agreement = agreement_checks.compute_agreement(published.predictions, repredictions[pairs.is_shared])
    model_agreement = agreement_checks.compute_agreement(repredictions, pairs.new.predictions)
    figures: Figures = {
        "venues": int((repredictions != NO_LABEL).sum()),
        "data_agreement": data_agreement and data_agreement.value,
        "model_agreement": model_agreement and model_agreement.value,
        "baseline_kappa": baseline_kappa or None,  # kept for a later run with enough labels
    }
    return figures, (
        score_checks.check_held_out_count(pairs)
        or agreement_checks.check_data_agreement(data_agreement)
        or agreement_checks.check_model_agreement(model_agreement, pairs)
    )


def _predict_new_views(
    published: PredictionRun, new: PredictionRun, pairs: VenuePairs, config: Config, mask: np.ndarray, max_count: int
) -> np.ndarray:
    """Return the published model's class for a sample of about `max_count` of the new venues in `mask`.

    The other venues get NO_LABEL, as do those whose label all its members were trained on.
    """
    model, predictions = published.model, np.full(len(mask), NO_LABEL)
    mask = new.labels.sample_venues(mask, max_count, "gate")
    if mask.sum() < MIN_VENUES:  # no check would use them
        return predictions
    labels = read_labels(new.views, model.classes, new.labelling)
    context = DistributedContext(device=select_device(config.device))
    probabilities = model.predict(new.views, labels, config.reader, context, mask)
    class_indices = encode_classes(pa.array(model.classes), pairs.classes)[probabilities.argmax(axis=1)]
    predictions[mask] = np.where(np.isnan(probabilities[:, 0]), NO_LABEL, class_indices)
    return predictions


def _compute_changed_fraction(before: np.ndarray, after: np.ndarray) -> float:
    """Return the fraction of the venues with a class in both arrays whose class differs."""
    has_both = (before != NO_LABEL) & (after != NO_LABEL)
    return float((before != after)[has_both].sum() / max(has_both.sum(), 1))
