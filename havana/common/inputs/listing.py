"""Expands the files, directories and globs that the user typed. Each file is listed, or counted with a reason."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from havana.common import output_files
from havana.common.inputs import lakehouse
from havana.common.inputs.input_file import CODECS, InputFile
from havana.common.names import sort_by_count
from havana.errors import UserError, log
from havana.schema import MANIFEST, TABLES
from havana.storage.paths import (
    StoragePath,
    expand_glob,
    get_file_version,
    list_files_recursively,
    map_concurrently,
    parse_path,
    resolve_path,
)

DATAFRAME_NAME = "the DataFrame"  # stands for the path of check-ins that have none
PARQUET_SIGNATURE = b"PAR1"
TEXT_SUFFIXES = (
    *(".csv", ".tsv", ".psv", ".tab", ".txt"),
    *(".json", ".jsonl", ".ndjson", ".geojson", ".geojsonl", ".gpx", ".plt"),
)
BINARY_SUFFIXES = (".parquet", ".geoparquet", ".parq", ".pq", ".xlsx", ".xlsm", ".xls", ".ods", ".gpkg", ".zip")
COMPRESSED_SUFFIXES = (".gzip", ".zstd", *CODECS)
SUPPORTED_SUFFIXES = TEXT_SUFFIXES + BINARY_SUFFIXES + COMPRESSED_SUFFIXES
COMPRESSION_RATIO = 5  # about what gzip and Parquet reach on check-ins
TEMPORARY_NAME = re.compile(r"^~\$|(~|\.(bak|old|orig|te?mp|part|partial|crdownload|_copying_))$", re.IGNORECASE)
# What each command writes beside its lock file.
OUTPUT_NAMES = {
    ".manifest.lock": (MANIFEST, *TABLES, "rejected"),
    ".model.lock": ("model.json", output_files.METRICS),
    ".predictions.lock": output_files.FILES,
    ".evaluation.lock": ("results.csv", "folds.csv", "sweep.csv", "cells", "predictions", "tables", "charts"),
    ".current.lock": ("current.json", "summary.json", "runs"),
}
UNKNOWN_EXTENSION = "an extension of no supported format"


@dataclass(frozen=True)
class Listing:
    files: list[InputFile] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # the number of files for each reason


def list_inputs(inputs: Sequence[str]) -> Listing:
    """Return the files and Delta tables that the paths and globs in `inputs` stand for, sorted by path."""
    files: dict[InputFile, InputFile] = {}
    skipped: Counter[str] = Counter()
    for text in inputs:
        listing = _list_input(text)
        if not listing.files:
            reasons = f" Skipped: {format_skipped_files(listing.skipped)}." if listing.skipped else ""
            raise UserError(f"{text} holds no check-in file.{reasons} See docs/input.md for the supported formats.")
        files |= {file: file for file in listing.files if file.is_explicit or file not in files}
        skipped += listing.skipped
    return Listing(sorted(files.values(), key=str), skipped)


def find_skip_reason(name: PurePosixPath) -> str | None:
    """Return why a file is not input, judging by its `name` relative to a directory or an archive."""
    if any(map(_is_hidden, name.parts)):
        return "a hidden or marker file"
    if TEMPORARY_NAME.search(name.name):
        return "a backup or temporary file"
    # Hive and Athena write no extension, and what follows a dot may be a date or a part number.
    is_extension = re.fullmatch(r"\.\d?[a-z][a-z_]*\d?", name.suffix.lower())
    return UNKNOWN_EXTENSION if is_extension and name.suffix.lower() not in SUPPORTED_SUFFIXES else None


def format_skipped_files(skipped: Counter[str]) -> str:
    return "; ".join(f"{count:,} for {reason}" for reason, count in sort_by_count(skipped).items())


def warn_skipped_files(skipped: Counter[str]) -> None:
    if skipped:
        log.warning("warning: input files that are not read: %s.", format_skipped_files(skipped))


def get_input_version(file: InputFile) -> list[object]:
    """Return a value that changes whenever the content of `file` does."""
    if file.delta_version is None:
        return get_file_version(file.path)
    return [lakehouse.open_delta_table(file).metadata().id, file.delta_version]


def estimate_text_bytes(files: Sequence[InputFile]) -> int:
    """Return about how many bytes the listed `files` would have as plain text."""

    def estimate_file_bytes(file: InputFile) -> int:
        if file.delta_version is not None:
            return lakehouse.count_delta_bytes(file) * COMPRESSION_RATIO
        return file.path.stat().st_size * (1 if file.path.suffix.lower() in TEXT_SUFFIXES else COMPRESSION_RATIO)

    return sum(map_concurrently(estimate_file_bytes, files))


def _is_hidden(part: str) -> bool:
    """As in Spark, `_date=2024` is a partition. An archive keeps the `..` of the paths that it was given."""
    return part != ".." and (part[0] == "." or (part[0] == "_" and "=" not in part))


def _list_input(text: str) -> Listing:
    pattern = parse_path(text)
    is_directory = pattern.is_dir()  # first, because a policy on `directory/*` denies the request of `exists`
    is_glob = not is_directory and not pattern.exists()
    if not (matches := sorted(expand_glob(pattern), key=str) if is_glob else [pattern]):
        raise UserError(
            f"{text} does not exist. Give a check-in file, a directory or a glob; `havana sample DIR` makes some."
        )
    lakehouse.check_outside_tables([resolve_path(match) for match in matches])
    if not is_glob and not is_directory:
        return Listing([InputFile(_resolve_parent(pattern), text)])

    reasons: dict[StoragePath, str | None] = {}
    tables: set[StoragePath] = set()
    for match in matches:
        match_reason = _find_match_skip_reason(match, pattern)
        file_reasons, table_directories = _list_directory(match) if match.is_dir() else ({match: None}, [])
        tables |= set(map(_resolve_parent, table_directories))
        for path, reason in (file_reasons | dict.fromkeys(table_directories)).items():
            reasons[path] = reasons.get(path) or reason or match_reason
    paths = [_resolve_parent(path) for path, reason in reasons.items() if not reason]

    files = []
    for index, path in enumerate(sorted(set(paths), key=str), 1):
        version = lakehouse.open_delta_table(InputFile(path)).version() if path in tables else None
        files.append(InputFile(path, f"{text} #{index}", is_explicit=path in tables, delta_version=version))
    return Listing(files, Counter(filter(None, reasons.values())))


def _find_match_skip_reason(match: StoragePath, pattern: StoragePath) -> str | None:
    """Return why `match` is not input, judging by what the wildcards of `pattern` have matched."""
    start = next((index for index, part in enumerate(pattern.parts) if glob.has_magic(part)), len(pattern.parts))
    reason, pattern_reason = (find_skip_reason(PurePosixPath(*path.parts[start:])) for path in (match, pattern))
    return None if reason in (pattern_reason, UNKNOWN_EXTENSION) else reason  # the glob has chosen such names


def _list_directory(directory: StoragePath) -> tuple[dict[StoragePath, str | None], list[StoragePath]]:
    """Return each file below `directory` with its reason to be skipped, and the Delta tables there."""
    names = list(map(PurePosixPath, list_files_recursively(directory)))
    tables = lakehouse.find_delta_tables(directory, names)
    outputs = {name.parent / output for name in names for output in OUTPUT_NAMES.get(name.name, ())}

    def find_reason(name: PurePosixPath) -> str | None:
        if not outputs.isdisjoint([name, *name.parents]):
            return "an output of HAVANA"
        if isinstance(directory, Path) and not (directory / name).exists():
            return "a broken link"
        reason = find_skip_reason(name)
        if reason == UNKNOWN_EXTENSION:
            with suppress(PermissionError), (directory / str(name)).open("rb") as stream:
                return None if stream.read(len(PARQUET_SIGNATURE)) == PARQUET_SIGNATURE else reason
        return reason

    reasons = {directory / str(name): find_reason(name) for name in names if tables.isdisjoint(name.parents)}
    return reasons, [directory.joinpath(*table.parts) for table in tables]


def _resolve_parent(path: StoragePath) -> StoragePath:
    """A link keeps its own name, by which published files are recognised."""
    return resolve_path(path) if path.name in ("", "..") else resolve_path(path.parent) / path.name
