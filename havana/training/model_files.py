"""Writes and reads a stored model, without pickle. See docs/predictions.md."""

import json
from dataclasses import asdict

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save

from havana.common.output_files import METRICS, MODEL_MANIFEST
from havana.config.models import MODEL_CONFIGS
from havana.config.settings import ViewsConfig
from havana.data.labels import Labelling
from havana.errors import UserError
from havana.metrics.calibration import Calibration
from havana.models import check_builtin_model, find_model
from havana.models.base import VenueNetwork
from havana.models.names.head import NameHead
from havana.models.transfer import TransferNetwork
from havana.schema import check_format
from havana.storage.output import Manifest, OutputDirectory
from havana.storage.paths import StoragePath, make_directory, write_json
from havana.text.features import get_encoder
from havana.training.fine_level import FineLevel
from havana.training.model import TrainedModel
from havana.training.predictor import EnsembleMember

FORMAT_VERSION = 2
MEMBER_FILE = "member-{}.safetensors"
STATISTICS_FILE = "statistics.safetensors"
FINE_LEVEL_FILE = "fine-level.safetensors"
WEIGHTS_PREFIX, FITTED_ARRAYS_PREFIX, NAME_HEAD_PREFIX = (
    "network.",
    "learned.",
    "names.",
)  # of the keys in a member's file
BASE_MODEL_DIRECTORY = "base-{}"


def write_model_files(model: TrainedModel, directory: StoragePath) -> Manifest:
    """Write all files except model.json, and return the contents for that."""
    make_directory(directory)
    write_json(directory / METRICS, model.metrics)
    (directory / STATISTICS_FILE).write_bytes(save(model.statistics))
    for index, member in enumerate(model.members):
        _write_member(directory / MEMBER_FILE.format(index), member)
    if model.fine_level:
        (directory / FINE_LEVEL_FILE).write_bytes(save(model.fine_level.to_arrays()))
    encoder = get_encoder(model.statistics)
    return {
        "kind": "model",
        "format_version": FORMAT_VERSION,
        "model": model.name,
        "config": model.config.model_dump(),
        "views": model.views.model_dump(),
        "classes": model.classes,
        "members": len(model.members),
        "lifts": model.class_weights,
        "named_class_weights": model.named_class_weights,
        "calibration": model.calibration and asdict(model.calibration),
        "uses_names": model.uses_names,
        "text_encoder": encoder and asdict(encoder),
        "fine_level": model.fine_level and model.fine_level.to_manifest(),
        "base_models": [
            write_model_files(base_model, directory / BASE_MODEL_DIRECTORY.format(index)) | {"id": base_model.id}
            for index, base_model in enumerate(model.base_models)
        ],
        "trained_on": model.trained_on,
        **asdict(model.labelling),
    }


def open_model(directory: StoragePath) -> TrainedModel:
    """Read the model in `directory`, or raise UserError if it is absent, damaged or of a newer format."""
    output = OutputDirectory(directory, MODEL_MANIFEST)
    manifest = output.read_manifest()
    if manifest is None:
        raise UserError(f"there is no model in {directory}. Pass the directory that contains {MODEL_MANIFEST}.")
    check_format(manifest, "model", FORMAT_VERSION, directory)
    try:
        model = _read_model_files(directory, manifest)
    except (FileNotFoundError, SafetensorError, KeyError, RuntimeError, ValueError):
        raise UserError(f"a file in {directory} is missing or damaged. Copy or train the model again.") from None
    if output.read_manifest() != manifest:  # replaced during the read, so the members could be of two models
        return open_model(directory)
    return model


def _read_model_files(directory: StoragePath, manifest: Manifest) -> TrainedModel:
    check_builtin_model(manifest["model"])
    base_models = [
        _read_model_files(directory / BASE_MODEL_DIRECTORY.format(index), base_manifest)
        for index, base_manifest in enumerate(manifest.get("base_models", []))
    ]
    model_type = TransferNetwork if base_models else find_model(manifest["model"])
    config, views = MODEL_CONFIGS[manifest["model"]](**manifest["config"]), ViewsConfig(**manifest["views"])
    statistics, class_count = load((directory / STATISTICS_FILE).read_bytes()), len(manifest["classes"])
    members = [
        _read_member(
            directory / MEMBER_FILE.format(index), model_type.from_statistics(config, views, class_count, statistics)
        )
        for index in range(manifest["members"])
    ]
    if fine_level := manifest.get("fine_level"):
        arrays = load((directory / FINE_LEVEL_FILE).read_bytes())
        fine_level = FineLevel.from_arrays(fine_level, arrays, len(members))
    return TrainedModel(
        name=manifest["model"],
        config=config,
        views=views,
        classes=manifest["classes"],
        statistics=statistics,
        members=members,
        class_weights=manifest["lifts"],
        calibration=Calibration.from_dict(manifest["calibration"]),
        named_class_weights=manifest.get("named_class_weights"),
        metrics=json.loads((directory / METRICS).read_bytes()),
        trained_on=manifest.get("trained_on", {}),
        labelling=Labelling(manifest.get("taxonomy"), manifest.get("corrections")),
        id=manifest.get("id"),
        fine_level=fine_level,
        base_models=base_models,
    )


def _write_member(path: StoragePath, member: EnsembleMember) -> None:
    weights = {WEIGHTS_PREFIX + name: tensor.cpu().numpy() for name, tensor in member.network.state_dict().items()}
    fitted_arrays = {FITTED_ARRAYS_PREFIX + name: array for name, array in member.network.fitted_arrays.items()}
    head_arrays = member.name_head.to_arrays() if member.name_head else {}
    name_head = {NAME_HEAD_PREFIX + name: array for name, array in head_arrays.items()}
    path.write_bytes(save(weights | fitted_arrays | name_head | {"seen": member.seen}))


def _read_member(path: StoragePath, network: VenueNetwork) -> EnsembleMember:
    arrays = load(path.read_bytes())

    def select_arrays(prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    network.load_state_dict({name: torch.tensor(array) for name, array in select_arrays(WEIGHTS_PREFIX).items()})
    network.fitted_arrays = select_arrays(FITTED_ARRAYS_PREFIX)
    head_arrays = select_arrays(NAME_HEAD_PREFIX)
    return EnsembleMember(network, arrays["seen"], NameHead.from_arrays(head_arrays) if head_arrays else None)
