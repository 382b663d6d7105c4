"""What the scripts for spark-submit share: their flags, their log, and their end."""

import logging
import os
import threading
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from havana.config.arguments import add_config_argument
from havana.errors import handle_command_errors
from havana.spark.submit import PARENT_PID_VARIABLE
from spark_jobs.runtime.jvm import JvmStderrHandler


@contextmanager
def run_driver(parser: ArgumentParser) -> Iterator[Namespace]:
    """Yield the arguments of `parser`, with `config` and `name`, and turn the block's errors into exit codes."""
    parser.add_argument("--name", help=SUPPRESS)  # identifies the input when its path is temporary
    add_config_argument(parser)
    logging.getLogger().addHandler(logging.NullHandler())  # otherwise py4j logs a traceback on Ctrl-C
    exit_with_process(os.getppid())  # the JVM
    if PARENT_PID_VARIABLE in os.environ:
        exit_with_process(int(os.environ[PARENT_PID_VARIABLE]))
    with handle_command_errors(JvmStderrHandler()):
        yield parser.parse_args()


def exit_with_process(pid: int) -> None:
    """Exit when the process `pid` ends, because an orphaned job would hold the output lock and keep the JVM alive."""

    def wait_and_exit() -> None:
        try:
            psutil.Process(pid).wait()
        finally:
            os._exit(1)

    threading.Thread(target=wait_and_exit, daemon=True).start()
