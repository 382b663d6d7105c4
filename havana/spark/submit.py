"""Runs the Spark job as a child process, so that the JVM's memory is released before training."""

import os
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

from havana.errors import CommandError, TransientError, UserError, log
from havana.spark.environment import prepare_spark

SMALL_INPUT_BYTES = 64 * 2**20
C1_ONLY_JVM_OPTION = "-XX:TieredStopAtLevel=1"  # disables the C2 compiler, which costs a small job more than it saves
# Such a job also spends much of its time on the page faults of a large young generation, and of Spark's 64 MB pages.
COMPACT_HEAP_JVM_OPTIONS = ("-Xmn256m", "-Dspark.buffer.pageSize=2m")
# Stay detection streams its rows. In a heap that starts at full size, its garbage would accumulate with the input.
STREAMING_JVM_OPTIONS = (*COMPACT_HEAP_JVM_OPTIONS, "-Xms512m", "-XX:GCTimeRatio=4")
VIEWS_SCRIPT, STAYPOINTS_SCRIPT = "build_views.py", "build_staypoints.py"
PARENT_PID_VARIABLE = "HAVANA_STARTED_BY"  # the job exits when the process with this id ends
STAGE_LINE = re.compile(r"[a-z-]+  ")
# Harmless lines that no setting suppresses: from Spark's launcher, and from the AWS SDK's own copy of SLF4J.
IGNORED_LINE_PREFIXES = ("WARNING: Using incubator modules", "SLF4J: ")


def build_submit_command(spark_home: Path, script: str, arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the spark-submit command that runs `script` with `arguments`, and its environment."""
    command = [str(spark_home / "bin" / "spark-submit"), str(files("spark_jobs") / script), *arguments]
    interpreters = dict.fromkeys(["PYSPARK_PYTHON", "PYSPARK_DRIVER_PYTHON"], sys.executable)
    return command, os.environ | interpreters | {"SPARK_HOME": str(spark_home), PARENT_PID_VARIABLE: str(os.getpid())}


def submit_job(script: str, arguments: list[str], input_bytes: int) -> None:
    """Run the job, forward its output to the `havana` logger, and raise its error in this process.

    Args:
        script: VIEWS_SCRIPT or STAYPOINTS_SCRIPT.
        arguments: Its command line.
        input_bytes: The uncompressed input size, which selects the JVM's options.
    """
    log.info("%-13s launching the JVM", "spark")
    command, environment = build_submit_command(prepare_spark(), script, arguments)
    is_small = input_bytes < SMALL_INPUT_BYTES
    heap_options = STREAMING_JVM_OPTIONS if script == STAYPOINTS_SCRIPT else COMPACT_HEAP_JVM_OPTIONS * is_small
    options = [*[C1_ONLY_JVM_OPTION] * is_small, *heap_options]
    environment["SPARK_SUBMIT_OPTS"] = " ".join([*options, os.environ.get("SPARK_SUBMIT_OPTS", "")])
    error_lines: list[str] = []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as job:
        assert job.stdout
        try:
            for line in (encoded_line.decode(errors="replace").rstrip() for encoded_line in job.stdout):
                if error_lines or line.startswith("error: "):
                    error_lines.append(line)
                elif not line.startswith(IGNORED_LINE_PREFIXES):
                    (log.info if STAGE_LINE.match(line) else log.warning)("%s", line)
        except BaseException:
            job.terminate()
            job.wait()  # Popen does not wait after KeyboardInterrupt
            raise
    if job.returncode:
        error_type = {type_.exit_code: type_ for type_ in (UserError, TransientError)}.get(job.returncode, CommandError)
        message = "\n".join(error_lines).removeprefix("error: ")
        raise error_type(message or f"the Spark job ended with exit code {job.returncode}.")
