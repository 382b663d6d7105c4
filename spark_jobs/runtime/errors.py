"""Translates Spark's exceptions, whose text can quote input rows, into messages that hold no data."""

import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import SparkSession

from havana.errors import CommandError, TransientError, UserError, create_disk_full_error, create_storage_error, log
from spark_jobs.runtime.cluster import OUTPUT_NOT_SHARED_MESSAGE
from spark_jobs.runtime.settings import REDACT_ERRORS_KEY

MAX_BUILD_ATTEMPTS = 3
EXCEPTION_TYPE = re.compile(r"(?:^|: )((?:[a-z]\w*\.)*[A-Z]\w*(?:Error|Exception|Invalid))(?=:|$)", re.MULTILINE)
# Each starts a line of a stack trace, so that the text of a row cannot match.
TRANSIENT_CAUSE = re.compile(
    r"(?:^|^Caused by: |^: |\): )(?:[a-z]\w*\.)+(AWSServiceThrottledException|AWSStatus500Exception"
    r"|AWSNoResponseException|AWSApiCallTimeoutException|HttpChannelEOFException|RemoteFileChangedException"
    r"|ConnectException|ConnectTimeoutException|ConnectionClosedException|NoHttpResponseException"
    r"|NoRouteToHostException|SocketTimeoutException|UnknownHostException|TransientError)\b",
    re.MULTILINE,
)
SOURCE_LOCATION = re.compile(r'File "[^"\n]*/((?:spark_jobs|havana)/[\w/]+\.py)", line (\d+)')


class LostPartitionError(TransientError):
    """All replicas of a materialized partition were lost with their executors."""


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Replace an exception from Spark with a `CommandError` that names the cause and quotes no input."""
    try:
        yield
    except AnalysisException:
        raise  # describes a query plan, before any row is read
    except (Py4JJavaError, PySparkException) as error:
        if known_error := _find_known_error(str(error)):
            raise known_error from None
        spark = SparkSession.getActiveSession()
        if spark is not None and spark.conf.get(REDACT_ERRORS_KEY, "true") == "false":
            raise
        raise CommandError(_describe_without_data(error)) from None


@contextmanager
def translate_startup_errors() -> Iterator[None]:
    """Report a failure to start Spark with the JVM's message, which is safe because no row has been read."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        message = error.java_exception.toString() if isinstance(error, Py4JJavaError) else str(error).splitlines()[0]
        raise _find_known_error(str(error)) or CommandError(f"Spark could not start: {message}") from None


def retry_after_executor_loss(build: Callable[[], None]) -> None:
    """Call `build`, and call it again if it loses more executors at once than `materialize` has replicas."""
    for _ in range(MAX_BUILD_ATTEMPTS - 1):
        try:
            return build()
        except LostPartitionError:
            log.warning("warning: intermediate results were lost with their executors. Restarting the build.")
    return build()


def _find_known_error(text: str) -> CommandError | None:
    if re.search("No space left on device|Disk quota exceeded", text):
        return create_disk_full_error()
    if "java.lang.OutOfMemoryError" in text:
        return CommandError(
            "Spark ran out of heap memory. Increase spark-submit's --driver-memory or --executor-memory."
        )
    if "CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND" in text:
        return LostPartitionError("intermediate results were lost with their executors. Run the command again.")
    if OUTPUT_NOT_SHARED_MESSAGE in text:
        return UserError(
            "an executor cannot access the output directory. Use an s3:// address, or a path that all machines mount."
        )
    if re.search(r"IllegalAccessError: .*\.jts\.|ClassNotFoundException: org\.apache\.sedona", text):
        return UserError(
            "the executors cannot load Sedona's classes. Start the application with Sedona's jar in spark.jars, "
            "and with spark.executor.userClassPathFirst=true."
        )
    if transient_cause := TRANSIENT_CAUSE.search(text):
        return create_storage_error(transient_cause[1])
    if missing := re.search(r"ModuleNotFoundError: No module named '([\w.]+)'", text):
        return UserError(
            f"the executors' Python lacks the module {missing[1]}. Install HAVANA's dependencies there, "
            "and set PYSPARK_PYTHON to that interpreter."
        )
    return None


def _describe_without_data(error: Py4JJavaError | PySparkException) -> str:
    """Return the exception types, Spark's error condition and the innermost source lines of `error`."""
    text = str(error)
    causes = [type(error).__name__, *EXCEPTION_TYPE.findall(text)]
    if isinstance(error, PySparkException) and (condition := error.getCondition()):
        causes.append(condition)
    locations = list(dict.fromkeys(SOURCE_LOCATION.findall("".join(traceback.format_tb(error.__traceback__)) + text)))
    return (
        f"Spark failed with {', '.join(dict.fromkeys(causes))}"
        f"{''.join(f', at {path}:{line}' for path, line in locations[:-4:-1])}. The error text is withheld because "
        "it can quote input rows. To print it, set spark.log.level=WARN with --conf or in the config's `spark` section."
    )
