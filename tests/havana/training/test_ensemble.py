import numpy as np
import pytest

from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.training.batch_loader import BatchLoader
from havana.training.ensemble import train_model
from tests.havana.training.helpers import MAIN_MODELS, create_config, is_in_fold_0, train_and_predict


@pytest.mark.parametrize("model_name", MAIN_MODELS)
def test_result_depends_on_seed_and_not_on_hidden_labels(sample_views, relabel, model_name):
    def compute_results(views, seed=0):
        probabilities, model, _ = train_and_predict(views, create_config(model_name, 8, seed), hidden_fold=0)
        return probabilities, model.calibration, model.metrics

    relabelled = relabel(lambda venues: venues.category.mask(is_in_fold_0(venues), "Another class"))
    expected = compute_results(sample_views)
    np.testing.assert_equal(compute_results(relabelled), expected)
    assert not np.allclose(compute_results(sample_views, seed=1)[0], expected[0], equal_nan=True)


def test_own_label_does_not_reach_prediction(sample_views, relabel):
    venues = Views.open(sample_views).read_venues("venue_id", "category", "users").to_pandas()
    index = venues.query("category == 'Food'").users.idxmax()
    relabelled = relabel(lambda rows: rows.category.mask(rows.venue_id == venues.venue_id[index], "Travel"))
    config = create_config(steps=8, balance=0)
    before, after = (train_and_predict(views, config)[0] for views in (sample_views, relabelled))
    np.testing.assert_array_equal(before[index], after[index])
    assert not np.array_equal(before, after)


def test_validation_and_held_out_sets_are_bounded(sample_views, monkeypatch):
    monkeypatch.setattr("havana.training.candidates.MAX_HELD_OUT_VENUES", 150)
    monkeypatch.setattr("havana.training.member.MAX_VALIDATION_ROWS", 100)
    row_counts, predict_log_probabilities = [], BatchLoader.predict_log_probabilities

    def record_row_count(loader, network, venue_mask, *arguments):
        row_counts.append(loader.create_shard(venue_mask, 1).row_count)
        return predict_log_probabilities(loader, network, venue_mask, *arguments)

    monkeypatch.setattr(BatchLoader, "predict_log_probabilities", record_row_count)
    config, views = Config(model="havana", havana={"max_steps": 5, "folds": 2}), Views.open(sample_views)
    metrics = train_model(views, read_labels(views), config, DistributedContext()).metrics
    assert 50 < row_counts[0] <= 100
    assert metrics["held_out_venues"] == pytest.approx(150, rel=0.25)
