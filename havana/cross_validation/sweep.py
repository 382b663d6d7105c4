"""Hyperparameter grid search. Each fold selects its settings on a validation split of its own training labels."""

import json
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd

from havana.config.models import is_external_model
from havana.config.settings import Config, read_yaml
from havana.cross_validation.cluster import TrialRunner
from havana.cross_validation.grid import parse_models
from havana.cross_validation.scores import CSV_FLOAT_FORMAT, score_predictions
from havana.cross_validation.trials import Trial
from havana.errors import UserError, log
from havana.storage.paths import StoragePath

MAX_COMBINATIONS = 10_000

Sweep = dict[str, list[dict[str, Any]]]  # the candidate settings, by model name


def read_sweep(path: StoragePath | None, config: Config) -> Sweep:
    """Return every combination of the values that the YAML file at `path` lists per model and setting.

    Each combination is validated against `config` here, so that an invalid value fails before any training.
    """
    sweep = {}
    for section, settings in read_yaml(path).items():
        model = parse_models(str(path), section if is_external_model(str(section)) else str(section).replace("_", "-"))[
            0
        ]
        if not isinstance(settings, dict) or not settings or [] in settings.values():
            raise UserError(f"{path} must list values for {model}, as in `{model}: {{learning_rate: [0.003, 0.01]}}`.")
        value_lists = [values if isinstance(values, list) else [values] for values in settings.values()]
        if (count := prod(map(len, value_lists))) > MAX_COMBINATIONS:
            raise UserError(
                f"{path} has {count:,} combinations for {model}, and the limit is {MAX_COMBINATIONS:,}. "
                "List fewer values."
            )
        sweep[model] = [dict(zip(settings, values, strict=True)) for values in product(*value_lists)]
        for candidate in sweep[model]:
            config.with_overrides(model=model).with_training(candidate, path)
    return sweep


def run_sweep(trials: list[Trial], sweep: Sweep, seed: int, runner: TrialRunner, csv_path: Path) -> list[Trial]:
    """Return `trials` with the settings that have the best validation macro F1.

    A trial of a model outside `sweep` is returned unchanged. One with no scored candidate is dropped, and
    `runner.failures` has the cause.

    Args:
        trials: The planned trials.
        sweep: The result of `read_sweep`.
        seed: The seed of all validation trials. Trials that differ only in their seed share one search.
        runner: Runs and stores the validation trials.
        csv_path: Receives the score of every candidate, if there is any.
    """
    validation_trials = [
        candidate for trial in trials if trial.config.seed == seed for candidate in _list_candidates(trial, sweep, seed)
    ]
    if not validation_trials:
        return trials
    runner.run_trials(validation_trials)
    scores = {
        str(trial): score_predictions(predictions)["macro_f1"]
        for trial in validation_trials
        if trial in runner.store and len(predictions := runner.store.read_predictions(trial))
    }
    _write_validation_scores(validation_trials, scores, csv_path)

    tuned_trials = [trial for trial in trials if trial.config.model not in sweep]
    for trial in trials:
        candidates = _list_candidates(trial, sweep, seed)
        if scored_candidates := [candidate for candidate in candidates if str(candidate) in scores]:
            best = max(scored_candidates, key=lambda candidate: scores[str(candidate)])
            tuned_trials.append(_apply_settings(trial, best.hyperparameters))
        elif any(candidate in runner.store for candidate in candidates):
            runner.failures.append(f"{trial}: the validation split has no labelled venue. Add labels, or omit --sweep.")
            log.error("failed: %s", runner.failures[-1])
    return tuned_trials


def _list_candidates(trial: Trial, sweep: Sweep, seed: int) -> list[Trial]:
    validation_trial = replace(trial, config=trial.config.with_overrides(seed=seed), is_validation=True)
    return [_apply_settings(validation_trial, settings) for settings in sweep.get(trial.config.model, [])]


def _apply_settings(trial: Trial, settings: dict[str, Any]) -> Trial:
    return replace(trial, config=trial.config.with_training(settings), hyperparameters=settings)


def _write_validation_scores(trials: list[Trial], scores: dict[str, float], csv_path: Path) -> None:
    rows = [
        {
            "model": trial.config.model,
            "protocol": trial.protocol,
            "state": trial.state,
            "fold": trial.fold,
            "settings": json.dumps(trial.hyperparameters),
            "validation_macro_f1": scores.get(str(trial)),
        }
        for trial in trials
    ]
    pd.DataFrame(rows).to_csv(csv_path, index=False, float_format=CSV_FLOAT_FORMAT)
