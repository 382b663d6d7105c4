import zlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from havana.commands.predict import predict
from havana.config.settings import Config
from havana.cross_validation.group_keys import compute_name_key
from havana.cross_validation.trials import Trial, run_trial
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.train import train
from tests.havana.view_copies import add_unvisited_venues, copy_named_views, copy_views

TREES_CONFIG = Config(model="trees", trees={"rounds": 5})


def is_in_fold(venues, fold):
    return venues.venue_id.map(lambda venue_id: zlib.crc32(venue_id.encode()) % 5 == fold)


def predict_trial(views_directory, trial):
    return run_trial(trial, Views.open(views_directory), Labelling(), DistributedContext()).to_pandas()


def test_venue_protocol_equals_annotate_without_labels_of_fold(sample_views, relabel, tmp_path):
    masked_views = relabel(lambda venues: venues.category.mask(is_in_fold(venues, 3)))
    train(masked_views, tmp_path / "model", TREES_CONFIG)
    predict(masked_views, tmp_path / "model", tmp_path, TREES_CONFIG)
    expected = pd.read_parquet(tmp_path / "predictions.parquet").set_index("venue_id")

    actual = predict_trial(sample_views, Trial(TREES_CONFIG, "venue", "all", 3)).set_index("venue_id")
    venues = pd.read_parquet(sample_views / "venues")
    assert sorted(actual.index) == sorted(venues.venue_id[is_in_fold(venues, 3) & venues.category.notna()])
    columns = ["predicted_category", "confidence"]
    pd.testing.assert_frame_equal(actual[columns], expected.loc[actual.index, columns])


def test_validation_trial_ignores_labels_of_test_fold_and_other_states(sample_views, relabel):
    relabelled_views = relabel(
        lambda venues: venues.category.mask(is_in_fold(venues, 0) | (venues.longitude < -110), "Another class")
    )
    trial = Trial(TREES_CONFIG, "venue", "TX", 0, is_validation=True)
    predictions = predict_trial(sample_views, trial)
    pd.testing.assert_frame_equal(predict_trial(relabelled_views, trial), predictions)
    assert set(predictions.state) == {"TX"}
    assert not is_in_fold(predictions, 0).any()


def test_paper_protocol_holds_out_graphs_and_scores_each_node(sample_views):
    graphs = pd.read_parquet(sample_views / "user_graphs")
    labelled = pd.read_parquet(sample_views / "venues").set_index("venue_index").dropna(subset="category")
    is_test_graph = graphs.row_id % 5 == 2
    test_indices, train_indices = (
        np.concatenate(graphs.venues[mask].tolist()) for mask in (is_test_graph, ~is_test_graph)
    )
    test_nodes = labelled.loc[test_indices[np.isin(test_indices, labelled.index)]]
    majority_class = labelled.category[labelled.index.isin(train_indices)].mode()[0]
    expected_classes = test_nodes.category.where(test_nodes.index.isin(train_indices), majority_class)

    actual = predict_trial(sample_views, Trial(Config(model="lookup"), "paper", "all", 2))
    assert sorted(zip(actual.venue_id, actual.predicted_category, strict=True)) == sorted(
        zip(test_nodes.venue_id, expected_classes, strict=True)
    )
    assert 0.5 < (actual.category == actual.predicted_category).mean() < 1


def test_name_protocol_keeps_spellings_of_one_name_in_one_fold(sample_views, tmp_path):
    def generate_names(venues):
        return [(f"Joe's Café {index % 50}", f"JOES-CAFE{index % 50}", None)[index % 3] for index in venues.venue_index]

    views = copy_named_views(sample_views, tmp_path / "views", generate_names)
    venues = pd.read_parquet(views / "venues").dropna(subset="category").set_index("venue_id", drop=False)
    keys = ("joescafe" + (venues.venue_index % 50).astype(str)).where(venues.name.notna(), venues.venue_id)
    trial = Trial(TREES_CONFIG.with_overrides(model="majority"), "name", "all", 1)
    test_ids = predict_trial(views, trial).venue_id
    assert set(test_ids) == {venue_id for venue_id, key in keys.items() if zlib.crc32(key.encode()) % 5 == 1}
    validation_ids = predict_trial(views, replace(trial, is_validation=True)).venue_id
    assert set(validation_ids) == set(keys.index[keys.isin(keys[validation_ids])]) - set(test_ids) != set()


def test_name_key_distinguishes_names_in_any_script():
    names = ["काम", "कम", "寿司", "مقهى", "🍕", "🍔", "???", "..."]
    assert len(set(map(compute_name_key, names))) == len(names)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("model", ["majority", "pgc-nn", "stpa", "k-fn", "hmrm", "trees"])
def test_every_model_is_scored_on_the_venues_with_checkins(sample_views, tmp_path, model):
    views = add_unvisited_venues(copy_views(sample_views, tmp_path / "views"), 40)
    test_venues = pd.read_parquet(views / "venues").dropna(subset="category").loc[lambda rows: is_in_fold(rows, 0)]
    assert (test_venues.checkins == 0).any()
    config = Config(
        model=model,
        trees={"rounds": 2},
        hmrm={"sweeps": 2},
        pgc_nn={"max_steps": 2},
        stpa={"min_steps": 2, "max_steps": 2},
    )
    actual = predict_trial(views, Trial(config, "venue", "all", 0))
    assert set(actual.venue_id) == set(test_venues.query("checkins > 0").venue_id)
