"""Fixtures that start an S3 server and a Spark cluster on the loopback interface."""

import json
import os
import shutil
import sys
import sysconfig
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest
from s3fs import S3FileSystem

from havana.spark import jars
from havana.spark.environment import prepare_spark
from havana.spark.submit import C1_ONLY_JVM_OPTION
from havana.storage.paths import parse_path
from tests.cluster.s3_proxy import start_proxy
from tests.commands import ROOT, find_free_ports, start_command, wait_until

KEY_ID, SECRET = "marker-key-id", "marker-secret-key"


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """Start a SeaweedFS server that verifies credentials, and point the AWS environment variables at it."""
    weed = shutil.which("weed", path=f"{ROOT}/.tools/seaweedfs/bin{os.pathsep}{os.environ['PATH']}")
    if not weed:
        pytest.skip("SeaweedFS is missing: `make servers` installs it")
    directory = tmp_path_factory.mktemp("seaweedfs")
    user = {"name": "tests", "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    flags = " ".join(f"-{name}={port}" for name, port in ports.items())
    flags += " -s3.port.iceberg=0 -master.volumeSizeLimitMB=256 -volume.max=200 -master.electionTimeout=1s"
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def is_ready():
        with suppress(Exception):
            S3FileSystem().call_s3("create_bucket", Bucket="tests")
        with suppress(Exception):
            return S3FileSystem().pipe_file("tests/ready", b"x" * 4096)

    command = f"{weed} server -ip=127.0.0.1 -dir=. -s3 -s3.config=s3.json {flags}"
    with start_command(command, directory / "log", directory), pytest.MonkeyPatch.context() as patch:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3"):
            patch.delenv(name, raising=False)
        for name, value in settings.items():
            patch.setenv(name, value)
        wait_until(is_ready, 90)
        yield settings


@pytest.fixture
def s3(s3_server, tmp_path):
    """An empty S3 directory whose name needs URL quoting and contains glob characters."""
    return parse_path(f"s3://tests/{tmp_path.name} [é]")


@pytest.fixture
def s3_proxy(s3_server):
    with start_proxy(s3_server["AWS_ENDPOINT_URL"]) as proxy:
        yield proxy


@pytest.fixture
def standalone(tmp_path):
    """A Spark master and two workers, which have HAVANA's libraries but not its code, jars or AWS settings."""
    installed_home, cluster_home = prepare_spark(), tmp_path / "spark"
    shutil.copytree(installed_home / "bin", cluster_home / "bin")
    (cluster_home / "python").symlink_to(installed_home / "python")
    (cluster_home / "jars").mkdir()
    for jar in installed_home.glob("jars/*.jar"):
        if jar.name != jars.SEDONA.name:
            (cluster_home / "jars" / jar.name).symlink_to(jar)
    # -S skips the .pth file by which the checkout is installed.
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nPYTHONPATH=$PYTHONPATH:{sysconfig.get_path("purelib")} exec {sys.executable} -S "$@"\n'
    )
    python.chmod(0o755)

    port, *ui_ports = find_free_ports(4)
    url, unset_flags = (
        f"spark://127.0.0.1:{port}",
        " ".join(f"-u {name}" for name in os.environ if name.startswith("AWS")),
    )
    variables = {
        "SPARK_HOME": str(cluster_home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DAEMON_JAVA_OPTS": C1_ONLY_JVM_OPTION,
    }
    with ExitStack() as stack:

        def start_daemon(name, arguments):
            command = f"env {unset_flags} -u PYTHONPATH AWS_EC2_METADATA_DISABLED=true {cluster_home}/bin/spark-class"
            command += f" org.apache.spark.deploy.{arguments}"
            scratch = {"SPARK_LOCAL_DIRS": str(tmp_path / name / "scratch")}
            return stack.enter_context(
                start_command(command, tmp_path / f"{name}.log", tmp_path, **variables, **scratch)
            )

        start_daemon("master", f"master.Master --host 127.0.0.1 --port {port} --webui-port {ui_ports.pop()}")
        wait_until(lambda: "ALIVE" in (tmp_path / "master.log").read_text())
        workers = [
            start_daemon(
                name, f"worker.Worker {url} --cores 1 --memory 2g --work-dir {tmp_path / name} --webui-port {ui_port}"
            )
            for name, ui_port in zip(("worker-1", "worker-2"), ui_ports, strict=True)
        ]
        wait_until(lambda: (tmp_path / "master.log").read_text().count("Registering worker") == 2)
        settings = {
            "spark.pyspark.python": python,
            "spark.pyspark.driver.python": sys.executable,
            "spark.driver.host": "127.0.0.1",
            "spark.executor.extraJavaOptions": C1_ONLY_JVM_OPTION,
            "spark.scheduler.minRegisteredResourcesRatio": 1,
            "spark.cores.max": 2,
        }
        flags = f"--master {url} " + " ".join(f"--conf {key}={value}" for key, value in settings.items())
        yield SimpleNamespace(flags=flags, workers=workers, python=python)
