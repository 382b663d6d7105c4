"""Runs that depend on the published one: predict-only days, stable categories, changes.csv, retention and failures."""

import json
import shutil
import sys
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pytest

from havana.cli import main
from havana.commands.review import write_private_review
from havana.commands.schedule import plan_run, publish_run, roll_back_run
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.errors import log
from havana.schedule.changes import list_changes
from havana.schedule.retraining import RECORD_KEY, TrainingRecord
from havana.storage.paths import list_files_recursively
from havana.storage.schedule_root import track_step
from tests.havana.schedule.conftest import GOOD_CONFIG, shuffle_venue_rows, train_and_predict


def read_json(path):
    return json.loads(path.read_text())


@pytest.fixture
def run_day(sample_file, sample_views, root):
    """Return a function that plans, trains and predicts the run of a day in January, and returns its directory."""

    def complete_run(day, change_views=None, **settings):
        window = InputConfig(since="90d", run_date=f"2024-01-{day:02}")
        config = GOOD_CONFIG.with_overrides(input=window, **{"retrain_days": 7} | settings)
        directory = plan_run([str(sample_file)], root, None, config)
        views = shutil.copytree(sample_views, directory / "views")
        (views / "manifest.json").write_text(json.dumps(rename_venue_file(views, day)))
        if change_views:
            change_views(views)
        return train_and_predict(views, directory, config)

    def rename_venue_file(views, day):
        """Return the manifest of a new build, whose id is a hash of the file names."""
        manifest = read_json(views / "manifest.json")
        name = manifest["files"].pop()
        manifest["files"].append(name.replace(".parquet", f"-{day}.parquet"))
        (views / name).rename(views / manifest["files"][-1])
        return manifest

    return complete_run


