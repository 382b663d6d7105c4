"""deploy/step.sh and the container entry point, without a scheduler."""

import os
import shutil
import signal
import subprocess

import pytest
from torch.distributed.elastic.rendezvous import RendezvousParameters
from torch.distributed.elastic.rendezvous.utils import _parse_rendezvous_config

from tests.cluster.deploy.conftest import SHELL_UNSAFE_NAME, STEPS, read_calls, read_steps
from tests.commands import ROOT, run_command, wait_until

pytestmark = pytest.mark.slow


def test_passes_settings_to_the_commands_verbatim(stub_environment):
    overrides = {
        "HAVANA_INPUT": f"{SHELL_UNSAFE_NAME}\n\n*.md\n",
        "HAVANA_STATES": "FL,CA",
        "HAVANA_SPARK_FLAGS": "--master\n local[*]",
    }
    result = run_command("deploy/step.sh all", **stub_environment | overrides)
    root, config = stub_environment["HAVANA_ROOT"], ["--config", stub_environment["HAVANA_CONFIG"]]
    directory, inputs, states = f"{root}/runs/1", [SHELL_UNSAFE_NAME, "*.md"], ["--states", "FL,CA"]
    views, model, job = (
        f"{directory}/views",
        f"{directory}/model",
        str(ROOT.resolve() / "spark_jobs" / "build_views.py"),
    )
    assert [call[1:] for call in read_calls(stub_environment)] == [
        ["plan", *inputs, "--root", root, *config, *states],
        ["--master", "local[*]", job, "--input", *inputs, "--output", views, *config, *states],
        ["-m", "havana.train", "--views", views, "--output", model, *config],
        ["--no-python", "havana", "predict", "--views", views, "--checkpoint", model, "--output", directory, *config],
        ["publish", directory],
    ]
    assert result.stdout == "step output\n"  # only that of publish


def test_only_train_and_predict_use_the_reader_environment(stub_environment, tmp_path):
    (tmp_path / "reader" / "bin").mkdir(parents=True)
    (tmp_path / "bin" / "torchrun").rename(tmp_path / "reader" / "bin" / "torchrun")
    for name in ("havana", "spark-submit"):
        (tmp_path / "reader" / "bin" / name).symlink_to(shutil.which("false"))
    run_command("deploy/step.sh all", **stub_environment, HAVANA_READER_VENV=str(tmp_path / "reader"))
    assert read_steps(stub_environment) == STEPS


@pytest.mark.parametrize(("step", "status"), [("plan", 3), ("build", 2), ("train", 1), ("publish", 3)])
def test_exits_with_the_code_of_the_failed_step(stub_environment, step, status):
    run_command("deploy/step.sh all", status=status, **stub_environment, **{step.upper(): str(status)})
    assert read_steps(stub_environment) == STEPS[: STEPS.index(step) + 1] + ["fail"] * (status != 3)


def test_passes_daily_settings_to_their_steps(stub_environment):
    values = {"SINCE": "90d", "RUN_DATE": "2024-05-01", "RETRAIN_DAYS": "7", "DEVICE": "cuda", "KEEP": "3"}
    run_command("deploy/step.sh all", **stub_environment, **{f"HAVANA_{name}": each for name, each in values.items()})
    config = stub_environment["HAVANA_CONFIG"]
    assert [" ".join(call).rpartition(config)[2] for call in read_calls(stub_environment)[:4]] == [
        " --since 90d --run-date 2024-05-01 --retrain-days 7",
        "",
        *[" --device cuda"] * 2,
    ]
    assert read_calls(stub_environment)[4][-2:] == ["--keep", "3"]


@pytest.mark.parametrize(("index", "expected"), [("0", True), ("1", False)])
def test_indexed_job_sets_is_host(stub_environment, tmp_path, index, expected):
    (tmp_path / "bin" / "torchrun").write_text('#!/bin/sh\necho "$PET_RDZV_CONF"')
    variables = {"PET_RDZV_ENDPOINT": "pod-0:1", "PET_RDZV_CONF": "read_timeout=60", "JOB_COMPLETION_INDEX": index}
    options = _parse_rendezvous_config(run_command("deploy/step.sh train run", **stub_environment | variables).stderr)
    parameters = RendezvousParameters("c10d", "pod-0:1", "id", 2, 2, **options)
    assert (parameters.get_as_bool("is_host"), parameters.get_as_int("read_timeout")) == (expected, 60)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("HAVANA_ROOT= deploy/step.sh all", "HAVANA_ROOT"),
        ("deploy/step.sh train", "usage"),
        ("deploy/step.sh", "usage"),
    ],
)
def test_usage_error_runs_no_step(stub_environment, line, message):
    assert message in run_command(line, status=2, **stub_environment).stderr
    assert not read_calls(stub_environment)


def test_container_waits_for_the_checkpoint_after_sigterm(stub_environment):
    command = ["deploy/entrypoint.sh", "deploy/step.sh", "all"]
    environment = os.environ | stub_environment | {"TRAIN": "slow"}
    with subprocess.Popen(command, cwd=ROOT, env=environment, start_new_session=True) as job:
        wait_until(lambda: "train" in read_steps(stub_environment), 30)
        os.killpg(job.pid, signal.SIGTERM)
    assert (job.returncode, read_steps(stub_environment)) == (143, ["plan", "build", "train", "saved", "fail"])
