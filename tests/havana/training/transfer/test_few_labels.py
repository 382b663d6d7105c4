"""`train` and `predict` with no labels or few, on the sample's views."""

import json
import logging
import shutil

import numpy as np
import pandas as pd
import pytest

from havana.cli import build_parser
from havana.commands.explain import explain_venue
from havana.commands.predict import predict
from havana.commands.train import train
from havana.config.settings import Config, load_config
from havana.data.labels import Labelling, read_labels
from havana.data.views import Views
from havana.errors import UserError
from havana.inference.prediction_run import PredictionRun
from havana.runtime.distributed import DistributedContext
from havana.schedule.gate import compare_runs
from havana.training.ensemble import train_model
from havana.training.model_files import open_model
from havana.training.transfer.classes import read_training_labels
from tests.havana.report.helpers import extract_text
from tests.havana.training.helpers import create_config
from tests.havana.view_copies import NAME_WORDS, copy_named_views, copy_views, update_manifest

CONFIG = Config(text_encoder="none", havana_plus={"folds": 3, "members": 3, "min_steps": 20, "max_steps": 20})
CLASSES = sorted(filter(None, NAME_WORDS))
CONTEXT = DistributedContext()


def remove_labels(views_directory, output_directory):
    return copy_views(views_directory, output_directory, category=lambda venues: [None] * len(venues))


def annotate_views(views_directory, output_directory, config=CONFIG):
    train(views_directory, output_directory / "model", config)
    predict(views_directory, output_directory / "model", output_directory, Config())
    return pd.read_parquet(output_directory / "predictions.parquet").set_index("venue_id")


def predict_in_memory(views_directory, corrections, config=CONFIG):
    views, labelling = Views.open(views_directory), Labelling(corrections=dict(corrections))
    labels = read_training_labels(views, config, labelling)
    model = train_model(views, labels, config, CONTEXT, labelling=labelling)
    probabilities = model.predict(views, labels, "pyarrow", CONTEXT)
    return pd.DataFrame(probabilities, views.read_venues("venue_id")["venue_id"].to_pylist(), model.classes), model


def compute_accuracy(predictions, truth):
    return (predictions[truth.index] == truth).mean()


@pytest.fixture(scope="module")
def truth(sample_views):
    labels = pd.read_parquet(sample_views / "venues").set_index("venue_id").category.dropna()
    return labels.sort_index().sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def unlabelled_views(sample_views, tmp_path_factory):
    return remove_labels(sample_views, tmp_path_factory.mktemp("unlabelled") / "views")


@pytest.fixture(scope="module")
def named_views(sample_views, tmp_path_factory):
    directory = tmp_path_factory.mktemp("named")
    views = remove_labels(copy_named_views(sample_views, directory / "labelled"), directory / "views")
    understood = json.loads((views / "manifest.json").read_text())["understood"]
    update_manifest(views, understood=[entry | {"possible_label_columns": ["<kind>"]} for entry in understood])
    return views


@pytest.fixture(scope="module")
def output_directory(named_views, tmp_path_factory):
    annotate_views(named_views, directory := tmp_path_factory.mktemp("no-labels"))
    return directory


def test_names_without_labels_give_the_seven_classes(output_directory, truth):
    predictions = pd.read_parquet(output_directory / "predictions.parquet").set_index("venue_id")
    assert [name[2:] for name in predictions if name.startswith("p_")] == CLASSES
    assert compute_accuracy(predictions.predicted_category, truth) > 0.8
    metrics = json.loads((output_directory / "metrics.json").read_text())
    assert (metrics["base_model"], metrics["audit_labels_needed"]) == ("pretrained", 100)
    assert metrics["expected_accuracy"] is metrics["share_at_precision"] is metrics["accuracy"] is None


