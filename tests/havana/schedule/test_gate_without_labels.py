"""The quality gate on runs with few labels or none. A model of the sample stands in for a pretrained one."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from havana.config.settings import Config
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import read_venue_columns
from havana.schedule.gate import compare_runs
from havana.schedule.visit_checks import VisitStatistics, check_visits
from havana.training.model_files import open_model
from tests.havana.report.helpers import create_run
from tests.havana.schedule.conftest import GOOD_CONFIG, shuffle_venue_rows
from tests.havana.view_copies import add_unvisited_venues, copy_named_views, copy_views


@pytest.fixture(scope="module")
def model(get_stored_run):
    return open_model(get_stored_run(GOOD_CONFIG) / "model")


@pytest.fixture(scope="module")
def unlabelled_run(model, sample_views, tmp_path_factory):
    directory = tmp_path_factory.mktemp("unlabelled")
    named_views = copy_named_views(sample_views, directory / "named", lambda venues: venues.venue_id)
    return create_run(model, copy_views(named_views, directory / "views", category=lambda rows: [None] * len(rows)))


@pytest.fixture
def copy_unlabelled_views(unlabelled_run, tmp_path):
    return lambda **functions: copy_views(unlabelled_run.views.directory, tmp_path / "views", **functions)


def find_reason(published, new):
    return compare_runs(new, published, None, Config()).reason


def replace_column(run, name, values):
    index = run.predictions.column_names.index(name)
    return replace(run, predictions=run.predictions.set_column(index, name, pa.array(values)))


def shift_hours(venues, hour_count):
    return [np.roll(hours.reshape(2, 24), hour_count, axis=1).ravel() for hours in venues.hours]


def resample_hours(venues):
    """Return the histograms that shuffled times give."""
    random, totals = np.random.default_rng(0), venues.hours.sum()
    return [random.multinomial(count, totals / totals.sum()) for count in venues.checkins]


def test_passes_new_venues_and_first_labels(model, unlabelled_run, copy_unlabelled_views):
    views = copy_unlabelled_views(category=lambda venues: np.where(venues.venue_index < 9, "Food", None))
    new = create_run(model, add_unvisited_venues(views, 30))
    comparison, reason = compare_runs(new, unlabelled_run, {"baseline_kappa": 0.5}, Config())
    assert reason is None
    assert comparison["data_agreement"] > 0.8
    expected = {"macro_f1": None, "model_agreement": 1, "baseline_kappa": 0.5}
    assert expected.items() <= json.loads(json.dumps(comparison)).items()


@pytest.mark.parametrize(
    ("column_functions", "expected"),
    [
        ({"venue_id": lambda venues: "x" + venues.venue_id}, "the venue ids have changed"),
        ({"latitude": lambda venues: venues.latitude + 0.1}, "moved by over 1,000 m"),
        ({"name": lambda venues: np.roll(venues.name, 1)}, "names (100%) were changed"),
        ({"hours": lambda venues: shift_hours(venues, -5)}, "shifted by about -5 hours"),
        ({"hours": lambda venues: [[count] + [0] * 47 for count in venues.checkins]}, "times of day have changed"),
        ({"hours": resample_hours}, "the times look shuffled"),
    ],
    ids=["ids", "coordinates", "names", "shifted_times", "dates_only", "shuffled_times"],
)
def test_names_the_cause_of_corrupt_input(unlabelled_run, copy_unlabelled_views, column_functions, expected):
    views = Views.open(copy_unlabelled_views(**column_functions))
    predictions = read_venue_columns(views, Labelling(), None)
    predictions = predictions.append_column("predicted_category", unlabelled_run.predictions["predicted_category"])
    assert expected in find_reason(unlabelled_run, replace(unlabelled_run, views=views, predictions=predictions))


@pytest.mark.parametrize("is_scrambled", [False, True])
def test_refuses_scrambled_user_ids_but_not_new_pseudonyms(unlabelled_run, copy_unlabelled_views, is_scrambled):
    directory = copy_unlabelled_views()
    for path in directory.glob("user_venues/*/*.parquet"):
        pairs = pq.ParquetFile(path).read(["user", "venue_id", "checkins"]).to_pandas()
        rows = pairs.loc[pairs.index.repeat(pairs.checkins)].assign(user=lambda rows: "x" + rows.user.astype(str))
        if is_scrambled:
            rows["user"] = np.random.default_rng(0).permutation(rows.user)
        rows.groupby(["user", "venue_id"]).size().reset_index(name="checkins").to_parquet(path)
    reason = find_reason(unlabelled_run, replace(unlabelled_run, views=Views.open(directory)))
    assert reason.startswith("the user ids look scrambled") if is_scrambled else reason is None


def test_passes_small_samples_of_one_distribution():
    random = np.random.default_rng(0)

    def simulate_statistics(venue_count=25):
        venues, users = np.repeat(np.arange(venue_count), 3), random.integers(15, size=3 * venue_count)
        pairs, counts = np.unique([venues, users], axis=1, return_counts=True)
        return VisitStatistics.from_counts(random.multinomial(3, [1 / 24] * 24, venue_count), *pairs, counts)

    assert [check_visits(simulate_statistics(), simulate_statistics()) for _ in range(50)] == [None] * 50


def test_refuses_views_from_which_the_published_model_predicts_otherwise(model, unlabelled_run, copy_unlabelled_views):
    shuffle_venue_rows(directory := copy_unlabelled_views())
    assert "other classes from the new views" in find_reason(unlabelled_run, create_run(model, directory))


def test_new_model_may_differ_only_after_labels_were_added(unlabelled_run):
    indices = np.arange(unlabelled_run.views.venue_count)
    classes = np.where(indices % 2, "Café", "Gym")
    new = replace_column(unlabelled_run, "predicted_category", classes)
    assert "other classes than the published one" in find_reason(unlabelled_run, new)
    assert find_reason(unlabelled_run, replace_column(new, "category", np.where(indices < 30, classes, None))) is None


def test_transitions_between_unlabelled_and_labelled_runs(get_stored_run, unlabelled_run):
    labelled = PredictionRun.open(get_stored_run(GOOD_CONFIG))
    unlabelled = replace(unlabelled_run, predictions=unlabelled_run.predictions.drop_columns("name"))
    comparison, reason = compare_runs(labelled, unlabelled, None, Config())
    assert (reason, comparison["baseline_kappa"]) == (None, comparison["kappa"])
    assert "labels (100%) were removed" in find_reason(labelled, unlabelled)

    predictions = labelled.predictions.to_pandas()
    none_held_out = predictions.predicted_category.where(predictions.category.isna(), None)
    reason = find_reason(labelled, replace_column(labelled, "predicted_category", none_held_out))
    assert reason.startswith("it holds out 0 labelled venues")
