"""Stops a run before it overwrites an output file that the user has edited."""

import io

import pyarrow as pa

from havana.common import output_files
from havana.common.hashing import hash_files
from havana.errors import UserError
from havana.inference.csv_files import dump_csv
from havana.storage.output import OutputDirectory
from havana.storage.parquet import open_parquet
from havana.storage.paths import StoragePath, remove_file

FILE_HASHES_KEY = "lists"  # in the manifest. The first release recorded only the review lists under it


def hash_output_files(directory: StoragePath) -> dict[str, str]:
    """Return the content hash of each output file that exists in `directory`, by file name."""
    return {name: hash_files([directory / name]) for name in output_files.FILES if (directory / name).exists()}


def check_replaceable(output: OutputDirectory) -> None:
    """Raise `UserError` if `output` holds an output file that HAVANA did not write, or that has been edited."""
    output.check_no_foreign_files(list(output_files.FILES))
    directory, actual = output.directory, hash_output_files(output.directory)
    expected = (output.read_manifest() or {}).get(FILE_HASHES_KEY, {})
    if edited := [name for name in actual if name in expected and actual[name] != expected[name]]:
        raise UserError(
            f"{directory / edited[0]} has been edited, and this run would replace it. Rename or delete it. "
            "To apply the categories of an edited CSV file, pass the renamed file to --labels."
        )
    unrecorded = [name for name in (output_files.CSV, output_files.PARQUET) if name in actual.keys() - expected.keys()]
    if unrecorded and not _are_predictions_consistent(directory):
        raise UserError(
            f"{' or '.join(str(directory / name) for name in unrecorded)} has been edited, or cannot be verified, and "
            "this run would replace it. Rename or delete the edited file, and delete the other. "
            "To apply the categories of an edited CSV file, pass the renamed file to --labels."
        )


def remove_private_review(directory: StoragePath) -> None:
    """Delete the page of `havana review`, unless a file that it did not write has that name."""
    path = directory / output_files.PRIVATE_REVIEW
    if path.exists() and output_files.REPORT_MARKER.encode() in path.read_bytes():
        remove_file(path)


def _are_predictions_consistent(directory: StoragePath) -> bool:
    """Return whether the two prediction files in `directory`, which have no recorded hash, are as HAVANA wrote them.

    Both were written from one table, so an edit of either makes them differ.
    """
    try:
        with open_parquet(directory / output_files.PARQUET) as file:
            table = file.read()
    except (FileNotFoundError, pa.ArrowInvalid):
        return False
    if list(table.schema.metadata or {}) != [b"geo"]:  # pandas and other tools add or drop keys
        return False
    if not (directory / output_files.CSV).exists():
        return True
    dump_csv(table.select(table.column_names[:-1]), expected := io.BytesIO())  # without the geometry
    return expected.getbuffer() == (directory / output_files.CSV).read_bytes()
