"""Table formats whose directories also hold removed rows: Delta is read by snapshot, Iceberg and Hudi are refused."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import pyarrow as pa

from havana.common.inputs.input_file import InputFile
from havana.errors import CommandError, UserError, create_storage_error
from havana.storage.paths import StoragePath, list_children
from havana.storage.s3 import find_ca_bundle, get_executor_s3_options

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Each format's metadata directory, and the name of a file in it. Delta is first, as it may also write the others'.
METADATA_FILES = {
    "Delta": ("_delta_log", r".*\.(json|parquet)"),
    "Hudi": (".hoodie", r".*"),
    "Iceberg": ("metadata", r".*\.metadata\.json(\.gz)?"),
}
EXPORT_HINT = "Export its current snapshot as Parquet, or pass it as a Spark DataFrame to `views_from_frame`."
# The library has one exception type for all failures, so a network error is recognised by its message.
TRANSIENT_CAUSE = re.compile(r"status code: (429|5\d\d)|error sending request|error decoding response body|timed out")
S3_OPTION_NAMES = {
    "endpoint_url": "aws_endpoint_url",
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
}


def find_tables(names: Iterable[PurePosixPath]) -> dict[PurePosixPath, str]:
    """Return the format of each table directory among the relative file `names`."""
    names = [name for name in names if not any(part[0] in "._" for part in name.parts[:-2])]
    return {
        name.parent.parent: table_format
        for table_format, (directory, pattern) in reversed(METADATA_FILES.items())
        for name in names
        if name.parent.name == directory and re.fullmatch(pattern, name.name)
    }


def find_delta_tables(directory: StoragePath, names: list[PurePosixPath]) -> set[PurePosixPath]:
    """Return the Delta tables among the file `names` below `directory`, and refuse tables of other formats."""
    tables = find_tables(names)
    for table, table_format in tables.items():
        if table_format != "Delta":
            path = directory.joinpath(*table.parts)
            raise UserError(f"{path} is an Apache {table_format} table, which is not supported. {EXPORT_HINT}")
    return set(tables)


def check_outside_tables(paths: list[StoragePath]) -> None:
    """Refuse `paths` inside a table, because only its metadata says which files are current."""
    for parent in {parent for path in paths for parent in path.parents}:
        names = []
        for directory, _ in METADATA_FILES.values():
            with suppress(PermissionError):  # the user's rights may end below this parent
                names += [PurePosixPath(directory, path.name) for path in list_children(parent / directory)]
        for table_format in find_tables(names).values():
            hint = "Give the table's directory." if table_format == "Delta" else EXPORT_HINT
            raise UserError(f"the input is part of the {table_format} table {parent}, with its removed rows. {hint}")


def open_delta_table(file: InputFile) -> "DeltaTable":
    """Return the snapshot `file.delta_version` of the table, or the latest one if that is None."""
    from deltalake import DeltaTable  # a large library that most inputs do not need
    from deltalake.exceptions import DeltaError

    try:
        return DeltaTable(str(file.path), file.delta_version, storage_options=_get_storage_options(file.path))
    except (DeltaError, OSError) as error:
        raise create_delta_error(file, error) from None


def create_delta_error(file: InputFile, error: Exception) -> CommandError:
    if transient_cause := TRANSIENT_CAUSE.search(str(error)):
        return create_storage_error(transient_cause[0])
    cause = str(error).partition("\n")[0]  # a Rust backtrace may follow
    return UserError(f"the Delta table {file} cannot be read: {cause}. {EXPORT_HINT}")


def count_delta_bytes(file: InputFile) -> int:
    """Return the size of the data files in the snapshot."""
    return sum(pa.table(open_delta_table(file).get_add_actions())["size_bytes"].to_pylist())


def _get_storage_options(path: StoragePath) -> dict[str, str] | None:
    if isinstance(path, Path):
        return None
    # On an executor, the path carries the driver's settings.
    settings = path.storage_options if "endpoint_url" in path.storage_options else get_executor_s3_options()
    options = {option: settings[name] for name, option in S3_OPTION_NAMES.items() if settings.get(name)}
    if ca_bundle := find_ca_bundle():
        options["certificate_path"] = ca_bundle
    is_http = options.get("aws_endpoint_url", "").startswith("http:")
    return options | {"aws_region": settings["client_kwargs"]["region_name"], "aws_allow_http": str(is_http).lower()}
