"""Scores predictions that were made elsewhere, on the folds of the trials."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from havana.common.inputs.small_tables import read_columns
from havana.common.names import MISSING_CATEGORIES, normalize_category
from havana.config.settings import Config
from havana.cross_validation.scores import score_fold
from havana.cross_validation.trials import ALL_STATES, Trial
from havana.data.label_rows import VENUE_ALIASES
from havana.data.labels import Labelling
from havana.data.spreadsheet_text import unescape_field
from havana.errors import UserError
from havana.storage.paths import StoragePath

# Not `category`, which holds the true labels in folds.csv.
PREDICTION_ALIASES = ("predicted_category", "prediction", "predicted", "predicted_class", "pred", "y_pred")
MODEL_PREFIX = "file:"


def score_prediction_file(
    path: StoragePath, venues: pd.DataFrame, protocol: str, folds: list[int], labelling: Labelling, config: Config
) -> Iterator[dict[str, Any]]:
    """Yield the rows of results.csv for each of `folds` that the table at `path` covers.

    Args:
        path: A table of `venue_id, predicted_category`, and optionally `fold`.
        venues: The `venue_id, state, category, fold` of the scored venues under `protocol`.
        protocol: `venue` or `name`.
        folds: The folds to score.
        labelling: Its taxonomy applies to the predictions.
        config: Only its seed counts.

    Raises:
        UserError: The table covers no fold, covers one in part, or was made on other folds.
    """
    venues = venues.join(_read_predictions(path, venues, protocol, labelling), on="venue_id")
    stated_folds = pd.to_numeric(venues.get("stated_fold", venues["fold"]), errors="coerce")
    if (stated_folds.notna() & (stated_folds != venues["fold"])).any():
        raise UserError(f"the column fold of {path} differs from the folds of --protocol {protocol}. See folds.csv.")
    covered_folds = [fold for fold in folds if venues["predicted_category"][venues["fold"] == fold].notna().any()]
    if not covered_folds:
        raise UserError(f"{path} predicts no labelled venue of the selected folds. Ids must match as text.")
    for fold in covered_folds:
        rows = venues[venues["fold"] == fold]
        if missing_count := rows["predicted_category"].isna().sum():
            raise UserError(
                f"{path} lacks {missing_count:,} of the {len(rows):,} labelled venues in fold {fold} of --protocol "
                f"{protocol}, so its scores would not be comparable. Predict all of them, or choose other --folds."
            )
        table = pa.Table.from_pandas(rows[["state", "category", "predicted_category"]])
        trial = Trial(config.with_overrides(model=MODEL_PREFIX + path.name), protocol, ALL_STATES, fold)
        yield from score_fold([(trial, table.replace_schema_metadata({"seconds": str(np.nan)}))], is_complete=True)


def _read_predictions(path: StoragePath, venues: pd.DataFrame, protocol: str, labelling: Labelling) -> pd.DataFrame:
    """Return `predicted_category` in the spelling of the labels, and any `stated_fold`, indexed by venue id."""
    required = {"venue_id": VENUE_ALIASES, "predicted_category": PREDICTION_ALIASES}
    table = pd.DataFrame(
        read_columns(path, required, optional={"stated_fold": ["fold", f"{protocol}_fold"]}), dtype=str
    )
    table = table[~table["predicted_category"].str.lower().isin(MISSING_CATEGORIES)]
    ids = table["venue_id"]
    table = table.assign(venue_id=ids.where(ids.isin(venues["venue_id"]), ids.map(unescape_field)))
    classes = (labelling.taxonomy or {}) | {normalize_category(name): name for name in venues["category"].unique()}
    spellings = table["predicted_category"].unique()
    names = {name: classes.get(normalize_category(unescape_field(name))) or name for name in spellings}
    if len(names) and not set(names.values()) & set(classes.values()):
        raise UserError(f"no prediction in {path} is a category of the views. Write their names, not their indices.")
    table = table.assign(predicted_category=table["predicted_category"].map(names)).drop_duplicates()
    if conflict_count := table["venue_id"].duplicated().sum():
        raise UserError(f"{path} has {conflict_count:,} conflicting rows. Keep only each venue's held-out prediction.")
    return table.set_index("venue_id")
