"""Starts and configures the Spark session, and materializes intermediate results in it."""

import os
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from math import ceil

from pyspark import SparkConf, SparkContext, StorageLevel
from pyspark.sql import DataFrame, SparkSession
from sedona.spark import SedonaContext

from spark_jobs.runtime.cluster import append_setting, is_local, trust_ca_bundle
from spark_jobs.runtime.errors import translate_spark_errors, translate_startup_errors
from spark_jobs.runtime.jvm import disable_spark_logging, disable_telemetry, find_sedona_jar
from spark_jobs.runtime.scratch import protect_scratch_directories
from spark_jobs.runtime.settings import (
    CLUSTER_SETTINGS,
    DEFAULT_SETTINGS,
    LOCAL_MODE_SETTINGS,
    LOG_LEVEL_KEY,
    MATERIALIZE_ON_DISK_KEY,
    MONITORING_SETTINGS,
    REDACT_ERRORS_KEY,
    REQUIRED_SETTINGS,
)

BYTES_PER_PARTITION = 64 * 2**20  # of uncompressed input


def start_session(settings: Mapping[str, object], uses_s3: bool = False) -> SparkSession:
    """Return the process's Spark session, with Sedona registered, logging disabled and private scratch directories.

    Args:
        settings: The config's `spark` section, which overrides spark-submit's flags.
        uses_s3: Whether the job reads or writes an s3:// address.
    """
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)  # otherwise the workers run the first python3 on PATH
    disable_telemetry()  # first, because SparkConf holds spark-submit's flags only once the JVM is attached
    conf = _build_spark_conf(settings)
    if uses_s3:
        trust_ca_bundle(conf)
    # A level that is inherited from spark-defaults.conf is not a request to log user ids.
    command_line = SparkContext.getSystemProperty("sun.java.command")
    is_logging_requested = LOG_LEVEL_KEY in settings or f"{LOG_LEVEL_KEY}=" in command_line
    if is_logging_requested:
        conf.setIfMissing(REDACT_ERRORS_KEY, "false")
    else:
        conf.set(LOG_LEVEL_KEY, "OFF")
        # An executor without a log4j2.properties would otherwise load Spark's default profile, which restores INFO.
        append_setting(conf, "spark.executor.defaultJavaOptions", "-Dlog4j2.level=OFF", " ")

    sigint_handler = signal.getsignal(signal.SIGINT)
    with translate_startup_errors():
        spark = SparkSession.builder.config(conf=conf).getOrCreate()
    signal.signal(signal.SIGINT, sigint_handler)  # PySpark's handler makes a reentrant py4j call, which fails
    if not is_logging_requested:
        disable_spark_logging()
    return _initialize_session(spark)


@contextmanager
def open_isolated_session(parent: SparkSession, settings: Mapping[str, object]) -> Iterator[SparkSession]:
    """Yield a session that shares the executors of `parent` and has its own SQL settings.

    Within the block, the driver's logging is disabled and Spark's errors are translated. On exit, the log levels and
    the active session are restored.

    Args:
        parent: The caller's session.
        settings: The config's `spark` section. Settings that a running application cannot change are ignored.
    """
    with ExitStack() as stack:
        # createDataFrame is the only public method that makes a session the active one.
        stack.callback((SparkSession.getActiveSession() or parent).createDataFrame, [], "id int")
        if LOG_LEVEL_KEY not in settings:
            stack.callback(disable_spark_logging())
            stack.enter_context(translate_spark_errors())
        yield _create_isolated_session(parent, settings)


def _create_isolated_session(parent: SparkSession, settings: Mapping[str, object]) -> SparkSession:
    """Return a new session on the executors of `parent`, with HAVANA's SQL settings and `settings`."""
    spark = parent.newSession()
    for key, value in {**DEFAULT_SETTINGS, **MONITORING_SETTINGS, **settings, **REQUIRED_SETTINGS}.items():
        if spark.conf.isModifiable(key):
            spark.conf.set(key, str(value))
    spark.conf.set(REDACT_ERRORS_KEY, LOG_LEVEL_KEY not in settings)
    return _initialize_session(spark)


def _build_spark_conf(settings: Mapping[str, object]) -> SparkConf:
    conf = SparkConf().setAppName("havana")
    conf.setAll([(key, str(value)) for key, value in {**settings, **REQUIRED_SETTINGS}.items()])
    defaults = dict(DEFAULT_SETTINGS)
    if is_local(conf.get("spark.master", defaults["spark.master"])):
        defaults |= LOCAL_MODE_SETTINGS
    else:
        defaults |= CLUSTER_SETTINGS
        append_setting(conf, "spark.jars", find_sedona_jar())
    if any(conf.get(f"spark.{feature}.enabled", "").lower() == "true" for feature in ("ui", "eventLog")):
        defaults |= MONITORING_SETTINGS
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    return conf


def _initialize_session(spark: SparkSession) -> SparkSession:
    disable_telemetry()
    find_sedona_jar()  # names the cause if the jar is missing, which SedonaContext does not
    if is_local(spark.sparkContext.master):
        protect_scratch_directories(spark)
    return SedonaContext.create(spark)


def configure_for_input_size(spark: SparkSession, size: int) -> None:
    """Scale the settings that the user has not set to `size`, the uncompressed input size in bytes."""
    if not is_local(spark.sparkContext.master):
        spark.range(1, numPartitions=1).collect()  # a standalone master does not wait for any executor to register
    core_count, user_conf = spark.sparkContext.defaultParallelism, spark.sparkContext.getConf()
    scaled_settings = {
        "spark.sql.shuffle.partitions": core_count * ceil(size / BYTES_PER_PARTITION / core_count),
        "spark.sql.adaptive.enabled": size > BYTES_PER_PARTITION,  # replanning costs a small build more than it saves
        MATERIALIZE_ON_DISK_KEY: size > 8 * BYTES_PER_PARTITION,  # a heap full of rows slows garbage collection
    }
    for key, value in scaled_settings.items():
        if not user_conf.contains(key):
            spark.conf.set(key, value)


def materialize(frame: DataFrame, on_disk: bool = False) -> DataFrame:
    """Compute `frame` now, and return a DataFrame that reads the stored rows and has a one-node plan.

    The rows stay on the executors, because a reliable checkpoint would write raw user ids to shared storage. On a
    cluster each partition has two replicas, and Spark restores a replica that is lost with an executor.

    Args:
        frame: A DataFrame that several queries read.
        on_disk: Whether to bypass the memory store. Large builds always do.
    """
    spark = frame.sparkSession
    on_disk = on_disk or spark.conf.get(MATERIALIZE_ON_DISK_KEY, "false") == "true"
    replication = 1 if is_local(spark.sparkContext.master) else 2
    return frame.localCheckpoint(storageLevel=StorageLevel(True, not on_disk, False, not on_disk, replication))


def break_codegen_stage(frame: DataFrame) -> DataFrame:
    """Return the rows of `frame` behind a whole-stage codegen boundary, because the JIT skips methods over 8 KB."""
    return frame.coalesce(2**31 - 1)
