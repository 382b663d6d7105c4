"""`havana plan`, `publish`, `fail` and `rollback`: the commands around the steps of a scheduled run."""

import os
from dataclasses import replace
from typing import Any

from havana.common import output_files
from havana.common.hashing import TRANSFER_DATA, hash_files, hash_source_code, hash_values
from havana.common.inputs.date_partitions import list_period_inputs
from havana.common.inputs.error_reasons import add_redacted_reason
from havana.common.inputs.listing import Listing, warn_skipped_files
from havana.config.checkpoint import read_checkpoint_id
from havana.config.settings import Config
from havana.errors import QualityGateError, UserError, log
from havana.spark.build_cache import compute_build_fingerprint
from havana.storage.paths import StoragePath, parse_path, resolve_path
from havana.storage.schedule_root import RUNS_DIRECTORY, Pointer, ScheduleRoot, build_summary

SOURCE_PATTERNS = ("havana/**/*.py", "havana/report/assets/*/*", "havana/text/*.parquet", *TRANSFER_DATA)
FINGERPRINT_LENGTH = 12


def plan_run(inputs: list[str], root_directory: StoragePath, states: str | None, config: Config) -> StoragePath | None:
    """Return the directory for the next run, or None if its input and settings are those of the last published run.

    The retries of a run get the same directory.

    Raises:
        QualityGateError: The same run was already refused against the published one.
    """
    if not os.environ.get("HAVANA_KEY"):
        raise UserError("a scheduled job needs HAVANA_KEY, so that every machine computes the same user pseudonyms.")
    config.check_sections()
    root = ScheduleRoot(resolve_path(root_directory))
    with root.lock_pointer() as pointer:
        with add_redacted_reason([*inputs, *config.input.venues]):
            listing = list_period_inputs(inputs, config.input)
            warn_skipped_files(listing.skipped)
            fingerprint = _compute_run_fingerprint(listing, states, config)
        if pointer.last_published and pointer.last_published.endswith(fingerprint):
            log.info("Input and settings are those of %s, so there is nothing to do.", pointer.last_published)
            root.write_summary(build_summary("unchanged", pointer.last_published, published=pointer.run))
            return None
        run = f"{RUNS_DIRECTORY}/{pointer.publications + 1:04}-{fingerprint}"
        summary = root.read_run_summary(run)
        if summary.get("status") == "refused" and summary["published"] == pointer.run:
            root.write_summary(summary | build_summary("refused", run))
            raise _create_gate_error(root.directory / run, summary["reason"])
        period = {"since": config.input.since, "until": config.input.until}
        root.write_plan(run, config.input.run_date, pointer.run, retrain_days=config.retrain_days, **period)
        root.write_summary(build_summary("started", run, published=pointer.run))
        return root.directory / run


def publish_run(
    run_directory: StoragePath, force: bool, config: Config, keep_count: int | None = None
) -> dict[str, Any]:
    """Point current.json at `run_directory`, and return the summary. With `keep_count`, delete the older runs.

    Raises:
        QualityGateError: The run fails the comparison with the published one. `force` skips that comparison.
    """
    # These load torch, which `plan_run` must not wait for.
    from havana.inference.prediction_run import PredictionRun
    from havana.inference.stored_predictions import read_published_predictions
    from havana.schedule.changes import list_changes, write_changes
    from havana.schedule.gate import compare_runs, describe_run
    from havana.schedule.retention import list_expired_runs, remove_run

    if keep_count is not None and keep_count < 1:
        raise UserError(f"--keep is {keep_count}, but must be at least 1. Omit it to keep all runs.")
    root, run = ScheduleRoot.from_run_directory(run_directory)
    new = PredictionRun.open(run_directory := root.directory / run)
    details = describe_run(new)
    with root.lock_pointer() as pointer:
        published_summary = root.read_run_summary(pointer.run) if pointer.run else {}
        comparison = published_summary.get("comparison") if published_summary.get("status") == "published" else None
        if pointer.run == run:  # a retry keeps its comparison, which holds the baseline for the next run
            details |= {"comparison": None if force else comparison, "changes": published_summary.get("changes")}
        else:
            published_directory = root.directory / pointer.run if pointer.run else None
            if published_directory and not force:
                published = PredictionRun.open(published_directory)
                details["comparison"], reason = compare_runs(new, published, comparison, config)
                if reason:
                    summary = build_summary("refused", run, published=pointer.run, reason=reason, **details)
                    root.write_run_summary(root.write_summary(summary))
                    raise _create_gate_error(run_directory, reason)
            previous_predictions = read_published_predictions(published_directory) or new.predictions[:0]
            details["changes"] = write_changes(list_changes(previous_predictions, new.predictions), run_directory)
            previous_runs = [*pointer.former, pointer.run] if pointer.run else []
            pointer = Pointer(run, previous_runs, run, pointer.publications + 1)

        expired_runs = list_expired_runs(root.directory, pointer, keep_count) if keep_count else []
        # The pointer comes last, so that a kill cannot leave a published run without its summary.
        root.write_run_summary(summary := build_summary("published", run, published=run, **details))
        root.write_pointer(replace(pointer, former=[name for name in pointer.former if name not in expired_runs]))
        root.write_summary(summary)
        log.info("%s is published.", run_directory)
        for expired_run in expired_runs:
            remove_run(root.directory / expired_run)
    return summary


def fail_run(run_directory: StoragePath, step: str, reason: str) -> None:
    """Set the status `failed` for a `step` that could not do so itself, as after SIGKILL."""
    root, run = ScheduleRoot.from_run_directory(run_directory)
    root.record_failure(run, step, reason)


def roll_back_run(root_directory: StoragePath) -> dict[str, Any]:
    """Point current.json at the previously published run, and return the summary."""
    root = ScheduleRoot(resolve_path(root_directory))
    with root.lock_pointer() as pointer:
        if not pointer.former or not (root.directory / pointer.former[-1] / output_files.MANIFEST).exists():
            raise UserError(f"{root_directory} holds no former run to roll back to.")
        *older_runs, previous_run = pointer.former
        root.write_pointer(replace(pointer, run=previous_run, former=older_runs))
        log.info("%s is published again.", root.directory / previous_run)
        return root.write_summary(build_summary("rolled back", pointer.run, published=previous_run))


def _compute_run_fingerprint(listing: Listing, states: str | None, config: Config) -> str:
    """Return a hash of everything that determines a run's results."""
    labels_hash = hash_files(map(parse_path, config.labels))
    # `labels` and `taxonomy` are paths, whose files count by content. The other exclusions do not define the result.
    settings = config.model_dump(exclude={"spark", "reader", "device", "checkpoint_seconds", "labels", "taxonomy"})
    build_fingerprint = compute_build_fingerprint(listing, states, config)
    fingerprint = hash_values(
        build_fingerprint, settings, labels_hash, read_checkpoint_id(config), hash_source_code(*SOURCE_PATTERNS)
    )
    return fingerprint[:FINGERPRINT_LENGTH]


def _create_gate_error(run_directory: StoragePath, reason: str) -> QualityGateError:
    return QualityGateError(
        f"{run_directory} is not published: {reason}. To publish it anyway: havana publish --force {run_directory}"
    )
