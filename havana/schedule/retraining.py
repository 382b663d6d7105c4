"""Decides whether a scheduled run trains a model, or predicts with the published one. See docs/schedules.md."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from havana.common.hashing import MODEL_CODE, hash_source_code, hash_values
from havana.common.output_files import MODEL_MANIFEST
from havana.config.checkpoint import read_checkpoint_id
from havana.config.settings import Config
from havana.data import venue_identity
from havana.data.labels import Labelling, Labels, read_labels
from havana.data.views import Views
from havana.errors import UserError, log
from havana.inference.stored_predictions import parse_relative_path, read_predictions_manifest
from havana.metrics.scores import MIN_VENUES, compute_macro_f1
from havana.runtime.distributed import DistributedContext
from havana.schedule.score_checks import MAX_MACRO_F1_DROP
from havana.schema import EMBEDDING_CACHE
from havana.storage.output import Manifest, OutputDirectory
from havana.storage.paths import StoragePath, copy_files, list_files_recursively
from havana.storage.schedule_root import RunPlan
from havana.text.encoder import TextEncoder
from havana.training.model import TrainedModel
from havana.training.model_files import open_model

RECORD_KEY = "schedule"  # in model.json
MAX_COUNT_CHANGE = 0.2
MAX_HOUR_DISTANCE = 0.05  # total variation distance
MAX_NEW_LABEL_FRACTION = 0.1
MAX_SCORED_VENUES = 20_000


@dataclass(frozen=True)
class TrainingRecord:
    """The day, the settings and the data of a scheduled training. The field names are keys in model.json."""

    run_date: str
    settings_fingerprint: str
    data_schema: dict[str, Any]  # any change requires a new model
    counts: dict[str, int]
    hour_fractions: list[float]  # of the check-ins, by hour on weekdays and then on weekends

    @classmethod
    def from_run(
        cls,
        plan: RunPlan,
        views: Views,
        labels: Labels,
        labelling: Labelling,
        config: Config,
        encoder: TextEncoder | None,
    ) -> Self:
        """Return the record that a model would get from a training in the run of `plan`."""
        input_settings = {key: value for key, value in views.manifest["input"].items() if key not in ("since", "until")}
        settings_fingerprint = hash_values(
            *(config.model, config.seed, config.training.model_dump(), read_checkpoint_id(config), asdict(labelling)),
            *(input_settings, views.manifest["settings"], views.manifest.get("mask_coordinates")),
            *(encoder and encoder.sha256, hash_source_code(*MODEL_CODE)),
        )
        data_schema = {
            "states": sorted(views.manifest["states"]),
            "classes": labels.classes,
            "input columns": [views.has_names, views.has_durations],
        }
        hours = pc.list_flatten(views.read_table("venues", "hours")["hours"]).to_numpy()
        hour_counts = hours.reshape(views.venue_count, -1).sum(axis=0)
        counts = {"check-ins": views.checkin_count, "venues": views.venue_count, "labels": int(labels.known.sum())}
        hour_fractions = (hour_counts / hour_counts.sum()).tolist()
        return cls(plan.run_date.isoformat(), settings_fingerprint, data_schema, counts, hour_fractions)

    def describe_change(self, trained_record: Self, retrain_days: int) -> str | None:
        """Return why the model with `trained_record` is outdated for this run, or None."""
        age_days = (date.fromisoformat(self.run_date) - date.fromisoformat(trained_record.run_date)).days
        if not 0 <= age_days < retrain_days:
            return f"the published model is of {trained_record.run_date}"
        if self.settings_fingerprint != trained_record.settings_fingerprint:
            return "the settings, the corrections or HAVANA have changed"
        for name, value in self.data_schema.items():
            if value != trained_record.data_schema[name]:
                return f"the {name} have changed"
        for name, count in self.counts.items():
            if abs(count - trained_record.counts[name]) > MAX_COUNT_CHANGE * trained_record.counts[name]:
                return f"the {name} went from {trained_record.counts[name]:,} to {count:,}"
        distance = np.abs(np.subtract(self.hour_fractions, trained_record.hour_fractions)).sum() / 2
        if distance > MAX_HOUR_DISTANCE:
            return f"{distance:.0%} of the check-ins are in other hours"
        return None


def find_current_model(
    plan: RunPlan,
    record: TrainingRecord,
    views: Views,
    labelling: Labelling,
    config: Config,
    context: DistributedContext,
) -> StoragePath | None:
    """Return the directory of the published model if the run of `plan` may use it, or else log why not.

    This is a collective call. `record` describes `views`.
    """
    if not plan.retrain_days or not plan.previous_directory:
        return None
    path, reason = context.broadcast_object(
        _check_published_model(plan.previous_directory, plan.retrain_days, record) if context.rank == 0 else ("", None)
    )
    directory = parse_relative_path(path, plan.previous_directory)
    if not reason:
        model = open_model(directory).with_configured_encoder(config, views)
        reason = context.broadcast_object(_describe_label_drift(model, views, labelling, config.reader, context))
    if reason:
        log.info("Training a new model, because %s.", reason)
    return None if reason else directory


def copy_model(source_directory: StoragePath, staging_directory: StoragePath) -> Manifest:
    """Copy the files of a model, and return its manifest. With a copy, a run needs no file of another run."""
    manifest = OutputDirectory(source_directory, MODEL_MANIFEST).read_manifest() or {}
    copy_files(source_directory, staging_directory, manifest["files"])
    return manifest


def copy_name_embeddings(plan: RunPlan, views: Views) -> None:
    """Start the cache of `views` with that of the published run, so that only new names are encoded."""
    target = views.directory / EMBEDDING_CACHE
    if plan.previous_directory and not list_files_recursively(target):
        source = plan.previous_directory / "views" / EMBEDDING_CACHE
        copy_files(source, target, list_files_recursively(source))


def _check_published_model(
    run_directory: StoragePath, retrain_days: int, record: TrainingRecord
) -> tuple[str, str | None]:
    """Return the path of the model relative to `run_directory`, and the reason if `record` requires a new one."""
    with suppress(UserError):
        path = read_predictions_manifest(run_directory)["model"]["path"]
        open_model(directory := parse_relative_path(path, run_directory))
        if values := (OutputDirectory(directory, MODEL_MANIFEST).read_manifest() or {}).get(RECORD_KEY):
            return path, record.describe_change(TrainingRecord(**values), retrain_days)
    return "", "the published model is damaged, or was not trained by a schedule"


def _describe_label_drift(
    model: TrainedModel, views: Views, labelling: Labelling, reader: str, context: DistributedContext
) -> str | None:
    """Return a reason if many labels are new to `model`, or if it predicts them worse than after its training."""
    labels = read_labels(views, model.classes, labelling)
    is_new = ~np.isin(labels.keys[labels.known], model.statistics[venue_identity.KEYS])
    if is_new.sum() > MAX_NEW_LABEL_FRACTION * len(is_new):
        return f"{is_new.mean():.0%} of the labelled venues are new"
    if not (trained_f1 := model.metrics.get("macro_f1")):
        return None
    mask = labels.sample_venues(labels.known, MAX_SCORED_VENUES, "drift")
    probabilities = model.predict(views, labels, reader, context, mask)
    if (is_scored := ~np.isnan(probabilities[:, 0])).sum() < MIN_VENUES:
        return None
    f1 = compute_macro_f1(labels.targets[mask][is_scored], probabilities[is_scored].argmax(axis=1))
    return (
        f"the published model's macro F1 fell from {trained_f1:.3f} to {f1:.3f}"
        if trained_f1 - f1 > MAX_MACRO_F1_DROP
        else None
    )
