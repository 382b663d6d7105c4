import logging
import re

from spark_jobs.runtime import progress


def test_running_tasks_are_logged(spark, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "havana")
    monkeypatch.setattr(progress, "LOG_INTERVAL_S", 0.05)
    with progress.log_task_progress(spark):
        spark.range(3, numPartitions=3).selectExpr("java_method('java.lang.Thread', 'sleep', 400L)").collect()
    assert re.search(r"[012] of 3 tasks in stage \d+", caplog.text)
