"""Turns the arguments of a Python function into those of its command: files and a `Config`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
from upath import UPath

from havana.api.frames import write_csv_frame, write_parquet_frame
from havana.api.results import Model
from havana.common.inputs.listing import DATAFRAME_NAME
from havana.config.settings import load_config
from havana.errors import UserError, show_progress, translate_os_errors
from havana.storage.paths import PathSource, StoragePath, parse_path
from havana.storage.scratch import create_scratch_directory

Checkins: TypeAlias = pd.DataFrame | PathSource | list[PathSource]


class CallContext:
    """The settings of one call, with each DataFrame replaced by a file in the private `scratch_directory`."""

    def __init__(self, scratch_directory: Path) -> None:
        self._scratch_directory = scratch_directory
        self.frame_names: dict[str, str] = {}  # what messages say instead of each temporary path

    def load_settings(self, config: PathSource | None, settings: dict[str, Any]) -> None:
        """Set `config` from the YAML file `config` and the keyword arguments `settings`."""
        files: dict[str, Any] = {}
        for name in ("venues", "labels", "taxonomy"):
            if paths := self.stage_tables(name, settings.get(name)):
                files[name] = paths[0] if name == "taxonomy" and len(paths) == 1 else paths
        if isinstance(checkpoint := settings.get("checkpoint"), Model):
            files["checkpoint"] = str(checkpoint.directory)
        self.config = load_config(config, **settings | files)

    def stage_checkins(self, checkins: Checkins) -> tuple[list[str], str | None]:
        """Return the input paths, and the name that stands for them if they are temporary."""
        if isinstance(checkins, pd.DataFrame):
            return self.stage_tables("checkins", checkins), DATAFRAME_NAME
        paths = checkins if isinstance(checkins, list | tuple) else [checkins]
        if not paths or not all(map(_is_path, paths)):
            raise _create_type_error("checkins", checkins)
        return list(map(str, paths)), None

    def stage_tables(self, parameter: str, tables: object) -> list[str]:
        """Return a path for each path or DataFrame in `tables`, the argument of `parameter`."""
        paths = []
        for index, table in enumerate(tables if isinstance(tables, list | tuple) else [tables]):
            if isinstance(table, pd.DataFrame | pd.Series):
                is_spark_input = parameter in ("checkins", "venues")
                path = self._scratch_directory / f"{parameter}-{index + 1}.{'parquet' if is_spark_input else 'csv'}"
                frame = table.to_frame() if isinstance(table, pd.Series) else table
                (write_parquet_frame if is_spark_input else write_csv_frame)(frame, path)
                self.frame_names[str(path)] = DATAFRAME_NAME + f" `{parameter}`" * (parameter != "checkins")
                paths.append(str(path))
            elif _is_path(table):
                paths.append(str(table))
            elif table is not None:
                raise _create_type_error(parameter, table)
        return paths

    def choose_output(self, output: PathSource | None, suffix: str = "") -> StoragePath:
        """Return `output`, or else a temporary path with `suffix`."""
        return parse_path(output) if output else self._scratch_directory / f"results{suffix}"


@contextmanager
def open_call_context(config: PathSource | None, settings: dict[str, Any]) -> Iterator[CallContext]:
    """Yield the context of a call, show its progress, and keep temporary paths out of its errors."""
    with show_progress(), translate_os_errors(), create_scratch_directory() as scratch_directory:
        context = CallContext(scratch_directory.resolve())
        try:
            context.load_settings(config, settings)
            yield context
        except UserError as error:
            message = str(error)
            for path, name in context.frame_names.items():
                message = message.replace(path, name)
            raise UserError(message) from None


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike | UPath)


def _create_type_error(parameter: str, value: object) -> UserError:
    """The message shows no value, because that may be a check-in."""
    return UserError(
        f"`{parameter}` is a {type(value).__name__}, which is neither paths nor a pandas DataFrame. Convert it, "
        "as with `.to_pandas()`. Pass a Spark DataFrame of check-ins to `spark_jobs.views_from_frame`."
    )
