import logging
import os
import re
import shutil
import signal
from itertools import count

import pytest

from havana.commands.train import train
from havana.config.settings import Config
from havana.errors import Terminated, TransientError
from havana.training import loop
from tests.havana.view_copies import simulate_rebuild


def create_config(model="havana-plus", **overrides):
    return Config(
        model=model,
        havana_plus={"transfer": False, "folds": 3, "members": 3, "min_steps": 12, "max_steps": 12},
        havana={"max_steps": 90, "batch_size": 128, "patience": 2},
        **overrides,
    )


@pytest.fixture
def call_at_step(monkeypatch):
    """Return a function that schedules a callback in the middle of a step, counted from 1 over all members."""

    def schedule_callback(step, callback):
        compute_gradients, step_counter = loop.compute_gradients, count(1)

        def compute_gradients_with_callback(*arguments):
            if next(step_counter) == step:
                callback()
            return compute_gradients(*arguments)

        monkeypatch.setattr(loop, "compute_gradients", compute_gradients_with_callback)

    return schedule_callback


def send_sigterm():
    os.kill(os.getpid(), signal.SIGTERM)


def read_model_files(directory):
    return {path.name: path.read_bytes() for path in [*directory.glob("*.safetensors"), directory / "metrics.json"]}


@pytest.mark.parametrize(("model", "step"), [("havana-plus", 7), ("havana", 47)])
def test_resume_after_sigterm_gives_identical_model(sample_views, tmp_path, call_at_step, caplog, model, step):
    caplog.set_level(logging.INFO, "havana")
    train(sample_views, tmp_path / "uninterrupted", create_config(model))
    call_at_step(step, send_sigterm)
    with pytest.raises(Terminated):
        train(sample_views, tmp_path / "resumed", create_config(model))
    assert not (tmp_path / "resumed/model.json").exists()

    train(sample_views, tmp_path / "resumed", create_config(model))
    saved_steps, resumed_steps = (
        sorted(re.findall(rf"{prefix} (\d+)", caplog.text)) for prefix in ("Saved step", "resumed at step")
    )
    assert saved_steps == resumed_steps != []
    assert read_model_files(tmp_path / "resumed") == read_model_files(tmp_path / "uninterrupted")


def test_finished_model_is_retrained_only_if_damaged(sample_views, tmp_path, call_at_step):
    config = create_config().with_training({"members": 1})
    train(sample_views, tmp_path, config)
    expected_files, executed_steps = read_model_files(tmp_path), []
    call_at_step(1, lambda: executed_steps.append(1))
    train(sample_views, tmp_path, config)
    assert not executed_steps

    (tmp_path / "member-0.safetensors").write_bytes(b"truncated")
    train(sample_views, tmp_path, config)
    assert read_model_files(tmp_path) == expected_files


@pytest.mark.parametrize("change", ["seed", "labels", "views"])
def test_checkpoint_of_another_run_is_not_resumed(sample_views, relabel, tmp_path, call_at_step, caplog, change):
    caplog.set_level(logging.INFO, "havana")
    config = create_config().with_training({"members": 1, "max_steps": 4})
    call_at_step(3, send_sigterm)
    with pytest.raises(Terminated):
        train(sample_views, tmp_path, config)
    views = relabel(lambda venues: venues.category.mask((venues.index == 5) & (change == "labels"), "New"))
    if change == "views":
        simulate_rebuild(views)
    train(views, tmp_path, config.with_overrides(seed=int(change == "seed")))
    assert "They are not resumed" in caplog.text
    assert "resumed at" not in caplog.text


@pytest.mark.parametrize("is_cached", [True, False])
def test_training_stops_if_views_are_replaced(sample_views, tmp_path, call_at_step, monkeypatch, is_cached):
    if not is_cached:
        monkeypatch.setattr("havana.training.batch_loader.MAX_HOST_TABLE_BYTES", 0)
    views = shutil.copytree(sample_views, tmp_path / "views")
    call_at_step(2, lambda: simulate_rebuild(views))
    with pytest.raises(TransientError, match="were replaced during the run"):
        train(views, tmp_path / "model", create_config())
    assert not (tmp_path / "model/model.json").exists()
