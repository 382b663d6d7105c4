"""Logs the progress of the stages, and of Spark's running tasks, whose console bar would not pass through a log."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pyspark.sql import SparkSession

from havana.errors import log

LOG_INTERVAL_S = 10

StageLogger = Callable[[str, str], None]


@contextmanager
def log_task_progress(spark: SparkSession) -> Iterator[None]:
    """Inside the block, log the task counts of the active Spark stages every LOG_INTERVAL_S."""
    tracker, has_ended = spark.sparkContext.statusTracker(), threading.Event()

    def log_until_ended() -> None:
        while not has_ended.wait(LOG_INTERVAL_S):
            if stages := list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds()))):
                counts = (
                    f"{stage.numCompletedTasks} of {stage.numTasks} tasks in stage {stage.stageId}" for stage in stages
                )
                log.info("%-13s %s", "spark", ", ".join(counts))

    thread = threading.Thread(target=log_until_ended, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()


def create_stage_logger() -> StageLogger:
    """Return a function that logs a stage's name, its summary, and the seconds since the previous stage."""
    previous_time = time.monotonic()

    def log_stage(stage: str, summary: str) -> None:
        nonlocal previous_time
        start_time, previous_time = previous_time, time.monotonic()
        log.info("%-13s %s (%.1f s)", stage, summary, previous_time - start_time)

    return log_stage
