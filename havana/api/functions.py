"""One function per command. Each imports its command when it runs, because torch and Dask take seconds to load.

`checkins` is a pandas or GeoPandas DataFrame, or one or more paths, globs or s3:// addresses. `config` is the path of a
YAML file. `settings` are its keys and the command's flags, of which `venues`, `labels` and `taxonomy` take DataFrames.
Invalid input raises `UserError`.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from havana.api.call_context import Checkins, open_call_context
from havana.api.results import Annotation, Evaluation, Model
from havana.api.venue_ids import format_venue_id, restore_venue_ids
from havana.commands.annotate import run_annotation
from havana.commands.build import run_build, run_staypoints
from havana.common.inputs.formats.arrow_columns import DTYPES_KEY
from havana.config.arguments import join_flag_values
from havana.errors import UserError, translate_os_errors
from havana.storage.parquet import open_parquet
from havana.storage.paths import PathSource, StoragePath, parse_path


def annotate(
    checkins: Checkins,
    output: PathSource | None = None,
    *,
    states: str | Iterable[str] | None = None,
    overwrite: bool = False,
    config: PathSource | None = None,
    **settings: Any,
) -> Annotation:
    """Return a category for every venue, as `havana annotate` predicts it.

    Args:
        checkins: Check-ins, stay points or GPS points.
        output: The output directory. If None, no file remains on disk.
        states: The state codes to keep. None keeps all venues.
        overwrite: Whether to replace views in `output` that were built from other input.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `utc=True` or `labels=corrections`.
    """
    with open_call_context(config, settings) as call:
        (inputs, name), directory = call.stage_checkins(checkins), call.choose_output(output)
        run_annotation(inputs, directory, call.config, join_flag_values(states), overwrite, name)
        return Annotation.read_directory(directory, is_temporary=not output)


def generate_staypoints(
    points: Checkins, output: PathSource | None = None, *, config: PathSource | None = None, **settings: Any
) -> pd.DataFrame:
    """Return `user, started_at, finished_at, latitude, longitude, venue_id`, as `havana staypoints` writes them.

    Args:
        points: GPS points, or stay points without venue ids.
        output: A .parquet file. If None, no file remains on disk.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `venues=pois` or `stay_distance_m=50`.
    """
    with open_call_context(config, settings) as call:
        (inputs, name), path = call.stage_checkins(points), call.choose_output(output, ".parquet")
        run_staypoints(inputs, path, call.config, name)
        with open_parquet(path) as file:
            stays, dtypes = file.read().to_pandas(), json.loads(file.schema_arrow.metadata[DTYPES_KEY])
        return stays.assign(venue_id=restore_venue_ids(stays["venue_id"], dtypes))


def build_views(
    checkins: Checkins,
    output: PathSource,
    *,
    states: str | Iterable[str] | None = None,
    overwrite: bool = False,
    config: PathSource | None = None,
    **settings: Any,
) -> StoragePath:
    """Build the views as `spark-submit spark_jobs/build_views.py` does, and return their directory.

    Args:
        checkins: Check-ins, stay points or GPS points.
        output: The directory for the views.
        states: The state codes to keep. None keeps all venues.
        overwrite: Whether to replace views that were built from other input.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `venues=pois` or `since="2024-01-01"`.
    """
    with open_call_context(config, settings) as call:
        (inputs, name), directory = call.stage_checkins(checkins), parse_path(output)
        run_build(inputs, directory, call.config, join_flag_values(states), overwrite, name)
        return directory


def train_model(views: PathSource, output: PathSource, *, config: PathSource | None = None, **settings: Any) -> Model:
    """Train and store a model as `torchrun havana/train.py` does, in this process, and return it.

    Args:
        views: The directory of the views.
        output: The directory for the model.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `model="havana"` or `labels=corrections`.
    """
    with open_call_context(config, settings) as call:
        from havana.commands.train import train

        train(parse_path(views), parse_path(output), call.config)
        return load_model(output)


@translate_os_errors()
def load_model(directory: PathSource) -> Model:
    """Return the stored model in `directory`, after reading all its files. None of them can run code."""
    from havana.training.model_files import open_model

    model = open_model(path := parse_path(directory))
    return Model(path, model.name, model.classes, model.metrics)


def predict_categories(
    views: PathSource,
    model: Model | PathSource,
    output: PathSource | None = None,
    *,
    config: PathSource | None = None,
    **settings: Any,
) -> Annotation:
    """Return a category for every venue, as `havana predict` gives it.

    Args:
        views: The directory of the views, with or without labels.
        model: The result of `train_model` or `load_model`, or its directory.
        output: The directory for the predictions and the report. If None, no file remains on disk.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `mask_coordinates=500`.
    """
    with open_call_context(config, settings) as call:
        from havana.commands.predict import predict

        directory, checkpoint = call.choose_output(output), model.directory if isinstance(model, Model) else model
        predict(parse_path(views), parse_path(checkpoint), directory, call.config)
        return Annotation.read_directory(directory, is_temporary=not output)


def evaluate_models(
    views: PathSource,
    output: PathSource | None = None,
    *,
    models: str | Iterable[str | type] | None = None,
    predictions: pd.DataFrame | PathSource | list[pd.DataFrame | PathSource] | None = None,
    protocol: str | Iterable[str] = "venue",
    folds: str | Iterable[int] | None = None,
    seeds: int = 1,
    per_state: bool = False,
    sweep: PathSource | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    config: PathSource | None = None,
    **settings: Any,
) -> Evaluation:
    """Cross-validate models as `havana evaluate` does, and return the rows of results.csv.

    Args:
        views: The directory of the views.
        output: A local directory for the results and the cache of trials. If None, no file remains on disk.
        models: Names of built-in models, and your own as importable classes or as `package.module:Class`.
        predictions: Tables of `venue_id, predicted_category` that were made elsewhere on the same folds.
        protocol: Any of `venue`, `name` and `paper`.
        folds: The folds to run, from 0 to 4. None runs all.
        seeds: The number of seeds for each trial.
        per_state: Whether to train on each state separately.
        sweep: The path of a YAML file with lists of settings to tune.
        workers: The number of local processes.
        scheduler: The address of a running Dask scheduler.
        config: The path of a YAML config file.
        **settings: Flags and config keys, such as `taxonomy=table`.

    Raises:
        CommandError: A trial has failed. `output` then holds the results of the others.
    """
    with open_call_context(config, settings) as call:
        from havana.commands.evaluate import RESULTS_FILE, run_evaluation
        from havana.cross_validation.grid import Grid

        if not isinstance(directory := call.choose_output(output), Path):
            raise UserError(f"`output` is {output}, but a local or mounted path is required.")
        prediction_paths = tuple(map(parse_path, call.stage_tables("predictions", predictions)))
        options = (_join_values(models), _join_values(protocol) or "venue", _join_values(folds), seeds, per_state)
        grid = Grid(*options, parse_path(sweep) if sweep else None, prediction_paths)
        run_evaluation(parse_path(views), directory, call.config, grid, scheduler, workers, print_summary=False)
        return Evaluation(pd.read_csv(directory / RESULTS_FILE))


@translate_os_errors()
def explain_venue(venue_id: object, output: Annotation | PathSource = "out") -> str:
    """Return the text that `havana explain` prints.

    Args:
        venue_id: An id from the predictions, in any dtype.
        output: The directory of the predictions, or a result that was given one.
    """
    from havana.commands import explain

    if not (directory := output.directory if isinstance(output, Annotation) else parse_path(output)):
        raise UserError("these predictions were not stored. Pass `output=` to the function that made them.")
    return explain.explain_venue(directory, format_venue_id(venue_id))


def _join_values(values: object) -> str | None:
    """Return a value or several in the form of a flag, where a class is `module:Class`."""
    if values is None:
        return None
    items = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return ",".join(f"{item.__module__}:{item.__qualname__}" if isinstance(item, type) else str(item) for item in items)
