"""A build on YARN, with HDFS as the default file system."""

import os
from pathlib import Path

import pandas as pd
import pytest

from havana.data.views import Views
from havana.spark import jars
from havana.spark.environment import prepare_spark
from havana.spark.submit import C1_ONLY_JVM_OPTION
from tests.cluster.test_spark_cluster import JOB, read_sorted_table
from tests.commands import ROOT, run_command, start_command, wait_until

pytestmark = pytest.mark.slow

# The servers of the Hadoop version whose client is in Spark 4.1.
SERVER_JARS = (
    jars.Jar(
        "org.apache.hadoop:hadoop-client-minicluster:3.4.2",
        "ae2406c544825b7734b8aad4f87eff60d9ec422284f0b16c2856032083b63c77",
    ),
    jars.Jar("junit:junit:4.13.2", "8e495b634469d64fb8acfa3495a065cbacc8a0fff55ce1e31007be4c16dc57d3"),
    jars.Jar("javax.xml.bind:jaxb-api:2.3.1", "88b955a0df57880a26a74708bc34f74dcaf8ebf4e78843a28b50eae945732b06"),
    jars.Jar("javax.activation:activation:1.1.1", "ae475120e9fcd99b4b00b38329bd61cdc5eb754eee03fe66c01f50e137724f99"),
    jars.Jar(
        "org.bouncycastle:bcprov-jdk18on:1.78.1", "add5915e6acfc6ab5836e1fd8a5e21c6488536a8c1f21f386eeb3bf280b702d7"
    ),
    jars.Jar(
        "org.bouncycastle:bcpkix-jdk18on:1.78.1", "4b48ea084e5232b9d79ebca1887b9de037b124931807cd60710748c2aee08cc9"
    ),
    jars.Jar(
        "org.bouncycastle:bcutil-jdk18on:1.78.1", "d9fa56f97b0f761ce3bc8d9d74c5d7137a987bf5bd3abfe1003f9bafa45a1d2f"
    ),
)


@pytest.fixture
def hadoop_conf_directory(tmp_path):
    spark_jars, server_jars = prepare_spark() / "jars", ROOT / ".tools" / "hadoop"
    for jar in (jar for jar in SERVER_JARS if not (server_jars / jar.name).exists()):
        jars.fetch_jar(jar, next(spark_jars.glob("ivy-*.jar")), server_jars / jar.name)
    patterns = ("hadoop-client-*", "slf4j-api*", "jcl-over-slf4j*", "log4j-*", "snappy-java*")
    libraries = [path for pattern in patterns for path in spark_jars.glob(pattern)]
    class_path = os.pathsep.join(map(str, [*libraries, *server_jars.iterdir()]))
    line = f"java {C1_ONLY_JVM_OPTION} --add-opens java.base/java.lang=ALL-UNNAMED -cp {class_path}"
    log = tmp_path / "hadoop.log"
    with start_command(f"{line} {Path(__file__).with_name('SingleNodeHadoop.java')}", log, tmp_path) as server:
        wait_until(lambda: "ready" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield tmp_path / "conf"


def test_build_on_yarn_reads_and_writes_local_paths(hadoop_conf_directory, awkward_file, awkward_views, tmp_path):
    (tmp_path / "in.csv").write_bytes(awkward_file.read_bytes())
    flags = f"--master yarn --jars {prepare_spark()}/jars/{jars.SEDONA.name} --conf spark.driver.host=127.0.0.1"
    flags += f" --conf spark.executor.extraJavaOptions={C1_ONLY_JVM_OPTION}"
    variables = {"HADOOP_CONF_DIR": str(hadoop_conf_directory), "SPARK_SUBMIT_OPTS": C1_ONLY_JVM_OPTION}
    run_command(f"spark-submit {flags} {JOB} --input in.csv --output views", tmp_path, **variables)
    assert list(tmp_path.glob("hdfs/**/blk_*"))  # Spark staged its jars there
    expected, actual = Views.open(awkward_views), Views.open(tmp_path / "views")
    for table in expected.manifest["tables"]:
        pd.testing.assert_frame_equal(read_sorted_table(actual, table), read_sorted_table(expected, table))
