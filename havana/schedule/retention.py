"""Deletes old runs for `havana publish --keep`."""

import re

from havana.common import output_files
from havana.common.hashing import hash_files
from havana.errors import UserError, log
from havana.inference.edit_protection import FILE_HASHES_KEY, check_replaceable, remove_private_review
from havana.schema import EMBEDDING_CACHE, MANIFEST
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath, list_children, remove_directory, remove_file, remove_if_empty
from havana.storage.schedule_root import PLAN_FILE, RUNS_DIRECTORY, SUMMARY_FILE, Pointer
from havana.training.checkpoints import DIRECTORY_NAME as CHECKPOINT_DIRECTORY

MIN_KEPT_RUNS = 2  # the published run and its predecessor
RUN_NAME = re.compile(rf"{RUNS_DIRECTORY}/(\d{{4,}})-[0-9a-f]+")


def list_expired_runs(root_directory: StoragePath, pointer: Pointer, keep_count: int) -> list[str]:
    """Return the runs that were planned before each of the last `keep_count` published ones.

    A later run stays even if it was never published, because it may still be running.
    """
    kept_runs = list(dict.fromkeys([pointer.run, *reversed(pointer.former)]))[: max(keep_count, MIN_KEPT_RUNS)]
    oldest_number = min((number for run in kept_runs if (number := _parse_run_number(run or ""))), default=0)
    runs = sorted(f"{RUNS_DIRECTORY}/{path.name}" for path in list_children(root_directory / RUNS_DIRECTORY))
    return [run for run in runs if 0 < _parse_run_number(run) < oldest_number]


def remove_run(directory: StoragePath) -> None:
    """Delete the files that HAVANA wrote to the run in `directory`. A run with an edited output stays whole."""
    outputs = [OutputDirectory(directory, name) for name in (output_files.MANIFEST, output_files.CHANGES_MANIFEST)]
    if _has_edited_file(*outputs):
        log.warning("warning: %s is not deleted, because it holds an output that has been edited.", directory)
        return
    remove_private_review(directory)
    remove_directory(directory / "model" / CHECKPOINT_DIRECTORY)
    remove_directory(directory / "views" / EMBEDDING_CACHE)
    outputs.append(OutputDirectory(directory / "model", output_files.MODEL_MANIFEST))
    outputs.append(OutputDirectory(directory / "views", MANIFEST))
    for output in outputs:
        output.remove_files()
    for name in (SUMMARY_FILE, PLAN_FILE):
        remove_file(directory / name)
    remove_if_empty(directory)
    log.info("Deleted %s.", directory)


def _has_edited_file(predictions: OutputDirectory, changes: OutputDirectory) -> bool:
    try:
        check_replaceable(predictions)  # also verifies the files of release 0.1.0, which recorded no hash for them
    except UserError:
        return True
    path = changes.directory / output_files.CHANGES
    expected = (changes.read_manifest() or {}).get(FILE_HASHES_KEY, {}).get(path.name)
    return bool(expected) and path.exists() and hash_files([path]) != expected


def _parse_run_number(run: str) -> int:
    """Return 0 for a directory that `havana plan` did not name."""
    return int(match[1]) if (match := RUN_NAME.fullmatch(run)) else 0
