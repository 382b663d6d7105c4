"""`havana evaluate`: cross-validates models, and writes their scores as tables and charts. See docs/evaluation.md."""

from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from havana.config.settings import Config
from havana.cross_validation.charts import write_charts
from havana.cross_validation.cluster import TrialRunner
from havana.cross_validation.grid import Grid, plan_trials, select_protocols
from havana.cross_validation.prediction_files import score_prediction_file
from havana.cross_validation.scores import CSV_FLOAT_FORMAT, aggregate_results, score_fold, tabulate_results
from havana.cross_validation.store import TrialStore
from havana.cross_validation.sweep import read_sweep, run_sweep
from havana.cross_validation.tables import format_summary_table, write_tables
from havana.cross_validation.trials import GROUP_KEY_READERS, Trial
from havana.data.labels import Labelling, compute_folds, read_labels, resolve_labelling
from havana.data.views import Views
from havana.errors import CommandError, UserError, log
from havana.inference.csv_files import write_csv
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath
from havana.text.encoder import TextEncoder
from havana.text.features import cache_embeddings
from havana.training.ensemble import check_labels
from havana.training.name_heads import uses_names

FORMAT_VERSION = 1
MANIFEST_FILE = ".evaluation.json"
RESULTS_FILE = "results.csv"
FOLDS_FILE = "folds.csv"
SWEEP_FILE = "sweep.csv"
TRIAL_STORE_DIRECTORY = "cells"


def run_evaluation(
    views_directory: StoragePath,
    output_directory: Path,
    config: Config,
    grid: Grid,
    scheduler_address: str | None,
    worker_count: int | None,
    print_summary: bool = True,
) -> None:
    """Run the trials of `grid`, write the results, and score its files of predictions.

    If a trial fails, the other trials' results are written, and CommandError is raised.

    Args:
        views_directory: The views to train and test on.
        output_directory: Receives the results, and caches finished trials between runs.
        config: The base settings of every trial.
        grid: The models, protocols, folds, seeds and sweep.
        scheduler_address: The address of a running Dask scheduler, or None for a local cluster.
        worker_count: The size of the local cluster, or None for the default.
        print_summary: Whether to print the mean scores.
    """
    config.check_sections()
    if config.checkpoint:
        raise UserError("`havana evaluate` refuses the setting `checkpoint`, whose model may have seen test labels.")
    _check_worker_count(worker_count, scheduler_address)
    device = select_device("auto" if scheduler_address else config.device)  # remote workers check their own
    views = Views.open(views_directory, config.views)
    labelling = resolve_labelling(views, config)
    check_labels(read_labels(views, labelling=labelling), views)
    venues = views.read_venues("venue_id", "state", "checkins")
    protocols = [name for name in select_protocols(grid, views.has_names) if name in GROUP_KEY_READERS]
    for name in protocols:
        venues = venues.append_column(f"{name}_fold", [compute_folds(GROUP_KEY_READERS[name](views))])
    labelled_venues = venues.append_column("category", labelling.read_categories(views)).drop_null()
    scored_venues = labelled_venues.filter(labelled_venues["checkins"].to_numpy() > 0)
    if unvisited_count := len(labelled_venues) - len(scored_venues):
        log.info("%s labelled venues without check-ins are used for training, and not scored.", f"{unvisited_count:,}")
    sweep = read_sweep(grid.sweep, config)
    planned_trials = plan_trials(grid, config, list(sweep), scored_venues, views.has_names)
    file_rows = _score_prediction_files(grid, scored_venues.to_pandas(), protocols, labelling, config)

    reads_names = any(uses_names(views, trial.config) for trial in planned_trials)
    if reads_names and (encoder := TextEncoder.resolve(config.text_encoder)):  # or each worker would encode all names
        cache_embeddings(views, encoder, DistributedContext(device=device))

    output = OutputDirectory(output_directory, MANIFEST_FILE)
    with output.stage() as staging:
        assert isinstance(staging, Path)
        output.check_no_foreign_files([RESULTS_FILE, FOLDS_FILE, *[SWEEP_FILE] * bool(sweep)])
        store = TrialStore(output_directory / TRIAL_STORE_DIRECTORY, views, labelling)
        with closing(TrialRunner(views, labelling, store, scheduler_address, worker_count)) as runner:
            trials = run_sweep(planned_trials, sweep, config.seed, runner, staging / SWEEP_FILE)
            runner.run_trials(trials)
        finished_trials = [trial for trial in trials if trial in store]
        if rows := _export_and_score_folds(planned_trials, finished_trials, store, staging / "predictions") + file_rows:
            write_csv(scored_venues.drop_columns(["state", "checkins"]), staging / FOLDS_FILE)
            results = tabulate_results(rows)
            results.to_csv(staging / RESULTS_FILE, index=False, float_format=CSV_FLOAT_FORMAT)
            means, deviations = aggregate_results(results)
            write_tables(views, means, deviations, staging / "tables")
            write_charts(means, deviations, staging / "charts")
            output.commit({"kind": "evaluation", "format_version": FORMAT_VERSION, "failures": runner.failures})
            if print_summary:
                print(format_summary_table(means, deviations))
            log.info("The results are in %s.", output_directory / RESULTS_FILE)
    if runner.failures:
        raise CommandError(f"{len(runner.failures)} of the trials failed. Run the same command to retry them.")


def _score_prediction_files(
    grid: Grid, venues: pd.DataFrame, protocols: list[str], labelling: Labelling, config: Config
) -> list[dict[str, Any]]:
    """Return the rows of results.csv for `grid.prediction_files`. `venues` has a fold column per protocol."""
    if not (paths := grid.prediction_files):
        return []
    if len(protocols) != 1:
        raise UserError("--predictions requires --protocol venue or --protocol name, on whose folds they were made.")
    if len({path.name for path in paths}) < len(paths):
        raise UserError("two files of --predictions have the same name, which identifies them. Rename one.")
    venues, folds = venues.rename(columns={f"{protocols[0]}_fold": "fold"}), grid.parse_folds()
    return [
        row for path in paths for row in score_prediction_file(path, venues, protocols[0], folds, labelling, config)
    ]


def _check_worker_count(worker_count: int | None, scheduler_address: str | None) -> None:
    if worker_count is None:
        return
    if worker_count < 1:
        raise UserError(f"--workers is {worker_count}. Use 1 or more.")
    if scheduler_address:
        raise UserError("--workers sizes a local cluster, and cannot be combined with --scheduler. Omit one of them.")


def _export_and_score_folds(
    planned_trials: list[Trial], finished_trials: list[Trial], store: TrialStore, directory: Path
) -> list[dict[str, Any]]:
    """Write a CSV of predictions per model, protocol, fold and seed, and return the rows of results.csv."""
    directory.mkdir()
    finished_by_name = _group_by_file_name(finished_trials)
    rows: list[dict[str, Any]] = []
    for file_name, trials in _group_by_file_name(planned_trials).items():
        if results := [(trial, store.read_predictions(trial)) for trial in finished_by_name[file_name]]:
            write_csv(pa.concat_tables(predictions for _, predictions in results), directory / file_name)
            rows += score_fold(results, is_complete=len(results) == len(trials))
    return rows


def _group_by_file_name(trials: list[Trial]) -> defaultdict[str, list[Trial]]:
    """Under --per-state, the trials of all states share one file."""
    groups = defaultdict(list)
    for trial in trials:
        groups[f"{trial.file_stem}-{trial.protocol}-fold{trial.fold}-seed{trial.config.seed}.csv"].append(trial)
    return groups
