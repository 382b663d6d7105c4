"""Opens a build of the views."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from havana.common.hashing import hash_values
from havana.common.names import count_values
from havana.config.settings import ViewsConfig
from havana.errors import TransientError, UserError
from havana.schema import FORMAT_VERSION, MANIFEST, check_format
from havana.storage.output import Manifest, OutputDirectory
from havana.storage.parquet import open_parquet
from havana.storage.paths import StoragePath, map_concurrently


@dataclass(frozen=True)
class Views:
    """One committed build: its directory and its manifest."""

    directory: StoragePath
    manifest: Manifest = field(hash=False)

    @classmethod
    def open(cls, directory: StoragePath, expected: ViewsConfig | None = None, expected_by: str = "the config") -> Self:
        """Open the build in `directory`, or raise UserError if it is absent, incomplete or incompatible.

        Args:
            directory: The directory with manifest.json.
            expected: The settings that the views must have been built with, if any.
            expected_by: The origin of `expected`, for the error message.
        """
        manifest = OutputDirectory(directory, MANIFEST).read_manifest()
        if manifest is None:
            raise UserError(
                f"there are no views in {directory}. Build them with `spark-submit spark_jobs/build_views.py`."
            )
        check_format(manifest, "views", FORMAT_VERSION, directory)
        for key, value in ViewsConfig(**manifest["settings"]):
            if expected and value != getattr(expected, key):
                raise UserError(
                    f"the views in {directory} were built with views.{key} = {value}, but {expected_by} expects "
                    f"{getattr(expected, key)}. Use the same --config for every step."
                )
        paths = [directory / name for name in manifest["files"]]
        if not all(exists := map_concurrently(lambda path: path.exists(), paths)):
            raise UserError(f"{paths[exists.index(False)]} is missing. Build the views again.")
        return cls(directory, manifest)

    @cached_property
    def id(self) -> str:
        """A hash of the file names, which are unique to each build."""
        return hash_values(self.manifest["files"])

    @property
    def venue_count(self) -> int:
        return self.manifest["tables"]["venues"]

    @property
    def checkin_count(self) -> int:
        return self.manifest["rows"]["kept"]

    @property
    def has_names(self) -> bool:
        """Whether any venue has a name. Views of format version 1 have no `name` column."""
        return bool(self.manifest.get("named_venues"))

    @property
    def has_durations(self) -> bool:
        """Whether the input had end times, so that `measures` in `venue_rows` includes the duration features."""
        return self.manifest.get("has_durations", False)

    @property
    def has_private_places(self) -> bool:
        """Whether `venues` has the column `private_place`, as it does for positions and for input with end times."""
        return self.manifest.get("private_venues") is not None

    @property
    def kept_columns(self) -> list[str]:
        """The columns of `venues` that --keep-columns copied from the input. No model reads them."""
        return self.manifest.get("kept_columns", [])

    @property
    def possible_label_columns(self) -> list[str]:
        """The input columns that were not read and could be a label, as --columns takes them. Older views list none."""
        entries = self.manifest.get("understood", [])
        return list(dict.fromkeys(name for entry in entries for name in entry.get("possible_label_columns", [])))

    def check_unchanged(self) -> None:
        """Raise TransientError if another build has replaced this one."""
        if (OutputDirectory(self.directory, MANIFEST).read_manifest() or {}).get("files") != self.manifest["files"]:
            message = f"the views in {self.directory} were replaced during the run. Start it again."
            raise TransientError(message) from None

    @contextmanager
    def require_unchanged(self) -> Iterator[None]:
        """Call `check_unchanged` after the block. If the block fails, a replaced build is reported as the cause."""
        try:
            yield
        except Exception:
            self.check_unchanged()
            raise
        self.check_unchanged()

    def count_categories(self) -> dict[str, int]:
        """Return the number of venues per category, before corrections and taxonomy."""
        return count_values(self.read_table("venues", "category")["category"])

    def read_checkin_counts(self) -> np.ndarray:
        """Return shape (venues,). It is 0 for a venue that only a venue table lists."""
        return self.read_venues("checkins")["checkins"].to_numpy()

    def read_name_mask(self) -> np.ndarray:
        """Return whether each venue has a name, with shape (venues,)."""
        if not self.has_names:
            return np.zeros(self.venue_count, bool)
        return self.read_venues("name")["name"].is_valid().to_numpy()

    def list_files(self, table: str) -> list[StoragePath]:
        """Return the files of `table` that the manifest lists. Other files in the directory are never read."""
        return [self.directory / name for name in self.manifest["files"] if name.startswith(f"{table}/")]

    def scan_table(
        self, table: str, columns: list[str], files: Sequence[StoragePath] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield `columns` of `table`, or of some of its `files`, reading one row group at a time."""
        for path in self.list_files(table) if files is None else files:
            with open_parquet(path) as file:
                for index in range(file.num_row_groups):
                    yield from file.read_row_group(index, columns).to_batches()

    def read_table(self, table: str, *columns: str) -> pa.Table:
        """Return `columns` of the whole `table`. The partition column `state` may be among them."""

        def read_file(path: StoragePath) -> pa.Table:
            with open_parquet(path) as file:
                rows = file.read([name for name in columns if name != "state"])
            if "state" in columns:
                rows = rows.append_column("state", pa.repeat(path.parent.name.removeprefix("state="), len(rows)))
            return rows.select(columns)

        return pa.concat_tables(map_concurrently(read_file, self.list_files(table)))

    def read_venues(self, *columns: str) -> pa.Table:
        """Return `columns` of the `venues` table, in venue index order."""
        return self.read_table("venues", "venue_index", *columns).sort_by("venue_index").select(columns)
