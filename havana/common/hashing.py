"""Fingerprints of settings, files and source code, which detect outdated results."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from havana.storage.paths import StoragePath

SOURCE_ROOT = Path(__file__).parents[2]
TRANSFER_DATA = ("havana/training/transfer/*.yaml", "havana/training/transfer/pretrained/*/model.json")
MODEL_CODE = (
    "havana/data/*.py",
    "havana/metrics/*.py",
    "havana/runtime/*.py",
    "havana/text/*.py",
    "havana/training/**/*.py",
    *TRANSFER_DATA,
    "havana/models/**/*.py",
)


def hash_values(*values: object) -> str:
    """Return 20 hex digits of the SHA-256 of `values`, which must be JSON-serializable."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:20]


def hash_files(paths: Iterable[StoragePath]) -> str:
    """Return a hash of the contents of `paths`, in order."""
    return hash_values(*(hashlib.sha256(path.read_bytes()).hexdigest() for path in paths))


def hash_source_code(*patterns: str) -> str:
    """Return a hash of the files that match the globs `patterns`, relative to SOURCE_ROOT. Each must match a file."""
    matches = {pattern: list(SOURCE_ROOT.glob(pattern)) for pattern in patterns}
    if unmatched := [pattern for pattern, paths in matches.items() if not paths]:
        raise FileNotFoundError(f"no source file matches {unmatched}")
    return hash_files(sorted({path for paths in matches.values() for path in paths}))
