"""The quality gate on models that are trained on the sample's views, after a change of the input."""

import json
import re
import shutil

import numpy as np
import pytest

from havana.commands.schedule import publish_run
from havana.config.settings import Config
from havana.errors import QualityGateError
from havana.schedule.gate import compare_runs
from havana.training.model_files import open_model
from tests.havana.report.helpers import create_run
from tests.havana.schedule.conftest import GOOD_CONFIG, shuffle_venue_rows, train_and_predict
from tests.havana.view_copies import add_unvisited_venues, copy_named_views


@pytest.fixture
def publish_next(run_schedule, root):
    """Train on the given views, and publish that run after one on the sample's views."""
    publish_run(run_schedule(GOOD_CONFIG), False, Config())
    return lambda views: publish_run(train_and_predict(views, root / "runs/next", GOOD_CONFIG), False, Config())


def test_refuses_permuted_labels(publish_next, relabel, root):
    views = relabel(lambda venues: np.random.default_rng(0).permutation(venues.category))
    with pytest.raises(QualityGateError, match=r"published labels \(\d+%\) were changed.*Check the column category"):
        publish_next(views)
    assert json.loads((root / "current.json").read_text())["run"] != "runs/next"


@pytest.mark.long
def test_passes_5_percent_of_labels_changed(publish_next, relabel):
    def change_labels(venues):
        labels = venues.category.dropna().sample(frac=0.05, random_state=0)
        return labels.map(lambda name: "Food" if name == "Travel" else "Travel").combine_first(venues.category)

    summary = publish_next(relabel(change_labels))
    assert summary["status"] == "published"
    assert summary["comparison"]["changed_label_fraction"] == pytest.approx(0.05, abs=0.005)


@pytest.mark.long
def test_refuses_corrupt_checkins_that_make_both_models_bad(publish_next, sample_views, tmp_path):
    views = shutil.copytree(sample_views, tmp_path / "views")
    shuffle_venue_rows(views)
    with pytest.raises(QualityGateError, match=r"both models are worse on the new views.*Check the times"):
        publish_next(views)


def test_refuses_views_that_lack_states(get_stored_run, root):
    first, second = (shutil.copytree(get_stored_run(GOOD_CONFIG), root / "runs" / name) for name in "ab")
    publish_run(first, False, Config())
    manifest = json.loads((second / "views/manifest.json").read_text())
    (second / "views/manifest.json").write_text(json.dumps(manifest | {"states": {"FL": manifest["states"]["FL"]}}))
    with pytest.raises(QualityGateError, match="would lose CA, TX"):
        publish_run(second, False, Config())


@pytest.mark.parametrize(("named_fraction", "expected"), [(0.9, None), (0.7, r"\(\d+%\) were removed"), (0, "100%")])
def test_refuses_lost_names_and_passes_new_unvisited_venues(get_stored_run, tmp_path, named_fraction, expected):
    stored_run = get_stored_run(GOOD_CONFIG)
    model = open_model(stored_run / "model")
    published_views = copy_named_views(stored_run / "views", tmp_path / "published", lambda venues: venues.venue_id)
    new_views = copy_named_views(
        stored_run / "views",
        tmp_path / "new",
        lambda venues: venues.venue_id.where(venues.venue_index % 10 < 10 * named_fraction),
    )
    new, published = create_run(model, add_unvisited_venues(new_views, 40)), create_run(model, published_views)
    reason = compare_runs(new, published, None, Config()).reason
    assert re.search(f"{expected}.*Check the column name", reason) if expected else reason is None
