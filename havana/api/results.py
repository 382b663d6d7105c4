"""What the Python functions return. matplotlib loads with the first figure."""

import html
import json
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from havana.api.venue_ids import restore_venue_ids
from havana.common import output_files
from havana.inference.stored_predictions import open_predictions, read_predictions_manifest
from havana.report.attributions import Attributions
from havana.report.plot_data import PlotData
from havana.storage.paths import PathSource, StoragePath, parse_path, resolve_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Model:
    """A stored model, for `predict_categories` or `checkpoint=`."""

    directory: StoragePath
    name: str
    classes: list[str]
    metrics: dict[str, Any] = field(repr=False)  # the content of metrics.json


class Report(str):
    """The content of report.html, which Jupyter shows inline."""

    def __repr__(self) -> str:
        return f"<HAVANA report of {len(self):,} characters>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts out of the notebook.
        attributes = 'title="HAVANA report" sandbox="allow-scripts allow-downloads"'
        attributes += ' style="width: 100%; height: 900px; border: 0"'
        return f'<iframe {attributes} srcdoc="{html.escape(self)}"></iframe>'


class Annotation(pd.DataFrame):
    """The predictions, with one row per venue. Operations on it return a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["metrics", "report", "directory", "_plot_data"]
    metrics: dict[str, Any]  # the content of metrics.json. Empty if the model was trained on other views or labels
    report: Report
    directory: StoragePath | None  # of the output files, if they were kept
    _plot_data: PlotData

    @classmethod
    def read_directory(cls, directory: StoragePath, is_temporary: bool = False) -> Self:
        """Return the outputs of `havana predict` in `directory`, which is not referred to if it `is_temporary`."""
        manifest = read_predictions_manifest(directory)
        run = open_predictions(directory, manifest, Attributions.read_file(directory).classes)
        table = run.predictions.to_pandas()
        table["venue_id"] = restore_venue_ids(table["venue_id"], run.views.manifest.get("venue_id_dtypes", []))
        annotation = cls(table)
        has_metrics = output_files.METRICS in manifest["files"]
        annotation.metrics = json.loads((directory / output_files.METRICS).read_bytes()) if has_metrics else {}
        annotation.report = Report((directory / output_files.REPORT).read_bytes().decode())
        annotation.directory = None if is_temporary else resolve_path(directory)
        annotation._plot_data = PlotData.from_predictions(run)
        return annotation

    def save_report(self, path: PathSource) -> None:
        """Write the HTML report to `path`."""
        parse_path(path).write_bytes(self.report.encode())

    def plot_map(self, state: str | None = None, private: bool = False) -> "Figure":
        """Return a map of the venues by category, in one `state` or in all. `private` adds the hidden ones."""
        from havana.report.figures import plot_map

        return plot_map(self._plot_data, state, private)

    def plot_confusion_matrix(self) -> "Figure":
        """Return the given categories against the predicted ones, for the venues that were held out."""
        from havana.report.figures import plot_confusion_matrix

        return plot_confusion_matrix(self._plot_data)

    def plot_calibration(self) -> "Figure":
        """Return the accuracy against the confidence, for the venues that were held out."""
        from havana.report.figures import plot_calibration

        return plot_calibration(self._plot_data, self.metrics.get("calibration"))

    def plot_hourly_profiles(self) -> "Figure":
        """Return each category's visits by local hour, without the venues that the report hides."""
        from havana.report.figures import plot_hourly_profiles

        return plot_hourly_profiles(self._plot_data)


class Evaluation(pd.DataFrame):
    """The rows of results.csv. Operations on it return a plain DataFrame."""

    def plot_scores(self, protocol: str | None = None, state: str = "all") -> "Figure":
        """Return the bar chart of the models' mean scores. `protocol` defaults to the first."""
        from havana.cross_validation.charts import plot_scores
        from havana.cross_validation.scores import aggregate_results

        return plot_scores(*aggregate_results(self), protocol or self["protocol"].iloc[0], state)
