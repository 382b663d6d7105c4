"""The predictions with their views and labels. Opening them loads neither the model nor torch."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from havana.common.output_files import FORMAT_VERSION, GEOMETRY_COLUMN, MANIFEST, PARQUET
from havana.data.labels import ClassTargets
from havana.data.views import Views
from havana.errors import UserError
from havana.schema import check_format
from havana.storage.output import Manifest, OutputDirectory
from havana.storage.parquet import open_parquet
from havana.storage.paths import StoragePath, parse_path, resolve_path


@dataclass(frozen=True)
class StoredPredictions:
    views: Views
    labels: ClassTargets  # indexed by the model's classes
    predictions: pa.Table  # the columns of docs/predictions.md, with one row per venue index
    mask_metres: float | None  # grid width of the coordinates in `predictions`. The views may hold exact ones

    @property
    def has_prediction(self) -> np.ndarray:
        """Whether each venue has a prediction, with shape (venues,)."""
        return self.predictions["predicted_category"].is_valid().to_numpy()

    def get_probabilities(self, venue_indices: np.ndarray) -> np.ndarray:
        """Return the `p_` columns with shape (venue_indices, classes). A row without a prediction is NaN."""
        columns = self.predictions.select([f"p_{name}" for name in self.labels.classes]).take(venue_indices).columns
        return np.column_stack([column.to_numpy() for column in columns])

    def get_names(self, venue_indices: np.ndarray) -> list[str | None]:
        """Return the name of each of `venue_indices`, or None for a venue without one."""
        if not self.views.has_names:
            return [None] * len(venue_indices)
        return self.predictions["name"].take(venue_indices).to_pylist()


def open_predictions(directory: StoragePath, manifest: Manifest, classes: list[str]) -> StoredPredictions:
    """Read the predictions in `directory`, given its `manifest` and the model's `classes`."""
    views = Views.open(parse_relative_path(manifest["views"]["path"], directory))
    if views.id != manifest["views"]["id"]:
        raise create_replaced_error(directory)
    predictions = read_predictions(directory)
    labels = ClassTargets.from_categories(predictions["category"], classes)
    return StoredPredictions(views, labels, predictions, manifest["mask_coordinates"])


def read_predictions(directory: StoragePath) -> pa.Table:
    """Return the table that `write_predictions` wrote to `directory`."""
    with open_parquet(directory / PARQUET) as file:
        return file.read().drop_columns(GEOMETRY_COLUMN).replace_schema_metadata()


def read_published_predictions(directory: StoragePath | None) -> pa.Table | None:
    """Return the predictions of a schedule's run, or None if there is no such run or it has been deleted."""
    with suppress(FileNotFoundError):
        return read_predictions(directory) if directory else None
    return None


def create_replaced_error(directory: StoragePath) -> UserError:
    return UserError(f"the views or the model of {directory} have been replaced. Run `havana predict` again.")


def read_predictions_manifest(directory: StoragePath) -> Manifest:
    """Return the manifest of the predictions in `directory`, or raise UserError if there are none."""
    manifest = OutputDirectory(directory, MANIFEST).read_manifest()
    if manifest is None or "views" not in manifest:
        raise UserError(
            f"there are no predictions in {directory}. Give the --output of `havana annotate` or `predict`."
        )
    check_format(manifest, "predictions", FORMAT_VERSION, directory)
    return manifest


def format_relative_path(path: StoragePath, base: StoragePath) -> str:
    """Return `path` relative to `base` if possible, so that the two directories can be moved together."""
    if isinstance(base, Path) and isinstance(path, Path):
        return os.path.relpath(path.resolve(), base.resolve())
    return str(resolve_path(path)).removeprefix(f"{base}/")


def parse_relative_path(text: str, base: StoragePath) -> StoragePath:
    """Invert `format_relative_path`."""
    return parse_path(text) if "://" in text or text.startswith("/") else base / text
