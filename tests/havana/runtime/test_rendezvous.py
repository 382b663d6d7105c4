"""Each thread stands for a rank, with its own connection to one store."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.distributed as dist

from havana.errors import CommandError, UserError, log
from havana.runtime import devices, rendezvous
from havana.runtime.rendezvous import RankZeroMonitor, negotiate_device


@pytest.fixture
def run_ranks(tmp_path, monkeypatch):
    """Return a function that calls `function(store, rank)` on two ranks, and returns their results or errors."""
    monkeypatch.setattr(rendezvous, "HEARTBEAT_INTERVAL_S", 0.02)
    monkeypatch.setattr(rendezvous, "HEARTBEAT_TIMEOUT_S", 0.5)

    def map_ranks(function):
        stores = [dist.FileStore(str(tmp_path / "store"), 2) for _ in range(2)]
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit(function, store, rank) for rank, store in enumerate(stores)]
        return [future.exception() or future.result() for future in futures]

    return map_ranks


def test_rank_waits_beyond_the_timeout_while_rank_zero_is_alive(run_ranks):
    events = []

    def run_rank(store, rank):
        monitor = RankZeroMonitor(store, rank)
        with monitor.send_heartbeats():
            if not rank:
                time.sleep(1.2)
                events.append("written")
            monitor.wait_for_rank_zero()
            return list(events)

    assert run_ranks(run_rank) == [["written"]] * 2


@pytest.mark.parametrize("is_killed", [False, True])
def test_rank_ends_if_rank_zero_fails(run_ranks, monkeypatch, is_killed):
    if not is_killed:
        monkeypatch.setattr(rendezvous, "HEARTBEAT_TIMEOUT_S", 3600)

    def run_rank(store, rank):
        monitor = RankZeroMonitor(store, rank)
        if rank:
            monitor.wait_for_rank_zero()
        elif not is_killed:
            with monitor.send_heartbeats():
                raise ValueError

    assert isinstance(run_ranks(run_rank)[1], CommandError)


def test_all_ranks_refuse_different_devices(run_ranks, monkeypatch):
    monkeypatch.setattr(rendezvous, "select_device", torch.device)
    errors = run_ranks(lambda store, rank: negotiate_device(store, rank, 2, ["cpu", "cuda"][rank]))
    assert all(isinstance(error, UserError) and "rank 1 has a GPU" in str(error) for error in errors)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_all_ranks_report_the_missing_gpu_of_one(run_ranks):
    errors = run_ranks(lambda store, rank: negotiate_device(store, rank, 2, ["cpu", "cuda"][rank]))
    assert all(str(error).startswith("on rank 1, --device is cuda, but") for error in errors)


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize(
    ("visible_devices", "requested", "warning_count"), [("0", "auto", 1), ("0", "cpu", 0), ("", "auto", 0)]
)
def test_job_that_holds_unusable_gpus_is_warned(monkeypatch, visible_devices, requested, warning_count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    warnings = []
    monkeypatch.setattr(log, "warning", lambda *arguments: warnings.append(arguments))
    assert devices.select_device(requested) == devices.CPU
    assert len(warnings) == warning_count
