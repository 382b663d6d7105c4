"""Two torchrun agents with a c10d rendezvous on loopback, as on two nodes."""

import os
import re
import signal
from contextlib import ExitStack, contextmanager

import pandas as pd
import psutil
import pytest

from havana.commands.predict import predict
from havana.config.settings import Config
from tests.commands import find_free_ports, start_command, wait_until

CONFIG_YAML = """
checkpoint_seconds: 0
havana_plus: {transfer: false, folds: 6, members: 6, min_steps: 90, max_steps: 90}  # two stacks
havana: {max_steps: 200, batch_size: 64}
"""


@contextmanager
def start_on_two_nodes(command, log_directory, ranks_per_node=1):
    """Yield the agents' processes, and a function that returns their combined logs."""
    launcher = f"torchrun --nnodes 2 --nproc-per-node {ranks_per_node} --max-restarts 2 --local-addr 127.0.0.1"
    launcher += f" --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:{find_free_ports(1)[0]} --rdzv-id test"
    log_directory.mkdir(exist_ok=True)
    with ExitStack() as stack:
        logs = [log_directory / f"node-{index}.log" for index in range(2)]
        agents = [stack.enter_context(start_command(f"{launcher} {command}", log, OMP_NUM_THREADS="1")) for log in logs]
        yield agents, lambda: "".join(log.read_text() for log in logs)


def start_training(views, output_directory, model, ranks_per_node=1):
    config_path = output_directory.parent / "config.yaml"
    config_path.write_text(CONFIG_YAML)
    flags = f"--views {views} --output {output_directory} --config {config_path} --model {model}"
    return start_on_two_nodes(f"havana/train.py {flags}", output_directory, ranks_per_node)


def wait_for_success(agents, read_logs):
    assert [agent.wait(400) for agent in agents] == [0, 0], read_logs()


def read_member_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("member-*")}


@pytest.mark.parametrize(
    ("model", "member_index", "killed_rank", "ranks_per_node"),
    [
        pytest.param("havana-plus", 3, "1", 1, marks=pytest.mark.slow),
        pytest.param("havana", 0, "0", 1, marks=pytest.mark.slow),
        pytest.param("havana-plus", 0, "2", 2, marks=pytest.mark.slow),
    ],
)
def test_restart_after_killed_rank_gives_identical_weights(
    sample_views, tmp_path, model, member_index, killed_rank, ranks_per_node
):
    with start_training(sample_views, tmp_path / "uninterrupted", model, ranks_per_node) as (agents, read_logs):
        wait_for_success(agents, read_logs)

    directory = tmp_path / "killed"
    with start_training(sample_views, directory, model, ranks_per_node) as (agents, read_logs):
        wait_until(lambda: list(directory.glob(f".model.checkpoints/*/member-{member_index}.*")))
        workers = [worker for agent in agents for worker in psutil.Process(agent.pid).children()]
        os.kill({worker.environ()["RANK"]: worker.pid for worker in workers}[killed_rank], signal.SIGKILL)
        wait_for_success(agents, read_logs)
    resumed_step = re.search(rf"members? {member_index + 1} (?:to \d )?of \d: resumed at step (\d+)", read_logs())[1]
    assert 0 < int(resumed_step) < 90
    assert read_member_files(directory) == read_member_files(tmp_path / "uninterrupted") != {}
    assert not (directory / ".model.checkpoints").exists()


@pytest.mark.slow
def test_sigterm_on_one_node_saves_checkpoint_and_sharded_prediction_matches(sample_views, tmp_path):
    directory = tmp_path / "model"
    with start_training(sample_views, directory, "havana-plus") as (agents, read_logs):
        wait_until(lambda: list(directory.glob(".model.checkpoints/*/member-0.*")))
        agents[1].terminate()
        saved_step = wait_until(lambda: re.search(r"Saved step (\d+) of member-0", read_logs()), 60)[1]
    with start_training(sample_views, directory, "havana-plus") as (agents, read_logs):
        wait_for_success(agents, read_logs)
    assert f"members 1 to 3 of 6: resumed at step {saved_step}\n" in read_logs()

    flags = f"--views {sample_views} --checkpoint {directory} --output {tmp_path}/sharded"
    with start_on_two_nodes(f"--no-python havana predict {flags}", tmp_path / "sharded") as (agents, read_logs):
        wait_for_success(agents, read_logs)
    predict(sample_views, directory, tmp_path / "single", Config())
    expected, actual = (pd.read_parquet(tmp_path / name / "predictions.parquet") for name in ("single", "sharded"))
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


@pytest.mark.slow
def test_nodes_end_together_after_long_work_on_rank_zero(tmp_path):
    with start_on_two_nodes("tests/cluster/slow_rank_zero.py", tmp_path) as (agents, read_logs):
        wait_for_success(agents, read_logs)
    first, second = map(float, re.findall(r"rank \d ended at ([\d.]+)", read_logs()))
    assert abs(first - second) < 3