def test_log_and_report_start_with_the_missing_labels(named_views, output_directory, caplog):
    with caplog.at_level(logging.INFO, "havana"):
        train(named_views, output_directory / "model", CONFIG)
    assert "The predictions come from the pretrained model" in caplog.messages[0]
    assert "were ignored: <kind>." in caplog.messages[1]
    text = extract_text((output_directory / "report.html").read_text())
    assert text.startswith("HAVANA venue report No labels were used.")
    assert "were ignored: &lt;kind&gt;." in text
    assert "unknown: 100 random labels would settle it" in text


def test_explanation_names_the_base_model_and_the_words(output_directory):
    predictions = pd.read_parquet(output_directory / "predictions.parquet").dropna(subset="name")
    text = explain_venue(output_directory, predictions[predictions.name.str.endswith("Pub")].venue_id.iloc[0])
    assert "Base model" in text
    assert text.split("Strongest words of the name\n")[1].splitlines()[0].endswith("Pub")


def test_gate_passes_first_labels_after_a_run_without(named_views, output_directory, truth, tmp_path):
    truth[:30].to_csv(tmp_path / "labels.csv")
    annotate_views(named_views, tmp_path, CONFIG.with_overrides(labels=[str(tmp_path / "labels.csv")]))
    result = compare_runs(PredictionRun.open(tmp_path), PredictionRun.open(output_directory), None, Config())
    assert result.reason is None
    assert result.comparison["data_agreement"] > 0.99


def test_own_classes_are_predicted_from_names(named_views):
    config = load_config(classes="hotel; Cinema ,pub,PUB", text_encoder="none")
    probabilities, _ = predict_in_memory(named_views, {}, config)
    words = Views.open(named_views).read_venues("name")["name"].to_pandas().str.split().str[-1].str.lower()
    is_listed = words.isin(["hotel", "cinema", "pub"]).to_numpy()
    assert list(probabilities) == ["Cinema", "hotel", "pub"]
    assert (probabilities[is_listed].idxmax(axis=1).str.lower().to_numpy() == words[is_listed]).mean() > 0.95
    np.testing.assert_array_equal(probabilities.pub.isna(), words.isna())


def test_label_outside_the_classes_counts_as_error(named_views, truth):
    config = CONFIG.with_overrides(classes=["Food", "Shopping", "Travel"])
    probabilities, model = predict_in_memory(named_views, truth[:300], config)
    accuracy = compute_accuracy(probabilities.idxmax(axis=1), truth[300:])
    assert accuracy < 0.7 < 0.9 < model.metrics["accuracy"]
    assert model.metrics["expected_accuracy"] == pytest.approx(accuracy, abs=0.07)


def test_listed_classes_without_labels_are_still_predicted(named_views, truth):
    labels = truth[truth.isin(["Food", "Shopping"])][:300]
    probabilities, _ = predict_in_memory(named_views, labels, CONFIG.with_overrides(classes=CLASSES))
    assert compute_accuracy(probabilities.idxmax(axis=1), truth.drop(labels.index)) > 0.75


def test_taxonomy_gives_the_classes_and_their_phrases(named_views, tmp_path):
    (tmp_path / "taxonomy.csv").write_text("name,category\npub,A\nlounge,A\npark,B\nbeach,B\n")
    predictions = annotate_views(named_views, tmp_path, CONFIG.with_overrides(taxonomy=str(tmp_path / "taxonomy.csv")))
    expected = predictions.name.str.split().str[-1].map({"Pub": "A", "Lounge": "A", "Park": "B", "Beach": "B"})
    assert compute_accuracy(predictions.predicted_category, expected.dropna()) > 0.95


def test_labels_improve_on_the_pretrained_model(unlabelled_views, truth):
    accuracies = [
        compute_accuracy(predict_in_memory(unlabelled_views, truth[:count])[0].idxmax(axis=1), truth[200:])
        for count in (0, 1, 200)
    ]
    assert accuracies[0] > 0.3  # 1/7 by chance
    assert accuracies[1] > accuracies[0] - 0.02
    assert accuracies[2] > accuracies[0] + 0.1


