"""Exclusive locks that are released when their process ends: a file lock on disk, and a lease on S3."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from upath import UPath

from havana.errors import TransientError, log
from havana.storage.paths import StoragePath, make_directory

LOCK_TIMEOUT_S = 3  # enough for the child processes of a killed run to exit
RENEWAL_INTERVAL_S = 2.0
LEASE_DURATION_S = 30.0
RELEASED = b"free"


@contextmanager
def acquire_lock(path: StoragePath, wait: bool = False) -> Iterator[Callable[[], None]]:
    """Hold the lock `path`, and yield a function that raises `TransientError` if it was lost, to call before a commit.

    Args:
        path: The lock file, or the lease object on S3.
        wait: Whether to block while another run holds the lock, instead of raising `TransientError`.
    """
    busy_error = TransientError(f"another run is writing to {path.parent}. Wait for it, or choose another directory.")
    if isinstance(path, Path):
        make_directory(path.parent)
        try:
            file_lock = FileLock(path).acquire(timeout=-1 if wait else LOCK_TIMEOUT_S)
        except Timeout:
            raise busy_error from None
        with file_lock:
            yield lambda: None
        return
    lease = _S3Lease(path)
    while not lease.try_acquire():
        if not wait:
            raise busy_error
    with lease.renew_in_background():
        yield lease.renew


class _S3Lease:
    """An object that its holder rewrites periodically with conditional requests.

    The lease expires when its ETag stays the same for LEASE_DURATION_S, so no clocks of two machines are compared.
    """

    def __init__(self, path: UPath) -> None:
        self._path, self._holder_id, self._write_lock = path, secrets.token_hex(16).encode(), threading.Lock()
        self._bucket, self._key = path.path.split("/", 1)

    def try_acquire(self) -> bool:
        """Acquire the lease once it is released or has expired. Return False if its holder renews it."""
        content, etag = self._read_object()
        deadline = time.monotonic() + LEASE_DURATION_S
        if content != RELEASED:
            log.info("%s is locked. Waiting up to %d s for the lock to expire.", self._path.parent, LEASE_DURATION_S)
        while content != RELEASED and time.monotonic() < deadline:
            time.sleep(RENEWAL_INTERVAL_S / 2)
            content, latest_etag = self._read_object()
            if latest_etag != etag and content != RELEASED:
                return False
            etag = latest_etag
        return self._compare_and_swap(etag, self._holder_id + b" 0")

    def renew(self) -> None:
        """Extend the lease. Raise `TransientError` if another run has acquired it."""
        if not self._write_if_held(self._holder_id + b" " + secrets.token_hex(8).encode()):
            raise TransientError(
                f"this run stalled, and another run locked {self._path.parent}. Nothing was committed."
            )

    @contextmanager
    def renew_in_background(self) -> Iterator[None]:
        """Renew the lease every RENEWAL_INTERVAL_S during the block, and then release it."""

        def renew_until_stopped() -> None:
            while not stop_event.wait(RENEWAL_INTERVAL_S):
                with suppress(Exception):  # the renewal before the commit detects a lost lease
                    self.renew()

        stop_event = threading.Event()
        threading.Thread(target=renew_until_stopped, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
            with suppress(Exception):  # the lease then expires
                self._write_if_held(RELEASED)

    def _write_if_held(self, new_content: bytes) -> bool:
        with self._write_lock:
            content, etag = self._read_object()
            return content.startswith(self._holder_id) and self._compare_and_swap(etag, new_content)

    def _read_object(self) -> tuple[bytes, str | None]:
        """Return the content and the ETag. The ETag is read first, so it is never newer than the content."""
        try:
            etag = self._path.fs.info(self._path.path)["ETag"]
            return self._path.fs.cat_file(self._path.path), etag
        except FileNotFoundError:
            return RELEASED, None

    def _compare_and_swap(self, expected_etag: str | None, new_content: bytes) -> bool:
        condition = {"IfMatch": expected_etag} if expected_etag else {"IfNoneMatch": "*"}
        try:
            self._path.fs.call_s3("put_object", Bucket=self._bucket, Key=self._key, Body=new_content, **condition)
        except OSError as error:
            status = getattr(error.__cause__, "response", {}).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if status not in (409, 412):
                raise
            return self._read_object()[0] == new_content  # a retried request fails if its first attempt succeeded
        return True
