"""Output directories that are replaced atomically, even if the writer is killed.

New files are written to a staging directory, and writing one marker file commits them. Applying the commit deletes the
previous manifest, moves the files, and moves the new manifest last. Any process that finds the marker applies the
commit. The manifest lists the files of its run, so no other file in the directory is ever deleted.
"""

import json
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from havana.errors import UserError
from havana.storage import paths
from havana.storage.locks import acquire_lock
from havana.storage.paths import StoragePath, map_concurrently

Manifest = dict[str, Any]
STAGED_MANIFEST = ".manifest"


class OutputDirectory:
    """The files in `directory` that the manifest `manifest_name` lists."""

    def __init__(self, directory: StoragePath, manifest_name: str) -> None:
        self.directory = directory
        self.manifest_path = directory / manifest_name
        name = self.manifest_path.stem.lstrip(".")
        self._lock_path, self._staging_root = directory / f".{name}.lock", directory / f".{name}.staging"
        self._commit_marker = self._staging_root / ".commit"
        self._run_id = secrets.token_hex(8)
        self._staging = self._staging_root / self._run_id  # unique: a killed run's tasks may still write
        self._check_lock: Callable[[], None] | None = None

    def read_manifest(self) -> Manifest | None:
        """Return the manifest of the last committed run, or None. Completes an interrupted commit first."""
        manifest = self._read_manifest()
        if not self._check_lock and self._commit_marker.exists():
            with acquire_lock(self._lock_path, wait=True):
                self._apply_commit()
                return self._read_manifest()
        return manifest or self._read_manifest()  # another process may have just applied a commit

    @contextmanager
    def stage(self) -> Iterator[StoragePath]:
        """Lock the directory, and yield an empty staging directory, which is discarded unless `commit` is called."""
        with acquire_lock(self._lock_path) as self._check_lock:
            self._apply_commit()
            self.read_manifest()  # rejects another program's manifest before any work
            paths.remove_directory(self._staging_root)
            paths.make_directory(self._staging)
            try:
                yield self._staging
            finally:
                self._check_lock = None
                if not self._commit_marker.exists():
                    paths.remove_directory(self._staging)
                    paths.remove_if_empty(self._staging_root)

    def check_no_foreign_files(self, names: list[str]) -> None:
        """Raise `UserError` if one of the relative paths `names` exists and the manifest does not list it."""
        unowned_paths = [self.directory / name for name in sorted(set(names) - self._list_owned_files())]
        for path, exists in zip(
            unowned_paths, map_concurrently(lambda path: path.exists(), unowned_paths), strict=True
        ):
            if exists:
                raise UserError(f"{path} was not written by HAVANA. Move it, or choose another directory.")

    def commit(self, manifest: Manifest) -> None:
        """Replace the previous run's files with the staged files, and store `manifest` with their list."""
        assert self._check_lock, "commit() must be called inside stage()"
        files = [name for name in paths.list_files_recursively(self._staging) if not Path(name).name.startswith(".")]
        self.check_no_foreign_files(files)
        for name in files:
            paths.fsync_file(self._staging / name)
        # Written before the marker, so that applying the commit needs no free disk space.
        paths.write_json(self._staging / STAGED_MANIFEST, manifest | {"id": self._run_id, "files": files})
        commit = {"id": self._run_id, "obsolete": sorted(self._list_owned_files() - set(files))}
        self._check_lock()
        paths.write_json(self._commit_marker, commit)
        self._apply_commit()

    def remove_files(self) -> None:
        """Delete the files that the manifest lists, and then HAVANA's own. No other process may use the directory."""
        names = self._list_owned_files()
        map_concurrently(paths.remove_file, (self.directory / name for name in names))
        paths.remove_directory(self._staging_root)
        self._remove_empty_parents(names)
        for path in (self.manifest_path, self._lock_path):
            paths.remove_file(path)
        paths.remove_if_empty(self.directory)

    def _remove_empty_parents(self, names: Iterable[str]) -> None:
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            paths.remove_if_empty(self.directory / parent.as_posix())

    def _read_manifest(self) -> Manifest | None:
        with suppress(ValueError):
            try:
                manifest = json.loads(self.manifest_path.read_bytes())
            except FileNotFoundError:
                return None
            if isinstance(manifest, dict) and manifest.keys() >= {"kind", "format_version", "files"}:
                return manifest
        raise UserError(
            f"{self.manifest_path} was not written by HAVANA, or is not a valid manifest. Choose another directory."
        )

    def _list_owned_files(self) -> set[str]:
        """Return the files that the manifest lists, ignoring paths that lead outside the directory."""
        names = (self.read_manifest() or {}).get("files", [])
        return {name for name in names if not Path(name).is_absolute() and ".." not in Path(name).parts}

    def _apply_commit(self) -> None:
        """Move the committed files, if any. Each step is idempotent, so this also resumes an interrupted commit."""
        if not self._commit_marker.exists():
            return
        commit = json.loads(self._commit_marker.read_bytes())
        staging = self._staging_root / commit["id"]
        if (staging / STAGED_MANIFEST).exists():
            pending_files = set(json.loads((staging / STAGED_MANIFEST).read_bytes())["files"])
            pending_files &= set(paths.list_files_recursively(staging))
            paths.remove_file(self.manifest_path)
            map_concurrently(paths.remove_file, (self.directory / name for name in commit["obsolete"]))
            map_concurrently(lambda name: paths.move_file(staging / name, self.directory / name), sorted(pending_files))
            self._remove_empty_parents(commit["obsolete"])
            paths.move_file(staging / STAGED_MANIFEST, self.manifest_path)
        paths.remove_file(self._commit_marker)
        paths.remove_directory(self._staging_root)
