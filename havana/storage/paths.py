"""File operations that work on both a local path and an s3:// address."""

import glob
import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from upath import UPath

from havana.errors import UserError
from havana.storage.s3 import open_s3

StoragePath: TypeAlias = Path | UPath
PathSource: TypeAlias = str | os.PathLike[str] | UPath
Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_CONCURRENT_REQUESTS = 16


def parse_path(text: PathSource) -> StoragePath:
    """Return `text` as a local path or, for an s3:// or s3a:// address, as a path on a reachable bucket."""
    if not isinstance(text, str):
        return text if isinstance(text, UPath) else Path(text)
    if not (url := re.fullmatch(r"(\w+)://(.*)", text, re.DOTALL)):
        return Path(text)
    if url[1].lower() not in ("s3", "s3a"):
        raise UserError(f"{url[1]}:// addresses are not supported. Use a local or mounted path, or an s3:// address.")
    return open_s3(url[2])


def resolve_path(path: StoragePath) -> StoragePath:
    """Return a local `path` as an absolute path without symbolic links, and an S3 path unchanged."""
    return path.resolve() if isinstance(path, Path) else path


def map_concurrently(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `function(item)` for each of `items`, in order. Threads overlap the latency of S3 requests."""
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
        return list(pool.map(function, items))


def list_files_recursively(directory: StoragePath) -> list[str]:
    """Return the sorted paths of all files and broken links below `directory`, relative to it."""
    if isinstance(directory, Path):
        names = glob.glob("**", root_dir=directory, recursive=True, include_hidden=True)  # noqa: PTH207 (follows links)
        return sorted(name for name in names if (directory / name).is_file() or not (directory / name).exists())
    prefix = f"{directory.path.rstrip('/')}/"
    keys = (key for key in directory.fs.find(prefix) if key.startswith(prefix) and not key.endswith("/"))
    return sorted(key.removeprefix(prefix) for key in keys)


def list_children(directory: StoragePath) -> list[StoragePath]:
    """Return the entries of `directory`, or none if it is missing or a file."""
    if isinstance(directory, Path):
        return list(directory.glob("*"))
    try:
        keys = directory.fs.ls(directory.path, detail=False)
    except FileNotFoundError:
        return []
    prefix = f"{directory.path.rstrip('/')}/"
    return [directory / key.removeprefix(prefix) for key in keys if key.startswith(prefix) and key != prefix]


def expand_glob(pattern: StoragePath) -> list[StoragePath]:
    """Return the paths that match `pattern`, except hidden ones."""
    if isinstance(pattern, Path):
        return list(map(Path, glob.glob(str(pattern), recursive=True)))  # noqa: PTH207 (absolute patterns)
    if "**" in pattern.path:
        return [pattern.with_segments(f"s3://{key}") for key in pattern.fs.glob(pattern.path) if "/." not in key]
    if not glob.has_magic(pattern.path):
        return []
    # Level by level, because the glob of s3fs would silently omit a directory whose listing fails.
    parents = expand_glob(pattern.parent) if glob.has_magic(pattern.parent.path) else [pattern.parent]
    paths = (path for children in map_concurrently(list_children, parents) for path in children)
    return [path for path in paths if fnmatchcase(path.name, pattern.name) and not path.name.startswith(".")]


def get_file_version(path: StoragePath) -> list[object]:
    """Return a value that changes whenever the file does. It includes ctime, because a copy can preserve mtime."""
    if isinstance(path, Path):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return [path.fs.info(path.path)["ETag"]]


def make_directory(directory: StoragePath) -> None:
    """Create a local `directory` and its parents. S3 has no directories."""
    if isinstance(directory, Path):
        directory.mkdir(parents=True, exist_ok=True)


def write_atomically(path: StoragePath, content: bytes | memoryview, durable: bool = True) -> None:
    """Replace `path` with `content`, so that no reader sees a partial file. If `durable`, fsync the content."""
    if not isinstance(path, Path):
        path.fs.pipe_file(path.path, bytes(content))
        return
    make_directory(path.parent)
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        temporary_path.write_bytes(content)
        if durable:
            fsync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_json(path: StoragePath, content: dict[str, Any]) -> None:
    """Write `content` to `path` atomically, as indented UTF-8 JSON."""
    write_atomically(path, f"{json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)}\n".encode())


def fsync_file(path: StoragePath) -> None:
    """Flush a local file to disk. An S3 object is durable once it is written."""
    if isinstance(path, Path):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


# The following functions work file by file, because `mv` and `rm` of s3fs expand their arguments as globs.


def move_file(source: StoragePath, target: StoragePath) -> None:
    """Rename `source` to `target`. On S3 this is a copy and a delete."""
    if isinstance(source, Path) and isinstance(target, Path):
        make_directory(target.parent)
        source.replace(target)
    else:
        assert isinstance(source, UPath) and isinstance(target, UPath)
        source.fs.cp_file(source.path, target.path)
        remove_file(source)


def copy_files(source: StoragePath, target: StoragePath, names: Iterable[str]) -> None:
    """Copy the files with the relative paths `names` from the directory `source` to the directory `target`."""
    map_concurrently(lambda name: write_atomically(target / name, (source / name).read_bytes()), names)


def remove_file(path: StoragePath) -> None:
    """Delete `path` if it exists."""
    if isinstance(path, Path):
        path.unlink(missing_ok=True)
    else:
        path.fs.rm_file(path.path)


def remove_if_empty(directory: StoragePath) -> None:
    """Delete a local `directory` if it exists and is empty."""
    if isinstance(directory, Path):
        with suppress(OSError):
            directory.rmdir()


def remove_directory(directory: StoragePath) -> None:
    """Delete `directory` recursively if it exists."""
    if isinstance(directory, Path):
        shutil.rmtree(directory, ignore_errors=True)
    else:
        map_concurrently(remove_file, (directory / name for name in list_files_recursively(directory)))
