"""Expands the flags of `havana evaluate` into a list of trials."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import product

import pyarrow as pa

from havana.common.names import format_truncated_list
from havana.config.models import is_external_model
from havana.config.settings import Config
from havana.cross_validation.trials import ALL_STATES, PROTOCOLS, Trial, supports_protocol
from havana.data.labels import TEST_FOLDS
from havana.errors import UserError, log
from havana.models import MODELS, find_model
from havana.storage.paths import StoragePath

MAX_SEEDS = 1000
MIN_STATE_LABELS = 100  # with fewer, a fold has too few venues to train or test on
NO_NAMES_MESSAGE = "requires venue names, and the views have none. Build them from input with a `name` column"


@dataclass(frozen=True)
class Grid:
    """The flags that span the grid. `models`, `protocols` and `folds` are comma-separated lists."""

    models: str | None = None
    protocols: str = "venue"
    folds: str | None = None
    seeds: int = 1
    per_state: bool = False
    sweep: StoragePath | None = None
    prediction_files: tuple[StoragePath, ...] = ()

    def parse_folds(self) -> list[int]:
        return list(map(int, parse_choices("--folds", self.folds or ALL_STATES, list(map(str, range(TEST_FOLDS))))))


def plan_trials(
    grid: Grid, config: Config, swept_models: list[str], labelled_venues: pa.Table, has_names: bool = False
) -> list[Trial]:
    """Return one trial per model, protocol, state, fold and seed.

    Args:
        grid: The flags.
        config: The base settings, with the first seed.
        swept_models: The models in the sweep file, which are the default for `grid.models`.
        labelled_venues: The `state` and `category` of each labelled venue.
        has_names: Whether the views have venue names.
    """
    models = _select_models(grid, config, swept_models, has_names)
    protocols = select_protocols(grid, has_names)
    folds = grid.parse_folds()
    if not 1 <= grid.seeds <= MAX_SEEDS:
        raise UserError(f"--seeds is {grid.seeds}. Use a number from 1 to {MAX_SEEDS:,}.")
    seeds = [(config.seed + offset) % 2**32 for offset in range(grid.seeds)]
    pairs = _pair_models_with_protocols(models, protocols)
    states = _select_states(labelled_venues) if grid.per_state else [ALL_STATES]
    return [
        Trial(config.with_overrides(model=model, seed=seed), protocol, state, fold)
        for (model, protocol), state, fold, seed in product(pairs, states, folds, seeds)
    ]


def parse_choices(parameter: str, text: str, choices: list[str], excluded: Collection[str] = ()) -> list[str]:
    """Return the distinct values in the comma-separated `text`, where `all` stands for the `choices` not `excluded`.

    Raises:
        UserError: A value is not in `choices`. The message names `parameter`.
    """
    values = [value.strip().lower() for value in text.replace(";", ",").split(",") if value.strip()] or [text]
    if unknown := [value for value in values if value not in (*choices, ALL_STATES)]:
        raise UserError(f"{parameter} has the unknown value {unknown[0]!r}. Choose from {','.join(choices)}.")
    if ALL_STATES in values:
        return [choice for choice in choices if choice in values or choice not in excluded]
    return list(dict.fromkeys(values))


def parse_models(parameter: str, text: str, excluded: Collection[str] = ()) -> list[str]:
    """Return `parse_choices` for the built-in models, followed by each `package.module:Class`, which is imported."""
    names = [name.strip() for name in re.split("[,;]", text)]
    external = [name for name in dict.fromkeys(names) if is_external_model(name) and find_model(name)]
    built_in = ",".join(name for name in names if name and name not in external)
    return (parse_choices(parameter, built_in, list(MODELS), excluded) if built_in or not external else []) + external


def _select_models(grid: Grid, config: Config, swept_models: list[str], has_names: bool) -> list[str]:
    if grid.prediction_files and not (grid.models or swept_models):
        return []
    default = ",".join(swept_models) or (config.model if "model" in config.model_fields_set else ALL_STATES)
    excluded = [] if has_names else [model for model in MODELS if find_model(model).requires_names]
    models = parse_models("--models", grid.models or default, excluded)
    if unusable := [model for model in models if model in excluded]:
        raise UserError(f"the model {unusable[0]} {NO_NAMES_MESSAGE}, or choose other --models.")
    if unused := sorted(set(swept_models) - set(models)):
        log.warning("warning: ignoring the --sweep settings for %s, which --models omits.", ", ".join(unused))
    return models


def select_protocols(grid: Grid, has_names: bool) -> list[str]:
    protocols = parse_choices("--protocol", grid.protocols, list(PROTOCOLS), excluded=[] if has_names else ["name"])
    if "name" in protocols and not has_names:
        raise UserError(f"--protocol name {NO_NAMES_MESSAGE}, or use --protocol venue.")
    return protocols


def _pair_models_with_protocols(models: list[str], protocols: list[str]) -> list[tuple[str, str]]:
    pairs = [(model, protocol) for protocol in protocols for model in models if supports_protocol(model, protocol)]
    if "paper" not in protocols or not models:
        return pairs
    if unsupported := [model for model in models if not supports_protocol(model, "paper")]:
        message = f"{', '.join(unsupported)} cannot run under --protocol paper, which holds out user graphs, not venues"
        if not pairs:
            raise UserError(f"{message}. Use --protocol venue.")
        log.info("%s.", message)
    # This protocol mostly measures memorization, so its scores are always shown next to those of a lookup table.
    return pairs if "lookup" in models else [*pairs, ("lookup", "paper")]


def _select_states(labelled_venues: pa.Table) -> list[str]:
    categories = labelled_venues.to_pandas().groupby("state")["category"]
    is_trainable = (categories.size() >= MIN_STATE_LABELS) & (categories.nunique() > 1)
    requirement = f"--per-state requires {MIN_STATE_LABELS} labelled venues and 2 classes in a state"
    if not is_trainable.any():
        raise UserError(f"{requirement}, and no state has them. Omit --per-state.")
    if skipped_states := is_trainable.index[~is_trainable].tolist():
        log.warning("warning: %s. Skipping %s.", requirement, format_truncated_list(skipped_states))
    return is_trainable.index[is_trainable].tolist()
