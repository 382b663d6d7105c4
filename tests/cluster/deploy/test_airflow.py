"""The DAG under `airflow dags test`."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tests.cluster.deploy.conftest import KEY, STEPS, get_published_directory, read_json, read_steps
from tests.commands import ROOT, run_command

pytestmark = pytest.mark.slow

AIRFLOW = ROOT / ".venv-airflow" / "bin" / "airflow"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    """A function that runs the DAG once, and returns each task's state."""
    if not AIRFLOW.exists():
        pytest.skip("needs `make airflow`")
    home = tmp_path_factory.mktemp("airflow")
    (home / "dags").mkdir()
    (home / "dags" / "havana_dag.py").symlink_to(ROOT / "deploy" / "airflow" / "havana_dag.py")
    airflow_environment = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY": "0",
        "AIRFLOW__METRICS__OTEL_ON": "false",
        "AIRFLOW__TRACES__OTEL_ON": "false",
    }
    run_command(f"'{AIRFLOW}' db migrate", **airflow_environment)

    def run_dag(environment, status=0):
        result = run_command(
            f"'{AIRFLOW}' dags test havana", cwd=home, status=status, **environment, **airflow_environment
        )
        assert KEY not in result.stdout + result.stderr
        assert not [path for path in home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
        with closing(sqlite3.connect(home / "airflow.db")) as database:
            latest = "select run_id from dag_run order by id desc limit 1"
            states = dict(database.execute(f"select task_id, state from task_instance where run_id = ({latest})"))
        return [states[step] for step in STEPS]

    return run_dag


def test_airflow_publishes_skips_unchanged_input_and_publishes_a_new_state(airflow, environment, sample_file):
    checkins, directory = pd.read_csv(sample_file), Path(environment["HAVANA_INPUT"])
    early = ~checkins.venue_id.str.startswith("austin") & (checkins.time < "2024-04-15")
    checkins[early].to_csv(directory / "early.csv", index=False)
    assert airflow(environment) == ["success"] * 5
    first = get_published_directory(environment)
    before = pd.read_parquet(first / "predictions.parquet")
    assert (set(before.state), before.checkins.sum()) == ({"CA", "FL"}, early.sum())

    assert airflow(environment) == ["skipped"] * 5
    assert read_json(environment, "summary.json")["status"] == "unchanged"
    assert list(first.parent.iterdir()) == [first] == [get_published_directory(environment)]

    checkins[~early].to_csv(directory / "late.csv", index=False)
    assert airflow(environment) == ["success"] * 5
    second = get_published_directory(environment)
    after = pd.read_parquet(second / "predictions.parquet")
    assert (set(after.state), after.checkins.sum()) == ({"CA", "FL", "TX"}, len(checkins))
    assert set(after.venue_id) == set(checkins.venue_id) and after.predicted_category.notna().all()
    assert sorted(first.parent.iterdir()) == [first, second]
    assert read_json(environment, "summary.json")["status"] == "published"

    run_command('havana rollback "$HAVANA_ROOT"', **environment)
    assert get_published_directory(environment) == first
    pd.testing.assert_frame_equal(pd.read_parquet(first / "predictions.parquet"), before)


@pytest.mark.parametrize(("step", "status", "attempt_count"), [("plan", 2, 1), ("train", 1, 3), ("publish", 3, 1)])
def test_airflow_does_not_retry_exit_codes_2_and_3(airflow, stub_environment, step, status, attempt_count):
    states, step_index = airflow(stub_environment | {step.upper(): str(status)}, status=1), STEPS.index(step)
    assert states == ["success"] * step_index + ["failed"] + ["upstream_failed"] * (4 - step_index)
    assert read_steps(stub_environment) == STEPS[:step_index] + [step, *["fail"] * (step == "train")] * attempt_count
