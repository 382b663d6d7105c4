import io
import json
import re

import pandas as pd
import pytest

from havana.data.views import Views
from havana.spark import jars
from havana.spark.environment import prepare_spark
from havana.spark.submit import C1_ONLY_JVM_OPTION
from havana.storage.parquet import open_parquet
from havana.storage.paths import list_files_recursively
from tests.cluster.conftest import KEY_ID, SECRET
from tests.commands import ROOT, kill_process_tree, run_command, start_command, wait_until

JOB = ROOT / "spark_jobs" / "build_views.py"
FRAME_JOB = """
from pyspark.sql import SparkSession
from spark_jobs import views_from_frame

views_from_frame(SparkSession.builder.getOrCreate().read.csv({path!r}, header=True).limit(500), "views")
"""


def read_sorted_table(views, table):
    """Return the sorted rows of all files of `table`, because the split into files depends on the number of cores."""
    parts = []
    for path in views.list_files(table):
        with open_parquet(path) as file:
            parts.append(file.read().to_pandas().assign(state=path.parent.name))
    rows = pd.concat(parts).drop(columns="file", errors="ignore")
    keys = [name for name in ("row_id", "user", "venue_id", "source", "target", "reason", "value") if name in rows]
    return rows.sort_values(keys, ignore_index=True)


@pytest.mark.slow
@pytest.mark.parametrize("killed_after", ["geography", "check-ins", None])
def test_cluster_build_on_s3_survives_lost_worker_and_equals_local_build(
    standalone, s3, build, sample_file, tmp_path, killed_after
):
    assert (
        "No module named" in run_command(f"{standalone.python} -c 'import havana'", tmp_path, 1, PYTHONPATH="").stderr
    )
    header, *rows = sample_file.read_text().splitlines(keepends=True)
    (tmp_path / "in").mkdir()
    contents = {
        "a 1.csv": "".join([header, *rows[::3]]).encode(),
        "b.csv": "".join([header, *rows[1::3], "u,v,never,1,1,\n"]).encode(),
        "c.parquet": pd.read_csv(io.StringIO("".join([header, *rows[2::3]])), dtype=str).to_parquet(),
    }
    for name, content in contents.items():
        for directory in (tmp_path / "in", s3 / "in"):
            (directory / name).write_bytes(content)

    log, event_log_flags = (
        tmp_path / "job.log",
        f"--conf spark.eventLog.enabled=true --conf spark.eventLog.dir={tmp_path}",
    )
    line = f"spark-submit {standalone.flags} {event_log_flags} --conf spark.eventLog.compress=false {JOB}"
    with start_command(
        f"{line} --input '{s3}/in' --output '{s3}/views'", log, tmp_path, SPARK_SUBMIT_OPTS=C1_ONLY_JVM_OPTION
    ) as job:
        if killed_after:
            wait_until(lambda: f"\n{killed_after} " in log.read_text() or job.poll() is not None)
            kill_process_tree(standalone.workers[0].pid)
        assert job.wait(600) == 0, log.read_text()

    local, remote = Views.open(build(tmp_path / "in")), Views.open(s3 / "views")
    for key in ("tables", "rows", "states", "rejected"):
        assert remote.manifest[key] == local.manifest[key]
    for table in local.manifest["tables"]:
        pd.testing.assert_frame_equal(
            read_sorted_table(remote, table), read_sorted_table(local, table), check_exact=True
        )
    assert set(list_files_recursively(s3 / "views")) == {*remote.manifest["files"], "manifest.json", ".manifest.lock"}

    event_log = "".join(path.read_text() for path in tmp_path.glob("eventlog*/events*"))
    task_end_events = [json.loads(event) for event in event_log.splitlines() if '"SparkListenerTaskEnd"' in event]
    assert (
        len(
            {
                event["Task Info"]["Executor ID"]
                for event in task_end_events
                if event["Task End Reason"]["Reason"] == "Success"
            }
        )
        == 2
    )
    assert ("SparkListenerExecutorRemoved" in event_log) == bool(killed_after)
    logs = [path.read_text() for pattern in ("*.log", "worker-*/app*/*/std*") for path in tmp_path.glob(pattern)]
    for text in [*logs, event_log, json.dumps(remote.manifest)]:
        assert SECRET not in text
        assert KEY_ID not in text
        assert not re.search(r"-user-\d", text)  # the form of the sample's user ids


@pytest.mark.slow
@pytest.mark.parametrize("is_user_class_path_first", [False, True])
def test_views_from_frame_on_a_cluster(standalone, sample_file, tmp_path, is_user_class_path_first):
    (tmp_path / "job.py").write_text(FRAME_JOB.format(path=str(sample_file)))
    flags = f"{standalone.flags} --jars {prepare_spark()}/jars/{jars.SEDONA.name}"
    flags += f" --conf spark.executor.userClassPathFirst={str(is_user_class_path_first).lower()}"
    status = 0 if is_user_class_path_first else 1
    result = run_command(f"spark-submit {flags} job.py", tmp_path, status, SPARK_SUBMIT_OPTS=C1_ONLY_JVM_OPTION)
    if is_user_class_path_first:
        assert Views.open(tmp_path / "views").checkin_count == 500
    else:
        assert "with spark.executor.userClassPathFirst=true" in result.stdout
