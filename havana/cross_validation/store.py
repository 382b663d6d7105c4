"""Caches the predictions of finished trials, under a hash of everything that they depend on."""

import ast
import secrets
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from havana.common.hashing import SOURCE_ROOT, TRANSFER_DATA, hash_files, hash_source_code, hash_values
from havana.config.models import is_external_model
from havana.cross_validation.trials import Trial
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.models import find_model
from havana.text.encoder import TextEncoder
from havana.training.name_heads import uses_names

# The code and data that all trials depend on. `hash_model_code` adds the modules of one model.
SHARED_CODE_PATTERNS = (
    "havana/common/**/*.py",
    "havana/cross_validation/**/*.py",
    "havana/data/**/*.py",
    "havana/metrics/**/*.py",
    "havana/models/names/*.py",
    "havana/runtime/**/*.py",
    "havana/text/**/*.py",
    "havana/text/*.parquet",
    "havana/training/**/*.py",
    *TRANSFER_DATA,
    "havana/models/transfer.py",
)


class TrialStore:
    """A directory with one Parquet file per finished trial on `views` under `labelling`."""

    def __init__(self, directory: Path, views: Views, labelling: Labelling) -> None:
        directory.mkdir(exist_ok=True)
        self._directory, self._views = directory, views
        self._data_hash = hash_values(views.id, hash_files(views.list_files("venues")), asdict(labelling))
        self._code_hashes: dict[str, str] = {}
        self._resolve_encoder = cache(TextEncoder.resolve)  # it hashes the weights

    def __contains__(self, trial: Trial) -> bool:
        try:
            return bool(pq.read_metadata(self._get_path(trial)))
        except (FileNotFoundError, pa.ArrowInvalid):  # a power failure may leave an empty file
            return False

    def compute_key(self, trial: Trial) -> str:
        """Return a hash of the data, source code, settings, text encoder and split of `trial`."""
        config = trial.config
        if config.model not in self._code_hashes:
            self._code_hashes[config.model] = hash_model_code(config.model)
        encoder = self._resolve_encoder(config.text_encoder) if uses_names(self._views, config) else None
        settings = [config.model, config.seed, config.training.model_dump(), encoder and encoder.sha256, config.classes]
        split = [trial.protocol, trial.state, trial.fold, trial.is_validation]
        return hash_values(self._data_hash, self._code_hashes[config.model], settings, split)

    def read_predictions(self, trial: Trial) -> pa.Table:
        """Return the stored result of `run_trial`."""
        return pq.read_table(self._get_path(trial))

    def write_predictions(self, trial: Trial, predictions: pa.Table) -> None:
        """Store the result of `run_trial` atomically."""
        temporary_path = self._directory / ".draft"
        pq.write_table(predictions, temporary_path)
        temporary_path.replace(self._get_path(trial))

    def _get_path(self, trial: Trial) -> Path:
        return self._directory / f"{trial.file_stem}-{self.compute_key(trial)}.parquet"


def get_duration_seconds(predictions: pa.Table) -> float:
    """Return the duration of the trial that produced `predictions`."""
    return float(predictions.schema.metadata[b"seconds"])


def hash_model_code(model_name: str) -> str:
    """Hash the shared code, the module of `model_name`, and the modules of `havana.models` that it imports.

    Editing one model thus invalidates its cached trials, and keeps those of the models that do not use its code.
    The code of an external model may be anywhere, so its hash is random, and no later run reuses its trials.
    """
    if is_external_model(model_name):
        return secrets.token_hex()
    source_files: set[str] = set()
    pending_modules = [find_model(model_name).__module__]
    while pending_modules:
        source_file = pending_modules.pop().replace(".", "/") + ".py"
        is_model_module = source_file.startswith("havana/models/") and (SOURCE_ROOT / source_file).is_file()
        if is_model_module and source_file not in source_files:
            source_files.add(source_file)
            pending_modules += _list_imported_names(SOURCE_ROOT / source_file)
    return hash_source_code(*SHARED_CODE_PATTERNS, *source_files)


def _list_imported_names(path: Path) -> list[str]:
    """Return the dotted names that may be imported modules: `from a import b` gives both `a` and `a.b`."""
    names = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names