def test_predicts_daily_and_retrains_for_age_corrections_and_drift(run_day, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    caplog.set_level("INFO", "havana")
    first = publish_run(first_directory := run_day(1), False, Config())
    assert first["retrained"] and first["changes"] == {"new": first["venues"], "gone": 0, "changed": 0}

    second = publish_run(directory := run_day(7), False, Config())
    assert not second["retrained"] and second["comparison"]["macro_f1"] == pytest.approx(
        first["held_out_macro_f1"], abs=1e-3
    )
    assert second["held_out_macro_f1"] == second["comparison"]["macro_f1"]
    assert (directory / "predictions.csv").read_bytes() == (first_directory / "predictions.csv").read_bytes()

    run_day(6, shuffle_venue_rows)
    assert "because the published model's macro F1 fell" in caplog.text

    venue = pd.read_parquet(directory / "predictions.parquet").query("category == 'Food'").iloc[0]
    (labels := tmp_path / "labels.csv").write_text(f"venue_id,category\n{venue.venue_id},Travel")
    directory = run_day(7, labels=[str(labels)])
    assert publish_run(directory, False, Config())["retrained"]
    changes = pd.read_csv(directory / "changes.csv").query("new_source == 'label'")
    assert changes[["venue_id", "previous_category", "new_category"]].to_numpy().tolist() == [
        [venue.venue_id, "Food", "Travel"]
    ]

    record = TrainingRecord(**read_json(directory / "model" / "model.json")[RECORD_KEY])
    assert replace(record, run_date="2024-01-13").describe_change(record, 7) is None
    for change, reason in [
        ({"run_date": "2024-01-14"}, "is of 2024-01-07"),
        ({"data_schema": record.data_schema | {"states": ["TX"]}}, "the states"),
        ({"counts": record.counts | {"venues": 5000}}, "to 5,000"),
        ({"hour_fractions": record.hour_fractions[::-1]}, "in other hours"),
    ]:
        assert reason in replace(record, **change).describe_change(record, 7)


def test_retrained_model_changes_fewer_categories_in_a_schedule(run_day, tmp_path):
    publish_run(first := run_day(1), False, Config())
    second = run_day(2, seed=1)
    train_and_predict(second / "views", tmp_path / "fresh", GOOD_CONFIG.with_overrides(seed=1))
    before, stable, fresh = (
        pd.read_parquet(path / "predictions.parquet") for path in (first, second, tmp_path / "fresh")
    )
    is_labelled = before.category.notna()
    pd.testing.assert_frame_equal(stable[is_labelled], fresh[is_labelled])
    stable_count, fresh_count = (
        (each.predicted_category != before.predicted_category)[~is_labelled].sum() for each in (stable, fresh)
    )
    assert publish_run(second, True, Config())["changes"]["changed"] == stable_count < fresh_count / 2


def test_changes_list_new_gone_and_changed_venues():
    def create_table(*rows):
        names = ("venue_id", "category", "predicted_category", "confidence")
        return pa.Table.from_pylist([dict(zip(names, row, strict=True)) | {"state": "TX"} for row in rows])

    previous = create_table(
        ("a", None, "Food", 0.5), ("b", None, "Food", 0.6), ("c", "Bar", "Food", 0.7), ("d", None, "Bar", 0.4)
    )
    new = create_table(
        ("e", None, None, None), ("d", "Bar", "Gym", 0.3), ("c", "Bar", "Gym", 0.9), ("b", None, "Gym", 0.8)
    )
    assert [tuple(row.values()) for row in list_changes(previous, new).to_pylist()] == [
        ("b", "changed", "TX", "Food", 0.6, "prediction", "Gym", 0.8, "prediction"),
        ("a", "gone", "TX", "Food", 0.5, "prediction", None, None, None),
        ("e", "new", "TX", None, None, None, None, None, None),
    ]


def test_retention_keeps_the_predecessor_later_runs_and_files_of_the_user(get_stored_run, root):
    names = ["0001-a", "0002-a", "0003-a", "0004-a", "0005-a", "0006-a", "0007-a", "mine"]
    runs = [shutil.copytree(get_stored_run(GOOD_CONFIG), root / "runs" / name) for name in names]
    for run in runs[:2] + runs[3:5]:  # the third was never published
        publish_run(run, True, Config())
    (runs[1] / "views" / "notes.txt").write_text("mine")
    (runs[3] / "changes.csv").write_text("edited")
    write_private_review(runs[0], Config())
    file_lists = list(map(list_files_recursively, runs))

    publish_run(runs[5], True, Config(), keep_count=1)
    assert not runs[0].exists() and not runs[2].exists()
    assert list_files_recursively(runs[1]) == ["views/notes.txt"]
    assert all(list_files_recursively(runs[index]) == file_lists[index] for index in (3, 4, 6, 7))
    assert roll_back_run(root)["published"] == "runs/0005-a"


def test_summary_reports_a_failure_until_the_step_is_retried(sample_file, root, monkeypatch):
    monkeypatch.setattr("havana.errors.signal.signal", lambda *_: None)
    for name in ("handlers", "level", "propagate"):
        monkeypatch.setattr(log, name, getattr(log, name))  # `main` changes them

    def read_status(*arguments):
        with pytest.raises(SystemExit):
            sys.exit(main(list(map(str, arguments))))
        summary = read_json(root / "summary.json")
        return summary["status"], summary.get("step"), summary.get("reason", "")[:17]

    assert read_status("plan", "absent.csv", "--root", root) == ("failed", "plan", "absent.csv does n")
    run = plan_run([str(sample_file)], root, None, Config())
    assert read_status("publish", run) == ("failed", "publish", "there are no pred")
    assert read_status("fail", run, "--step", "x", "--reason", "a consequence")[1] == "publish"
    with track_step("train", run):
        assert read_json(root / "summary.json")["status"] == "started"
    assert read_status("fail", run, "--step", "train", "--reason", "killed") == ("failed", "train", "killed")

    with pytest.raises(KeyError), track_step("train", run):
        raise KeyError("user-17")
    assert read_json(root / "summary.json")["reason"].startswith("KeyError at test_daily_runs.py")
    assert "user-17" not in (root / "summary.json").read_text()
