"""Calls into the driver's JVM for which PySpark has no API. No other module uses PySpark's private attributes."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from py4j.java_gateway import JavaPackage
from pyspark import SparkContext
from pyspark.logger import PySparkLogger

from havana.errors import UserError

# PySpark prints the text of a failed query's exception through these, even if the exception is caught.
QUERY_CONTEXT_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")


class JvmStderrHandler(logging.Handler):
    """Logs to the JVM's standard error, because spark-submit redirects Python's to standard output."""

    def emit(self, record: logging.LogRecord) -> None:
        _get_jvm().System.err.write(f"{self.format(record)}\n".encode())


def disable_telemetry() -> None:
    """Prevent the request that `SedonaContext.create` sends. This also attaches PySpark to the JVM, or launches one."""
    SparkContext.setSystemProperty("SCARF_NO_ANALYTICS", "true")  # Sedona accepts no other value


def find_sedona_jar() -> str:
    """Return the URL of the jar from which the driver loads Sedona."""
    sedona_class = _get_jvm().org.apache.sedona.spark.SedonaContext
    if isinstance(sedona_class, JavaPackage):  # py4j resolves an unknown class name to a package
        raise UserError("Sedona's jar is not on Spark's class path. Run `havana setup`, and unset SPARK_HOME.")
    return sedona_class._java_lang_class.getProtectionDomain().getCodeSource().getLocation().toString()


def disable_spark_logging() -> Callable[[], None]:
    """Turn off the driver's loggers, and return a function that restores their levels.

    `setLogLevel` is not enough: it leaves the loggers that a log4j2.properties file names.
    """
    log4j = _get_jvm().org.apache.logging.log4j
    context = log4j.LogManager.getContext(False)
    configuration = context.getConfiguration()
    java_loggers = [configuration.getRootLogger(), *configuration.getLoggers().values()]
    python_loggers = [PySparkLogger.getLogger(name) for name in QUERY_CONTEXT_LOGGERS]

    def set_levels(java_levels: list[Any], python_levels: list[int]) -> None:
        for logger, level in zip([*java_loggers, *python_loggers], [*java_levels, *python_levels], strict=True):
            logger.setLevel(level)
        context.updateLoggers()

    previous_levels = [logger.getLevel() for logger in java_loggers], [logger.level for logger in python_loggers]
    set_levels([log4j.Level.OFF] * len(java_loggers), [logging.CRITICAL] * len(python_loggers))
    return lambda: set_levels(*previous_levels)


def get_hadoop_configuration(context: SparkContext) -> Any:
    """Return the JVM's `org.apache.hadoop.conf.Configuration` of `context`."""
    return context._jsc.hadoopConfiguration()


def add_hadoop_jar(context: SparkContext, path: str, ship_to_executors: bool) -> None:
    """Load the local jar `path` into a running `context`. Hadoop does not see the class loader of SQL's ADD JAR."""
    get_hadoop_configuration(context).getClassLoader().addURL(_get_jvm().java.io.File(path).toURI().toURL())
    if ship_to_executors:
        context._jsc.addJar(path)


def write_trust_store(pem_path: Path, store_path: Path) -> None:
    """Write the JVM's trusted certificates and those in `pem_path` as a JKS file, which needs no password to read."""
    jvm = _get_jvm()
    store = jvm.java.security.KeyStore.getInstance("JKS")
    default_path = jvm.System.getProperty("javax.net.ssl.trustStore")
    default_path = default_path or f"{jvm.System.getProperty('java.home')}/lib/security/cacerts"
    store.load(jvm.java.io.ByteArrayInputStream(Path(default_path).read_bytes()), None)
    pem_stream = jvm.java.io.ByteArrayInputStream(pem_path.read_bytes())
    certificates = jvm.java.security.cert.CertificateFactory.getInstance("X.509").generateCertificates(pem_stream)
    for index, certificate in enumerate(certificates):
        store.setCertificateEntry(f"aws-ca-bundle-{index}", certificate)
    content = jvm.java.io.ByteArrayOutputStream()
    store.store(content, SparkContext._gateway.new_array(jvm.char, 0))  # type: ignore[union-attr]
    store_path.write_bytes(content.toByteArray())


def _get_jvm() -> Any:
    disable_telemetry()  # attaches to the JVM if no session has done so yet
    return SparkContext._jvm
