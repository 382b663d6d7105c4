"""A model's predictions for some views, with everything that the report and the quality gate need."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Self

from havana.common.output_files import FORMAT_VERSION, METRICS
from havana.data.labels import Labelling, Labels, read_labels
from havana.inference.stored_predictions import (
    StoredPredictions,
    create_replaced_error,
    format_relative_path,
    open_predictions,
    parse_relative_path,
    read_predictions_manifest,
)
from havana.storage.output import Manifest
from havana.storage.paths import StoragePath
from havana.text.encoder import TextEncoder
from havana.text.features import get_encoder
from havana.training.model import TrainedModel
from havana.training.model_files import open_model


@dataclass(frozen=True)
class PredictionRun(StoredPredictions):
    """The result of `havana predict`, with the views and the model that produced it."""

    labels: Labels
    labelling: Labelling
    model: TrainedModel
    metrics: dict[str, Any] | None  # None if the model was trained on other views or labels

    def build_manifest(self, directory: StoragePath, checkpoint: StoragePath) -> Manifest:
        """Return the manifest that `open` reads, for outputs in `directory` and a model stored in `checkpoint`."""
        return {
            "kind": "predictions",
            "format_version": FORMAT_VERSION,
            "views": {"path": format_relative_path(self.views.directory, directory), "id": self.views.id},
            "model": {"path": format_relative_path(checkpoint, directory), "id": self.model.id},
            "text_encoder": (encoder := get_encoder(self.model.statistics)) and asdict(encoder),
            "mask_coordinates": self.mask_metres,
            "labelling": asdict(self.labelling),
        }

    @classmethod
    def open(cls, directory: StoragePath) -> Self:
        """Read the run whose outputs are in `directory`. Its views and model must not have been replaced since."""
        manifest = read_predictions_manifest(directory)
        model = open_model(parse_relative_path(manifest["model"]["path"], directory))
        if model.id != manifest["model"]["id"]:
            raise create_replaced_error(directory)
        if encoder := manifest.get("text_encoder"):  # `predict` may have been given another location than the model's
            model = model.with_encoder_location(TextEncoder(**encoder))
        metrics = json.loads((directory / METRICS).read_bytes()) if METRICS in manifest["files"] else None
        stored, labelling = open_predictions(directory, manifest, model.classes), Labelling(**manifest["labelling"])
        labels = read_labels(stored.views, model.classes, labelling)
        return cls(stored.views, labels, stored.predictions, stored.mask_metres, labelling, model, metrics)
