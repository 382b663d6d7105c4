"""Trains a model on the views and stores it."""

from contextlib import nullcontext, suppress
from dataclasses import asdict

from havana.common.hashing import hash_values
from havana.common.names import format_truncated_list
from havana.common.output_files import METRICS, MODEL_MANIFEST
from havana.common.taxonomy import find_unknown_categories
from havana.config.checkpoint import read_checkpoint_id
from havana.config.settings import Config
from havana.data.labels import Labels, resolve_labelling
from havana.data.views import Views
from havana.errors import UserError, log
from havana.metrics.scores import format_metrics_summary
from havana.runtime.distributed import init_distributed
from havana.schedule import retraining
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath, parse_path, resolve_path
from havana.storage.schedule_root import read_run_plan
from havana.text.encoder import TextEncoder
from havana.training.batch_loader import BatchLoader
from havana.training.checkpoints import CheckpointManager
from havana.training.ensemble import check_trainable, train_model
from havana.training.model_files import open_model, write_model_files
from havana.training.name_heads import uses_names
from havana.training.transfer.classes import read_training_labels


def train(views_directory: StoragePath, output_directory: StoragePath, config: Config) -> BatchLoader | None:
    """Train `config.model` and commit it to `output_directory`. Under torchrun, only rank 0 writes.

    It resumes from the checkpoints in that directory, and does nothing if the model there is current. Otherwise it
    returns the loader of the views, with which `predict` need not compute their features again.
    In a scheduled run, it may copy the published model instead.
    """
    config.check_sections()
    if config.checkpoint and resolve_path(parse_path(config.checkpoint)) == resolve_path(output_directory):
        raise UserError(
            f"--checkpoint {config.checkpoint} is the model that this run replaces. Pass a copy, or omit it."
        )
    views, output = Views.open(views_directory, config.views), OutputDirectory(output_directory, MODEL_MANIFEST)
    with init_distributed(config.device) as context, output.stage() if context.rank == 0 else nullcontext() as staging:
        if staging:
            output.check_no_foreign_files([METRICS])
        with views.require_unchanged():
            labelling = resolve_labelling(views, config)
            labels = read_training_labels(views, config, labelling)
            check_trainable(labels, views, config)  # before any download
            if not labels.known.any():
                _log_missing_labels(views, labels, config)
            encoder = TextEncoder.resolve(config.text_encoder) if uses_names(views, config) else None
            checkpoints = CheckpointManager(output_directory, views, labels, config, context, encoder)
            fingerprint = hash_values(
                checkpoints.fingerprint, asdict(labelling), config.reader, read_checkpoint_id(config)
            )
            if context.broadcast_object(bool(staging) and _is_model_current(output, fingerprint)):
                log.info("The model in %s is already trained on these views, labels and settings.", output_directory)
                return None
            schedule_entry = {}
            if plan := read_run_plan(output_directory.parent):
                if staging and encoder:
                    retraining.copy_name_embeddings(plan, views)
                record = retraining.TrainingRecord.from_run(plan, views, labels, labelling, config, encoder)
                if source := retraining.find_current_model(plan, record, views, labelling, config, context):
                    if staging:
                        output.commit(retraining.copy_model(source, staging) | {"fingerprint": fingerprint})
                    log.info("The published model is current, so this run only predicts.")
                    return None
                schedule_entry = {retraining.RECORD_KEY: asdict(record)}
            model = train_model(views, labels, config, context, checkpoints, labelling)
            if labelling.taxonomy:
                model.metrics["unknown_categories"] = find_unknown_categories(
                    labelling.taxonomy, views.count_categories()
                )
        if staging:
            manifest = write_model_files(model, staging) | {"seed": config.seed, "fingerprint": fingerprint}
            output.commit(manifest | schedule_entry)
            checkpoints.remove_checkpoints()
    log.info("%s", format_metrics_summary(model.metrics))
    return model.training_loader


def _log_missing_labels(views: Views, labels: Labels, config: Config) -> None:
    log.info(
        "No venue has a label in the classes %s. The predictions come from %s%s.",
        format_truncated_list(labels.classes),
        f"the model in {config.checkpoint}" if config.checkpoint else "the pretrained model",
        " and the venues' names" * uses_names(views, config),
    )
    if not labels.given.any() and (columns := views.possible_label_columns):
        log.warning(
            "warning: these columns were ignored: %s. If one holds the labels, pass --columns category=NAME.",
            format_truncated_list(columns),
        )


def _is_model_current(output: OutputDirectory, fingerprint: str) -> bool:
    """Return whether `output` has an intact model with `fingerprint`, so that a restarted job can skip training."""
    with suppress(UserError):  # a damaged model is trained again
        if (output.read_manifest() or {}).get("fingerprint") == fingerprint:
            open_model(output.directory)
            return True
    return False
