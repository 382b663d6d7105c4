"""One input file: where it is, how outputs refer to it, and how it is opened."""

import bz2
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from havana.errors import UserError, is_transient
from havana.storage.paths import StoragePath, get_file_version

HEAD_BYTES = 2**17 - 1  # within the csv module's default limit for one field
MAX_IN_MEMORY_BYTES = 2**31
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# By the codec's usual suffix: the signatures of its streams, and its decompressor.
CODECS: dict[str, tuple[tuple[bytes, ...], Callable[[IO[bytes]], Any]]] = {
    ".gz": ((b"\x1f\x8b",), gzip.open),
    ".bz2": (tuple(b"BZh%d" % level for level in range(1, 10)), bz2.open),
    ".xz": ((b"\xfd7zXZ",), lzma.open),
    # pzstd starts with a skippable frame.
    ".zst": ((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"), lambda stream: pa.CompressedInputStream(stream, "zstd")),
    ".lz4": ((b"\x04\x22\x4d\x18",), lambda stream: pa.CompressedInputStream(stream, "lz4")),
}
DECODING_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, BadZipFile, pa.ArrowInvalid)


@dataclass(frozen=True)
class InputFile:
    """A file, a Delta table, or a table inside a file.

    `str()` gives the real location. That may be a user id, so only a fatal error may show it.

    Attributes:
        path: The file, or the directory of a Delta table.
        alias: The name for logs and outputs: the path that the user typed, and an index if the file is below it.
        is_explicit: Whether the user named this very file, so that it must not be skipped.
        member: The name inside a zip archive.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        delta_version: The snapshot of a Delta table.
        delta_predicate: SQL that selects its partitions.
        table: The name of a view in the Spark session, which `path` only stands for.
    """

    path: StoragePath
    alias: str = field(default="", compare=False)
    is_explicit: bool = field(default=True, compare=False)
    member: str | None = None
    sheet: str | None = None
    delta_version: int | None = None
    delta_predicate: str | None = None
    table: str | None = None

    def __str__(self) -> str:
        parts = ", ".join(filter(None, [self.member, self.sheet]))
        return f"{self.path} ({parts})" if parts else str(self.path)

    @property
    def name(self) -> str:
        return parse_member_path(self.member).name if self.member else self.path.name

    @property
    def partition_values(self) -> dict[str, str | None]:
        """The Hive partition columns: each `key=value` directory above the file."""
        directories = [*self.path.parts[:-1], *parse_member_path(self.member or "").parts[:-1]]
        pairs = (directory.partition("=") for directory in directories)
        return {unquote(key): None if value == HIVE_NULL else unquote(value) for key, sign, value in pairs if sign}

    def detect_codec(self) -> str | None:
        """Return the key in `CODECS` that the content has, whatever the file's suffix says."""
        with self._open_stored() as stream:
            return _match_codec(stream)

    def read_head(self) -> bytes:
        """Return the first `HEAD_BYTES` of the decompressed content."""
        with self.open_binary() as stream:
            return stream.read(HEAD_BYTES)

    @contextmanager
    def open_binary(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content as a stream."""
        with self._open_stored() as stream:
            codec = _match_codec(stream)
            yield CODECS[codec][1](stream) if codec else stream

    @contextmanager
    def open_text(self, encoding: str, errors: str = "replace") -> Iterator[IO[str]]:
        """Yield the content as text, with universal newlines."""
        with self.open_binary() as stream:
            yield io.TextIOWrapper(stream, "utf-8-sig" if encoding == "utf-8" else encoding, errors)

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the decompressed content for random access. Only compressed content is loaded into memory."""
        with self._open_stored() as stream:
            yield io.BytesIO(self.read_bytes()) if self.member or _match_codec(stream) else stream

    def read_bytes(self) -> bytes:
        """Return the whole decompressed content, for formats that cannot be streamed."""
        with self.open_binary() as stream:
            content = io.BytesIO()
            while block := stream.read(2**24):
                if content.write(block) and content.tell() > MAX_IN_MEMORY_BYTES:
                    raise UserError(
                        f"{self} must be loaded whole, and exceeds the limit of {MAX_IN_MEMORY_BYTES // 2**30} GiB. "
                        "Split it, or export it as plain Parquet, CSV or JSON Lines."
                    )
        return content.getvalue()

    @contextmanager
    def _open_stored(self) -> Iterator[IO[bytes]]:
        try:
            archive = _open_archive(self.path, *get_file_version(self.path)) if self.member else None
            with archive.open(self.member or "") if archive else self.path.open("rb") as stream:
                yield stream
        except NotImplementedError as error:  # such as Deflate64 in a zip archive, or LZO in Parquet
            raise UserError(f"{self} uses an unsupported feature ({error}). Save it without that.") from None
        except (OSError, *DECODING_ERRORS) as error:
            if error.__context__ and is_transient(error.__context__):  # zipfile raises BadZipFile for any failed read
                raise error.__context__ from None
            # Arrow and bz2 report invalid data as a bare OSError. That of a disk or a network has an errno.
            if isinstance(error, DECODING_ERRORS) or (type(error) is OSError and error.errno is None):
                raise create_damaged_file_error(self) from None
            raise


class UnsupportedFormatError(UserError):
    """A file in a format that is not read. It stops the run only if the user named that file."""

    def __init__(self, file: InputFile, description: str, hint: str = "Export it as CSV or Parquet") -> None:
        super().__init__(f"{file} is {description}, which is not a supported input format. {hint}.")
        self.description = description


def create_damaged_file_error(file: InputFile | str) -> UserError:
    return UserError(f"{file} is damaged or cut off. Export or download it again.")


def parse_member_path(member: str) -> PurePosixPath:
    """Return the path of a zip archive's `member`. Windows PowerShell separates its parts by backslashes."""
    return PurePosixPath(member.replace("\\", "/"))


@lru_cache(4)
def _open_archive(path: StoragePath, *_version: object) -> ZipFile:
    """The archive stays open, because parsing its directory for each of n members would take quadratic time."""
    return ZipFile(path.open("rb"))


def _match_codec(stream: IO[bytes]) -> str | None:
    start = stream.read(8)
    stream.seek(0)
    return next((suffix for suffix, (signatures, _) in CODECS.items() if start.startswith(signatures)), None)