def test_own_label_does_not_reach_the_prediction(named_views, truth):
    labels = truth[:60].to_dict()
    before, _ = predict_in_memory(named_views, labels, unweighted := CONFIG.with_training({"balance": 0}))
    venue_id = truth.index[0]
    after, _ = predict_in_memory(named_views, labels | {venue_id: truth[truth != labels[venue_id]].iloc[0]}, unweighted)
    np.testing.assert_allclose(after.loc[venue_id], before.loc[venue_id], atol=1e-6)
    assert (after - before).abs().max(axis=None) > 0.01


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["food", "Travel"], sorted({*CLASSES, "food"} - {"Food"})),
        (["Food", "Travel"] * 51, ["Food", "Travel"]),
        (["Food"] * 9 + ["Fod"], sorted([*CLASSES, "Fod"])),
        (["Food", "Gym"], ["Food", "Gym"]),
    ],
)
def test_few_labels_are_completed_to_the_pretrained_classes(unlabelled_views, truth, names, expected):
    labelling = Labelling(corrections=dict(zip(truth.index, names, strict=False)))
    assert read_training_labels(Views.open(unlabelled_views), CONFIG, labelling).classes == expected


def test_scratch_model_is_kept_only_if_its_held_out_loss_is_lower(relabel, sample_views):
    def train_on_views(directory, steps):
        views = Views.open(directory)
        return train_model(views, read_labels(views), create_config(steps=steps, transfer=True), CONTEXT)

    assert train_on_views(sample_views, steps=1).metrics["base_model"] == "pretrained"
    # Only the neighbours' labels reveal these stripes.
    striped_views = relabel(lambda venues: (venues.latitude * 50 % 2 < 1).map({True: "odd", False: "even"}))
    assert train_on_views(striped_views, steps=30).metrics["base_model"] is None


def test_checkpoint_is_copied_and_hides_the_labels_that_it_saw(relabel, unlabelled_views, tmp_path):
    """The checkpoint memorises random classes. Its members that saw a venue would score far above chance."""
    random_views = relabel(lambda venues: np.random.default_rng(len(venues)).choice(["a", "b"], len(venues)))
    memorising = create_config(steps=60, weight_decay=0, feature_noise=0, feature_dropout=0, dropout=0)
    train(random_views, tmp_path / "base", memorising)
    train(unlabelled_views, tmp_path / "model", CONFIG.with_overrides(checkpoint=str(tmp_path / "base")))
    views, base = Views.open(random_views), open_model(tmp_path / "base")
    shutil.rmtree(tmp_path / "base")
    predict(unlabelled_views, tmp_path / "model", tmp_path, Config())
    truth = views.read_venues("category")["category"].to_pandas()
    assert (pd.read_parquet(tmp_path / "predictions.parquet").predicted_category == truth).mean() < 0.56
    no_labels = read_labels(Views.open(unlabelled_views), base.classes)
    assert (np.take(base.classes, base.predict(views, no_labels, "pyarrow", CONTEXT).argmax(1)) == truth).mean() > 0.7


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"classes": "cafe,gym"}, "predicting cafe, gym without labels requires venue names"),
        ({"classes": "cafe"}, "at least two classes"),
        ({"classes": "cafe,Unknown"}, "'unknown' means no label"),
        ({"classes": "Food,Travel", "model": "trees"}, "--classes requires --model havana-plus"),
        ({"checkpoint": "absent"}, "there is no model in absent"),
        ({"checkpoint": "."}, "is the model that this run replaces"),
        ({"model": "havana"}, "has a category"),
    ],
)
def test_untrainable_settings_are_refused(unlabelled_views, tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        train(unlabelled_views, tmp_path, load_config(**settings))


def test_evaluation_refuses_a_checkpoint(sample_views, output_directory, tmp_path):
    (tmp_path / "config.yaml").write_text(f"checkpoint: {output_directory / 'model'}")
    args = build_parser().parse_args(
        ["evaluate", f"--views={sample_views}", f"--output={tmp_path}/out", f"--config={tmp_path}/config.yaml"]
    )
    with pytest.raises(UserError, match="may have seen test labels"):
        args.run(args)
