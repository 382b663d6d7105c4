"""Fourteen daily runs on S3 under 503s and kills, against the same schedule on a local disk without faults."""

import json
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date, timedelta
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from havana.data.views import Views
from havana.storage.paths import list_files_recursively, parse_path, write_atomically
from tests.cluster.s3_proxy import THROTTLED, UNAVAILABLE
from tests.cluster.test_spark_cluster import read_sorted_table
from tests.commands import run_command, start_command, wait_until

pytestmark = pytest.mark.slow

DAYS = [date(2024, 4, 10) + timedelta(offset) for offset in range(14)]
CORRUPT_DAY = DAYS[9]
KILL_COUNT, FAULT_RATE, MAX_ATTEMPTS, KEEP_COUNT = 20, 0.01, 12, 3
KILL_MARKERS = (
    *("plan.json", "\ncheck-ins ", "venue_rows/", "manifest.staging/.commit", ".model.lock"),
    *("member-0", "model.staging/.commit", "predictions.staging/.commit", "changes.csv", "changes.staging/.commit"),
)
VENUE_COLUMNS = ["venue_id", "latitude", "longitude", "category"]
COMPARED_FILES = ("predictions.csv", "predictions.parquet", "changes.csv", "suspect_labels.csv", "label_next.csv")


def export_day(checkins, day, directories):
    """Write the new partitions, and replace the venue table. That of CORRUPT_DAY has a bad join."""
    first_day = day - timedelta(25) if day == DAYS[0] else day
    rows = checkins[checkins.time.str[:10].between(str(first_day), str(day))].drop(columns=VENUE_COLUMNS[1:])
    tables = {f"date={name}/checkins.csv": part for name, part in rows.groupby(rows.time.str[:10])}
    venues = checkins[VENUE_COLUMNS].drop_duplicates()
    tables["venues.csv"] = venues.assign(category=np.roll(venues.category, int(day == CORRUPT_DAY)))
    for name, table in tables.items():
        for directory in directories:
            write_atomically(directory / name, table.to_csv(index=False).encode())


def read_published_run(root):
    """Return the content of the published run, without the paths, times and ids of one execution."""
    pointer = json.loads((root / "current.json").read_bytes())
    directory = root / pointer["run"]
    views, summary = Views.open(directory / "views"), json.loads((directory / "summary.json").read_bytes())
    weights = [f"model/{name}" for name in list_files_recursively(directory / "model") if ".safetensors" in name]
    return (
        {name: (directory / name).read_bytes() for name in (*COMPARED_FILES, *weights)}
        | {table: read_sorted_table(views, table).to_csv() for table in views.manifest["tables"]}
        | {key: value for key, value in summary.items() if key not in ("time", "run", "published")}
        | {"publications": pointer["publications"]}
    )


def test_disturbed_schedule_publishes_the_same_runs(environment, s3_proxy, sample_file, tmp_path):
    checkins = pd.read_csv(sample_file, dtype=str)
    local, remote = tmp_path / "local", parse_path(f"s3://tests/{tmp_path.name}")
    (tmp_path / "small.yaml").write_text(
        "havana_plus: {transfer: false, folds: 3, members: 3, min_steps: 60, max_steps: 60}\ncheckpoint_seconds: 0.5"
    )
    environment |= {
        "HAVANA_SINCE": "20d",
        "HAVANA_RETRAIN_DAYS": "7",
        "HAVANA_KEEP": str(KEEP_COUNT),
        "OMP_NUM_THREADS": "1",
    }
    fault_rng, kill_rng = random.Random(0), random.Random(0)
    s3_proxy.choose_fault = lambda _: fault_rng.random() < FAULT_RATE and fault_rng.choice([UNAVAILABLE, THROTTLED])
    kill_days = [DAYS[index % len(DAYS)] for index in range(KILL_COUNT)]
    kill_markers = cycle(KILL_MARKERS)
    exit_codes, retrained_days = [], []

    def run_with_faults(variables, kill_count):
        """Retry as a scheduler does, and return the final exit code."""
        for _ in range(MAX_ATTEMPTS):
            log = tmp_path / f"attempt-{len(exit_codes)}.log"
            with start_command("deploy/step.sh all", log, **variables) as process:
                marker = next(kill_markers) if kill_count else None
                wait_until(partial(is_kill_due, process, log, marker, len(s3_proxy.requests)), 900)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(kill_rng.uniform(0, 0.2))
            exit_codes.append(process.returncode)
            kill_count -= process.returncode == -9
            if process.returncode in (0, 2, 3):
                return process.returncode
            assert process.returncode == -9 or "Run the same command again" in log.read_text(), log.read_text()
        return None

    def is_kill_due(process, log, marker, request_count):
        """Return whether `process` has ended, or `marker` is in its log or in a key written since `request_count`."""
        if process.poll() is not None or not marker:
            return process.poll() is not None
        written_keys = [request.key for request in s3_proxy.requests[request_count:] if request.method == "PUT"]
        text = "\n".join([log.read_text(), *written_keys])
        return marker in text or KILL_MARKERS[-1] in text

    for day in DAYS:
        export_day(checkins, day, [local / "in", remote / "in"])
        local_variables, remote_variables = (
            environment | {"HAVANA_INPUT": f"{base}/in", "HAVANA_ROOT": f"{base}/root", "HAVANA_RUN_DATE": str(day)}
            for base in (local, remote)
        )
        remote_variables |= {"AWS_ENDPOINT_URL": s3_proxy.url, "AWS_MAX_ATTEMPTS": "2"}
        expected_status = 3 if day == CORRUPT_DAY else 0
        with ThreadPoolExecutor(1) as pool:
            baseline_run = pool.submit(run_command, "deploy/step.sh all", status=expected_status, **local_variables)
            assert run_with_faults(remote_variables, kill_days.count(day)) == expected_status
            baseline_run.result()
        expected, actual = read_published_run(local / "root"), read_published_run(remote / "root")
        assert [name for name in expected if actual[name] != expected[name]] == []
        retrained_days += [day] * (expected["retrained"] and day != CORRUPT_DAY)
        print(day, exit_codes, s3_proxy.fault_count, expected["retrained"], expected["changes"], flush=True)

    assert exit_codes.count(-9) == KILL_COUNT and s3_proxy.fault_count > 100
    assert expected["publications"] == len(DAYS) - 1
    assert DAYS[0] in retrained_days and 2 <= len(retrained_days) < len(DAYS) // 2
    assert [
        len({name.partition("/")[0] for name in list_files_recursively(base / "root/runs")}) for base in (local, remote)
    ] == [KEEP_COUNT] * 2
    old_partition = f"date={DAYS[0] - timedelta(25)}/checkins.csv"
    assert not [request for request in s3_proxy.requests if request.key.endswith(old_partition)]
