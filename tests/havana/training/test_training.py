"""Training and prediction through their commands, from stored views to output files."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from havana.commands.predict import predict
from havana.commands.train import train
from havana.config.settings import Config
from havana.data.labels import Labels
from havana.errors import UserError
from havana.models import find_model
from havana.training.member import _select_usable_venues
from havana.training.model_files import open_model
from tests.havana.training.helpers import MAIN_MODELS, create_config, is_in_fold_0


def run_commands(views, config, output_directory):
    """Train and predict. Returns the predictions and the metrics."""
    train(views, output_directory / "model", config)
    predict(views, output_directory / "model", output_directory, config)
    metrics = json.loads((output_directory / "metrics.json").read_text())
    return pd.read_parquet(output_directory / "predictions.parquet"), metrics


def read_true_categories(views):
    return pd.read_parquet(views / "venues").set_index("venue_id").category


@pytest.mark.long
@pytest.mark.parametrize(("model", "min_f1"), [("havana-plus", 0.5), ("havana", 0.25)])
def test_learns_from_true_labels_and_not_from_shuffled_ones(sample_views, relabel, tmp_path, model, min_f1):
    def compute_test_and_held_out_f1(compute_labels):
        views = relabel(lambda venues: compute_labels(venues).mask(is_in_fold_0(venues)))
        predictions, metrics = run_commands(views, create_config(model, steps=80), tmp_path)
        truth = read_true_categories(sample_views).rename("truth")
        tested = predictions[is_in_fold_0(predictions)].join(truth, "venue_id").dropna(subset="truth")
        return f1_score(tested.truth, tested.predicted_category, average="macro"), metrics["macro_f1"]

    def shuffle_labels(venues):
        return venues.category.sample(frac=1, random_state=0, ignore_index=True)

    assert min(compute_test_and_held_out_f1(lambda venues: venues.category)) > min_f1
    assert max(compute_test_and_held_out_f1(shuffle_labels)) < 1 / 7 + 0.05


def test_prediction_columns_are_consistent_with_two_classes(relabel, tmp_path):
    views = relabel(lambda venues: venues.category.where(venues.category.isin(["Food", np.nan]), "=Other"))
    predictions, metrics = run_commands(views, create_config(steps=60), tmp_path)

    assert list(predictions.columns) == [
        *("venue_id", "state", "latitude", "longitude", "checkins", "category"),
        *("predicted_category", "confidence", "likely_categories", "p_=Other", "p_Food", "geometry"),
    ]
    assert sorted(predictions.venue_id) == sorted(pd.read_parquet(views / "venues").venue_id)
    probabilities = predictions[["p_=Other", "p_Food"]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert predictions.confidence.equals(probabilities.max(axis=1))
    assert ("p_" + predictions.predicted_category == probabilities.idxmax(axis=1)).all()
    assert (predictions.likely_categories.str[0] == predictions.predicted_category).all()

    labelled = predictions.dropna(subset="category")
    assert metrics["held_out_venues"] == len(labelled)
    assert metrics["macro_f1"] == round(f1_score(labelled.category, labelled.predicted_category, average="macro"), 4)
    assert metrics["macro_f1"] > 0.65
    assert set(pd.read_csv(tmp_path / "predictions.csv").predicted_category) == {"'=Other", "Food"}


def test_single_member_gives_no_prediction_for_its_training_venues(sample_views, tmp_path):
    predictions, metrics = run_commands(sample_views, create_config("havana"), tmp_path)
    is_labelled = predictions.category.notna()
    assert predictions.predicted_category[~is_labelled].notna().all()
    assert predictions.predicted_category[is_labelled].count() == metrics["held_out_venues"] < is_labelled.sum() / 3
    assert predictions[predictions.predicted_category.isna()].iloc[:, 6:-1].isna().all(axis=None)


@pytest.mark.parametrize("model", MAIN_MODELS)
def test_few_labels_give_predictions_but_no_scores(relabel, tmp_path, model):
    views = relabel(lambda venues: venues.category.where(venues.index < 3))
    predictions, metrics = run_commands(views, create_config(model), tmp_path)
    assert predictions.predicted_category[predictions.category.isna()].notna().all()
    assert predictions.likely_categories.isna().all()
    assert metrics["macro_f1"] is None
    assert "Too few labels" in metrics["notes"][0]


@pytest.mark.long
def test_stored_model_predicts_views_without_labels(sample_views, relabel, tmp_path):
    train(sample_views, tmp_path / "model", create_config(steps=80))
    predict(relabel(lambda venues: [None] * len(venues)), tmp_path / "model", tmp_path, Config())
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")
    truth = read_true_categories(sample_views)[predictions.venue_id]
    assert predictions.predicted_category.notna().all()
    assert (predictions.predicted_category.to_numpy() == truth)[truth.notna()].mean() > 0.5


def test_rejects_damaged_model(sample_views, tmp_path):
    train(sample_views, tmp_path, create_config(steps=1))
    (tmp_path / "member-1.safetensors").write_bytes(b"truncated")
    with pytest.raises(UserError, match="damaged"):
        open_model(tmp_path)


@pytest.mark.parametrize(("label", "message"), [(None, "no venue .* has a category"), ("Food", "at least two")])
def test_rejects_fewer_than_two_classes(relabel, tmp_path, label, message):
    with pytest.raises(UserError, match=message):
        train(relabel(lambda venues: [label] * len(venues)), tmp_path, create_config())


def test_rejects_petastorm_reader_without_its_extra(sample_views, tmp_path):
    with pytest.raises(UserError, match="make petastorm"):
        train(sample_views, tmp_path, Config(reader="petastorm"))


def test_rejects_incompatible_or_incomplete_views(sample_views, tmp_path):
    with pytest.raises(UserError, match=r"views\.graph_size = 3, but the config expects 4"):
        train(sample_views, tmp_path, Config(views={"graph_size": 4}))

    train(sample_views, tmp_path / "model", create_config(steps=1))
    views = shutil.copytree(sample_views, tmp_path / "views")
    manifest = json.loads((views / "manifest.json").read_text())
    for change, message in [
        ({"settings": manifest["settings"] | {"nearby": 5}}, "the model expects 128"),
        ({"format_version": 99}, "Upgrade"),
        ({"files": ["venues/deleted.parquet"]}, "is missing"),
    ]:
        (views / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(UserError, match=message):
            predict(views, tmp_path / "model", tmp_path, Config())


def test_taxonomy_maps_labels_and_is_stored_with_model(sample_views, relabel, tmp_path):
    def split_categories(venues):
        return (venues.category + np.where(is_in_fold_0(venues), " A", " B")).fillna("Unmapped")

    config = create_config(steps=2)
    expected, _ = run_commands(sample_views, config, tmp_path / "coarse")
    lines = [f"{name} {suffix},{name}" for name in expected.category.dropna().unique() for suffix in "ab"]
    (tmp_path / "taxonomy.csv").write_text("\n".join(["name,category", *lines]))
    fine_views = relabel(split_categories)
    train(fine_views, tmp_path / "model", config.with_overrides(taxonomy=tmp_path / "taxonomy.csv"))
    predict(fine_views, tmp_path / "model", tmp_path, Config())

    actual = pd.read_parquet(tmp_path / "predictions.parquet")
    pd.testing.assert_frame_equal(
        actual.drop(columns=["fine_category", "predicted_fine_category", "fine_confidence"]), expected
    )
    assert actual.fine_category.tolist() == split_categories(expected).tolist()
    unknown_categories = json.loads((tmp_path / "metrics.json").read_text())["unknown_categories"]
    assert unknown_categories == {"Unmapped": expected.category.isna().sum()}


@pytest.mark.parametrize(("unvisited_count", "expected"), [(50, 50), (5000, 100)])
def test_labels_of_unvisited_venues_train_up_to_a_limit(unvisited_count, expected):
    checkin_counts = np.repeat([1, 0], [400, unvisited_count])
    targets, keys = np.zeros_like(checkin_counts), np.arange(len(checkin_counts))
    loader = SimpleNamespace(checkin_counts=checkin_counts, names=None)
    is_usable = _select_usable_venues(loader, Labels(["a"], targets, targets == 0, keys), find_model("havana-plus"))
    assert is_usable[:400].all()
    assert is_usable[400:].sum() == pytest.approx(expected, rel=0.3)
