"""Kills each command at random times, and runs it on a full disk.

A random kill rarely hits the commit, so test_output.py and test_s3.py interrupt that at each of its steps.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from havana.data.views import Views
from havana.spark.submit import C1_ONLY_JVM_OPTION
from havana.storage.output import OutputDirectory
from tests.commands import ROOT, kill_process_tree, run_command, start_command, wait_until
from tests.oracle import read_table

pytestmark = pytest.mark.slow

KILL_COUNT = 20
JVM_VARIABLES = {"SPARK_SUBMIT_OPTS": C1_ONLY_JVM_OPTION}
BUILD_COMMAND = f"spark-submit {ROOT}/spark_jobs/build_views.py --overwrite"
MODEL_CONFIG = (
    "havana_plus: {transfer: false, folds: 2, members: 2, min_steps: 40, max_steps: 40}\ncheckpoint_seconds: 0.3\n"
)


def read_views(directory):
    """Return the tables as a third-party reader sees them, which checks only that the manifest exists."""
    counts = json.loads((directory / "manifest.json").read_text())["tables"]
    tables = {name: read_table(directory, name) for name in counts}
    assert {name: len(table) for name, table in tables.items()} == counts
    return {name: table.to_csv() for name, table in tables.items()}


def create_file_reader(manifest_name):
    def read_files(directory):
        return {
            name: (directory / name).read_bytes()
            for name in json.loads((directory / manifest_name).read_text())["files"]
        }

    return read_files


@pytest.fixture(scope="module")
def commands(awkward_file, sample_views, tmp_path_factory):
    """Per command: two command lines that end in --output, the manifest's name, and the output's reader."""
    directory = tmp_path_factory.mktemp("faults")
    lines = {"trainer": [], "predictor": []}
    for seed in range(2):
        (directory / f"{seed}.yaml").write_text(f"{MODEL_CONFIG}seed: {seed}")
        lines["trainer"].append(
            f"python havana/train.py --views {sample_views} --config {directory}/{seed}.yaml --output"
        )
        lines["predictor"].append(f"havana predict --views {sample_views} --checkpoint {directory}/{seed} --output")
        run_command(f"{lines['trainer'][-1]} {directory}/{seed}")
    builds = [f"{BUILD_COMMAND} --input {awkward_file} {states} --output" for states in ("--states FL,TX", "")]
    return {
        "build": (*builds, "manifest.json", read_views),
        "trainer": (*lines["trainer"], "model.json", create_file_reader("model.json")),
        "predictor": (*lines["predictor"], ".predictions.json", create_file_reader(".predictions.json")),
    }


@pytest.mark.parametrize("name", ["build", "trainer", "predictor"])
def test_kill_leaves_previous_or_new_result(commands, tmp_path, name):
    previous_line, line, manifest, read_output = commands[name]
    previous, uninterrupted, directory = (tmp_path / name for name in ("previous", "uninterrupted", "interrupted"))
    run_command(f"{previous_line} {previous}", **JVM_VARIABLES)
    start = time.monotonic()
    run_command(f"{line} {uninterrupted}", **JVM_VARIABLES)
    duration_s, rng, kill_count = time.monotonic() - start, random.Random(0), 0
    assert read_output(previous) != read_output(uninterrupted)

    shutil.copytree(previous, directory)
    while kill_count < KILL_COUNT:
        with start_command(f"{line} {directory}", tmp_path / "log", **JVM_VARIABLES) as process:
            with suppress(subprocess.TimeoutExpired):
                timeout_s = duration_s * rng.random() ** 0.5  # biased to late kills
                assert process.wait(timeout_s) == 0, (tmp_path / "log").read_text()
            if process.poll() is None:
                kill_count += 1
                kill_process_tree(process.pid)
        if (directory / manifest).exists():
            assert read_output(directory) in (read_output(previous), read_output(uninterrupted))
        assert OutputDirectory(directory, manifest).read_manifest()
        assert read_output(directory) in (read_output(previous), read_output(uninterrupted))
        if read_output(directory) == read_output(uninterrupted):  # restore the previous result for the next kill
            shutil.rmtree(directory)
            shutil.copytree(previous, directory)
    run_command(f"{line} {directory}", **JVM_VARIABLES)
    assert read_output(directory) == read_output(uninterrupted)
    assert not list(directory.glob(".*staging"))


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs requires root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("name", ["build", "trainer", "predictor"])
def test_full_disk_is_reported_and_keeps_previous_result(commands, small_disk, tmp_path, name):
    previous_line, line, _, read_output = commands[name]
    directory, filler = small_disk / "out", small_disk / "filler"
    run_command(f"{previous_line} {directory}", **JVM_VARIABLES)
    before, size = read_output(directory), sum(path.stat().st_size for path in directory.rglob("*"))
    scratch = {"SPARK_LOCAL_DIRS" if name == "build" else "TMPDIR": str(small_disk)}
    for free_bytes, variables in ((0, {}), (size // 2, {}), (8192, scratch)):
        filler.unlink(missing_ok=True)
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
        stderr = run_command(f"{line} {directory}", status=1, **JVM_VARIABLES, **variables).stderr
        assert "error: the disk is full" in stderr
        assert "havana/" not in stderr  # Spark's Python workers may print their own traceback
        assert read_output(directory) == before
    filler.unlink()
    run_command(f"{line} {directory}", **JVM_VARIABLES)
    assert read_output(directory) != before


def test_one_of_two_concurrent_builds_is_rejected(awkward_file, tmp_path):
    lines = [
        f"{BUILD_COMMAND} --input {awkward_file} --states {state} --output {tmp_path}/views" for state in ("FL", "TX")
    ]
    with (
        start_command(lines[0], tmp_path / "FL", **JVM_VARIABLES) as first,
        start_command(lines[1], tmp_path / "TX", **JVM_VARIABLES) as second,
    ):
        states = {first.wait(300): "FL", second.wait(300): "TX"}
    assert states.keys() == {0, 75}
    assert "another run is writing" in (tmp_path / states[75]).read_text()
    read_views(tmp_path / "views")
    assert list(Views.open(tmp_path / "views").manifest["states"]) == [states[0]]


@pytest.mark.parametrize(
    ("command", "send_signal", "signal_number"),
    [
        ("havana annotate", os.killpg, signal.SIGINT),  # Ctrl-C
        (f"{BUILD_COMMAND} --input", os.killpg, signal.SIGINT),
        ("havana annotate", os.kill, signal.SIGTERM),
        ("havana annotate", os.kill, signal.SIGKILL),
        (f"{BUILD_COMMAND} --input", os.kill, signal.SIGKILL),
    ],
    ids=["annotate-ctrl-c", "build-ctrl-c", "annotate-term", "annotate-kill", "build-kill"],
)
def test_signal_ends_all_child_processes(sample_file, tmp_path, command, send_signal, signal_number):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    log = tmp_path / "log"
    with start_command(f"{command} {sample_file} --output {tmp_path}/out", log, **JVM_VARIABLES) as job:
        wait_until(lambda: "\ngeography" in log.read_text())
        processes = [psutil.Process(job.pid), *psutil.Process(job.pid).children(recursive=True)]
        assert "java" in {process.name() for process in processes}
        send_signal(job.pid, signal_number)
        assert job.wait(30) in (128 + signal_number, -signal_number)
        wait_until(lambda: not any(map(is_alive, processes)), 10)
    assert "Traceback" not in log.read_text()
    assert not list(tmp_path.rglob("manifest.json"))
