"""The logger, the exceptions, and their mapping to messages and exit codes."""

import errno
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("havana")

TRANSIENT_HTTP_STATUSES = {408, 409, 429}  # besides those from 500 on
TRANSIENT_ERRNOS = {
    *(errno.EAGAIN, errno.EBUSY, errno.EIO, errno.ESTALE),
    *(errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH),
}
# By name, because importing these libraries would slow every local command.
NETWORK_ERROR_TYPES = {
    "botocore.exceptions.ConnectionError",
    "botocore.exceptions.HTTPClientError",
    "botocore.exceptions.IncompleteReadError",
    "botocore.exceptions.CredentialRetrievalError",
    "aiohttp.client_exceptions.ClientError",
    "fsspec.exceptions.FSTimeoutError",
}


class CommandError(Exception):
    """A failure that is reported without a traceback. The message names the cause and the fix."""

    exit_code = 1
    reason: str | None = None  # replaces the message in stored outputs


class UserError(CommandError):
    """Invalid input, arguments or settings, which the user can fix."""

    exit_code = 2


class TransientError(CommandError):
    """A failure of the storage or the network, or a conflict with another run. The same command may succeed later."""

    exit_code = os.EX_TEMPFAIL


class QualityGateError(CommandError):
    """A run failed the quality gate, and was not published."""

    exit_code = 3


class Terminated(SystemExit):
    """Raised on SIGTERM, so that cleanup code runs."""

    def __init__(self) -> None:
        super().__init__(128 + signal.SIGTERM)


@contextmanager
def handle_command_errors(handler: logging.Handler | None = None) -> Iterator[None]:
    """Log to `handler` (default: standard error), and turn a `CommandError` or a signal into an exit code."""
    log.handlers = [handler or logging.StreamHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, _raise_terminated)  # releases locks and ends child processes
    try:
        with translate_os_errors():
            yield
    except CommandError as error:
        log.error("error: %s", error)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


@contextmanager
def show_progress() -> Iterator[None]:
    """Log progress to standard error inside the block, unless the caller has given the logger a handler or a level."""
    if log.hasHandlers() or log.level:
        yield
        return
    log.addHandler(handler := logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)


@contextmanager
def translate_os_errors() -> Iterator[None]:
    """Replace an error about a path, a full disk or the network with a `CommandError`."""
    try:
        yield
    except Exception as error:
        if is_transient(error):
            raise create_storage_error(getattr(error, "strerror", None) or type(error).__name__) from None
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise create_disk_full_error() from None
        if error.filename is not None:
            raise UserError(
                f"cannot use {error.filename}: {error.strerror}. Check the path and its permissions."
            ) from None
        # Errors from s3fs have no `filename`.
        if isinstance(error, FileNotFoundError):
            raise UserError(f"cannot find a file: {error}. Check its address.") from None
        if isinstance(error, PermissionError):
            raise UserError(f"access denied: {error}. Check the permissions of the input and the output.") from None
        raise


def is_transient(error: BaseException) -> bool:
    """Return whether `error` is a failure of the storage or the network, and not of a path or a permission."""
    if isinstance(response := getattr(error.__cause__, "response", None), dict):  # s3fs keeps botocore's error there
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return status >= 500 or status in TRANSIENT_HTTP_STATUSES or isinstance(error, TimeoutError)
    if isinstance(error, ConnectionError | TimeoutError):
        return not isinstance(error, BrokenPipeError)  # the reader of standard output has ended
    type_names = {f"{base.__module__}.{base.__name__}" for base in type(error).__mro__}
    return bool(type_names & NETWORK_ERROR_TYPES) or (isinstance(error, OSError) and error.errno in TRANSIENT_ERRNOS)


def create_storage_error(cause: str) -> TransientError:
    """Return the error for a transient `cause`, in Python or in Spark."""
    return TransientError(
        f"the storage or the network failed ({cause.rstrip('.')}). Previous results are intact. "
        "Run the same command again."
    )


def create_disk_full_error() -> CommandError:
    """Return the error for ENOSPC or EDQUOT, in Python or in Spark."""
    return CommandError(
        "the disk is full, for the output or for temporary files. Previous results are intact. "
        "Free disk space, and run the same command again."
    )


def _raise_terminated(*_: object) -> None:
    raise Terminated
