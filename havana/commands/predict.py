"""`havana predict`: runs a trained model on views. Under torchrun, each rank scores one shard of the rows."""

from contextlib import nullcontext

import numpy as np

from havana.common import output_files
from havana.config.settings import Config
from havana.data.labels import Labels, read_labels, resolve_labelling
from havana.data.views import Views
from havana.errors import log
from havana.inference.edit_protection import (
    FILE_HASHES_KEY,
    check_replaceable,
    hash_output_files,
    remove_private_review,
)
from havana.inference.fine_columns import add_fine_level_columns
from havana.inference.output_tables import write_output_tables
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import build_prediction_table, read_venue_columns
from havana.inference.review_lists import LABEL_NEXT_KEY, select_venues_to_label
from havana.inference.stability import keep_published_categories
from havana.inference.stored_labelling import inherit_labelling
from havana.inference.stored_predictions import read_published_predictions
from havana.report.influence import compute_attributions
from havana.report.page import render_report
from havana.runtime.distributed import init_distributed
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath, write_json
from havana.storage.schedule_root import read_run_plan
from havana.training.batch_loader import BatchLoader
from havana.training.model import TrainedModel
from havana.training.model_files import open_model


def predict(
    views_directory: StoragePath,
    checkpoint: StoragePath,
    output_directory: StoragePath,
    config: Config,
    loader: BatchLoader | None = None,
) -> None:
    """Write the predictions, the review lists and the report of the model in `checkpoint` to `output_directory`.

    `loader` is the result of `train` for this model and these views, if there is one.
    """
    if "views" in config.model_fields_set:  # raises if the views were built with other settings
        Views.open(views_directory, config.views)
    model = open_model(checkpoint)
    views = Views.open(views_directory, model.views, "the model")
    model = model.with_configured_encoder(config, views)
    output = OutputDirectory(output_directory, output_files.MANIFEST)
    with (
        init_distributed(config.device) as context,
        output.stage() if context.rank == 0 else nullcontext() as staging_directory,
    ):
        if staging_directory:
            check_replaceable(output)
        with views.require_unchanged():
            labelling = resolve_labelling(views, config, inherit_labelling(model, views, config))
            labels = read_labels(views, model.classes, labelling)
            _warn_model_limits(model, views, labels)
            log.info("predicting %s venues", f"{views.venue_count:,}")
            loader = loader or model.create_loader(views, config.reader, context)
            probabilities = model.predict(views, labels, config.reader, context, loader=loader)
            if not staging_directory:
                return

            venues = read_venue_columns(views, labelling, config.mask_coordinates)
            plan = read_run_plan(output_directory)
            if plan and (published := read_published_predictions(plan.previous_directory)):
                keep_published_categories(
                    probabilities, venues, published, model.classes, model.calibration, config.category_margin
                )
            predictions = build_prediction_table(venues, probabilities, model.classes, model.calibration)
            if model.fine_level:
                predictions = add_fine_level_columns(predictions, model, views, labels, loader)
            # A model's metrics hold only for the views and labels that it was trained on.
            is_training_data = model.trained_on.get("views") == views.id and model.labelling == labelling
            metrics = model.metrics if is_training_data else None
            mask_metres = max(config.mask_coordinates or 0, views.manifest.get("mask_coordinates") or 0) or None
            run = PredictionRun(views, labels, predictions, mask_metres, labelling, model, metrics)
            log.info("writing the predictions, the review lists and the report")
            label_next = select_venues_to_label(run, loader)
            _write_outputs(run, loader, label_next, staging_directory, config)
        check_replaceable(output)  # again, for edits made during the run
        manifest = run.build_manifest(output_directory, checkpoint)
        manifest |= {LABEL_NEXT_KEY: label_next.tolist(), "basemap": config.basemap.model_dump()}  # for `havana review`
        remove_private_review(output_directory)  # its download would lack the corrections of this run
        output.commit(manifest | {FILE_HASHES_KEY: hash_output_files(staging_directory)})
    predicted_count = (run.has_prediction & ~labels.given).sum()
    log.info("Predicted a category for %s unlabelled venues, of %s.", f"{predicted_count:,}", f"{len(venues):,}")
    log.info(
        "The predictions are in %s, and the report is %s.",
        output_directory / output_files.CSV,
        output_directory / output_files.REPORT,
    )


def _warn_model_limits(model: TrainedModel, views: Views, labels: Labels) -> None:
    if model.uses_names and not views.has_names:
        log.warning("warning: the model was trained with venue names, and these views have none.")
    if views.has_names and not model.uses_names:
        log.info("The model was trained without names, so it does not read those of these views.")
    if model.trained_on.get("has_durations") and not views.has_durations:
        log.warning("warning: the model was trained on visits with durations, and these views have none.")
    if unknown_count := (labels.given & ~labels.known).sum():
        log.warning(
            "warning: %s of %s labelled venues have a category that the model does not know.",
            *(f"{unknown_count:,}", f"{labels.given.sum():,}"),
        )
    if model.calibration is None:
        log.warning("warning: the model has too few labels to calibrate confidence or give likely_categories.")


def _write_outputs(
    run: PredictionRun, loader: BatchLoader, label_next: np.ndarray, directory: StoragePath, config: Config
) -> None:
    write_output_tables(run, label_next, directory)
    if run.metrics:
        write_json(directory / output_files.METRICS, run.metrics)
    attributions = compute_attributions(run, loader)
    attributions.write_file(directory)
    report = render_report(run, attributions, label_next, config.basemap, config.private_report)
    (directory / output_files.REPORT).write_bytes(report.encode())
