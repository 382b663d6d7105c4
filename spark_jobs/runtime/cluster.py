"""Provides executors on other machines with the job's code and with access to S3."""

import atexit
import secrets
import shutil
import tempfile
import zipfile
from pathlib import Path

from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.sql import SparkSession
from upath import UPath

from havana.common.hashing import SOURCE_ROOT
from havana.spark.environment import prepare_s3
from havana.storage.paths import StoragePath, resolve_path
from havana.storage.s3 import find_ca_bundle, get_executor_s3_options
from spark_jobs.runtime.jvm import add_hadoop_jar, get_hadoop_configuration, write_trust_store

OUTPUT_NOT_SHARED_MESSAGE = "the output directory is not on this machine"
S3A_FILE_SYSTEM = "org.apache.hadoop.fs.s3a.S3AFileSystem"
AWS_CREDENTIALS_PROVIDER = "software.amazon.awssdk.auth.credentials.DefaultCredentialsProvider"
TRUST_STORE_PROPERTY = "javax.net.ssl.trustStore"
TRUST_STORE_FILE, CA_BUNDLE_FILE = "havana-trust-store.jks", "havana-ca-bundle.pem"
S3FS_TO_S3A_OPTIONS = {
    "endpoint_url": "endpoint",
    "key": "access.key",
    "secret": "secret.key",
    "token": "session.token",
}


def is_local(master: str | None) -> bool:
    """Return whether the master URL `master` runs the tasks in the driver's JVM."""
    return (master or "").partition("[")[0] == "local"


def ship_code(spark: SparkSession) -> None:
    """Send both packages to the executors, so that they run the driver's version and need only the dependencies."""
    if is_local(spark.sparkContext.master):
        return
    path = Path(SparkFiles.getRootDirectory(), "shipped", f"havana-{secrets.token_hex(8)}.zip")  # Spark deletes it
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w", strict_timestamps=False) as archive:
        for file in (file for package in ("havana", "spark_jobs") for file in (SOURCE_ROOT / package).rglob("*.py")):
            archive.write(file, file.relative_to(SOURCE_ROOT))
    spark.sparkContext.addPyFile(str(path))


def to_executor_path(directory: StoragePath) -> StoragePath:
    """Return `directory` as a path that a task can open: absolute, or carrying the driver's S3 options.

    The credentials are pickled with the task, because Spark's settings appear in its UI and event log.
    """
    if isinstance(directory, Path):
        return resolve_path(directory)
    return UPath(str(directory), **{**directory.storage_options, **get_executor_s3_options()})


def trust_ca_bundle(conf: SparkConf) -> None:
    """Make the driver's JVM, and the executors that `conf` starts, trust AWS_CA_BUNDLE. Java does not read it."""
    if not (bundle := find_ca_bundle()):
        return
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    bundle_path, store_path = directory / CA_BUNDLE_FILE, directory / TRUST_STORE_FILE
    shutil.copyfile(Path(bundle).expanduser(), bundle_path)
    write_trust_store(bundle_path, store_path)
    SparkContext.setSystemProperty(TRUST_STORE_PROPERTY, str(store_path))
    if not is_local(conf.get("spark.master")):  # an executor fetches these files to its working directory
        append_setting(conf, "spark.files", f"{store_path.as_uri()},{bundle_path.as_uri()}")
        append_setting(conf, "spark.executor.defaultJavaOptions", f"-D{TRUST_STORE_PROPERTY}={TRUST_STORE_FILE}", " ")
        conf.setIfMissing("spark.executorEnv.AWS_CA_BUNDLE", CA_BUNDLE_FILE)


def append_setting(conf: SparkConf, key: str, value: str, separator: str = ",") -> None:
    """Add `value` to the list that `conf` holds under `key`."""
    conf.set(key, separator.join(filter(None, [conf.get(key), value])))


def connect_s3(spark: SparkSession) -> None:
    """Configure Hadoop to open s3:// addresses with Python's AWS settings. Existing `fs.s3a` settings take priority."""
    context = spark.sparkContext
    hadoop_conf, user_conf = get_hadoop_configuration(context), context.getConf()
    if hadoop_conf.get("fs.s3.impl", S3A_FILE_SYSTEM) != S3A_FILE_SYSTEM:  # the cluster has its own, as on EMR
        return
    if not hadoop_conf.getResource(f"{S3A_FILE_SYSTEM.replace('.', '/')}.class"):
        for jar in prepare_s3():
            add_hadoop_jar(context, str(jar), ship_to_executors=not is_local(context.master))
    hadoop_conf.set("fs.s3.impl", S3A_FILE_SYSTEM)
    for option, value in _build_s3a_options().items():
        if not user_conf.contains(f"spark.hadoop.fs.s3a.{option}"):
            hadoop_conf.set(f"fs.s3a.{option}", value)


def _build_s3a_options() -> dict[str, str]:
    s3fs_options = get_executor_s3_options()
    options = {option: s3fs_options[name] for name, option in S3FS_TO_S3A_OPTIONS.items() if s3fs_options.get(name)}
    options["endpoint.region"] = s3fs_options["client_kwargs"]["region_name"]
    if "endpoint" in options:
        options["path.style.access"] = "true"  # as botocore does: such a server may have no host name per bucket
    if "access.key" not in options:
        options["aws.credentials.provider"] = AWS_CREDENTIALS_PROVIDER
    return options
