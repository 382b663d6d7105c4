"""The slow parts of the explanations. They are stored, so that `havana explain` loads no torch."""

import json
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from havana.common.output_files import ATTRIBUTIONS
from havana.errors import UserError
from havana.storage.parquet import open_parquet
from havana.storage.paths import StoragePath

SCHEMA = pa.schema(
    {
        "influences": pa.list_(pa.int16()),  # one per source. Null without a prediction, or if there is no source
        "words": pa.list_(pa.string()),  # the strongest of the venue's name
        "word_influences": pa.list_(pa.int16()),
    }
)
UNITS_PER_LOG_ODDS = 100
METADATA_KEY = b"havana"


@dataclass(frozen=True)
class Attributions:
    table: pa.Table  # SCHEMA, with one row per venue index
    classes: list[str]
    class_profiles: list[list[float]]  # of all venues: see `compute_hourly_profiles`
    sources: list[str]  # the terms that the model's logits decompose into, if any
    no_influence_message: str
    no_prediction_message: str
    unvisited_no_prediction_message: str  # for a venue without check-ins

    def write_file(self, directory: StoragePath) -> None:
        metadata = {name: value for name, value in vars(self).items() if name != "table"}
        with (directory / ATTRIBUTIONS).open("wb") as file:
            pq.write_table(self.table.replace_schema_metadata({METADATA_KEY: json.dumps(metadata)}), file)

    @classmethod
    def read_file(cls, directory: StoragePath) -> Self:
        if not (directory / ATTRIBUTIONS).exists():
            raise UserError(f"{directory} lacks the file {ATTRIBUTIONS}. Run `havana predict` again.")
        with open_parquet(directory / ATTRIBUTIONS) as file:
            table = file.read()
        return cls(table, **json.loads(table.schema.metadata[METADATA_KEY]))


def encode_log_odds(log_odds: np.ndarray) -> np.ndarray:
    """Return `log_odds` as the integers of SCHEMA. NaN becomes 0."""
    limit = np.iinfo(np.int16).max
    return np.nan_to_num(log_odds * UNITS_PER_LOG_ODDS).round().clip(-limit, limit).astype(np.int16)


def decode_log_odds(values: list[int]) -> list[float]:
    return [value / UNITS_PER_LOG_ODDS for value in values]
