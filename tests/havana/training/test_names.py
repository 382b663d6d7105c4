"""havana-plus on views with names, through `train` and `predict`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from havana.commands.explain import explain_venue
from havana.commands.predict import predict
from havana.commands.train import train
from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.errors import UserError
from havana.runtime.distributed import DistributedContext
from havana.text.features import _embed_distinct_names
from havana.training.model_files import open_model
from tests.commands import run_command
from tests.havana.report.helpers import create_run, explain_influences
from tests.havana.text.tiny_encoder import write_tiny_encoder
from tests.havana.training.helpers import create_config, is_in_fold_0, train_and_predict
from tests.havana.view_copies import NAME_WORDS, add_unvisited_venues, copy_named_views, copy_views

CONFIG = create_config(steps=10).with_overrides(text_encoder="none")


@pytest.fixture(scope="module")
def named_views(sample_views, tmp_path_factory):
    return add_unvisited_venues(copy_named_views(sample_views, tmp_path_factory.mktemp("named") / "views"), 60)


@pytest.fixture(scope="module")
def output(named_views, tmp_path_factory):
    """The results with a tiny encoder, and the fine category `<last word>s` under each class. Fold 0 is hidden."""
    directory = tmp_path_factory.mktemp("names")
    rows = [(f"{word}s", category) for category, words in NAME_WORDS.items() if category for word in words]
    pd.DataFrame(rows, columns=["name", "category"]).to_csv(directory / "taxonomy.csv", index=False)

    def compute_fine_labels(venues):
        categories = (venues.name.str.split().str[-1] + "s").fillna(venues.category)
        return categories.where(venues.category.notna() & ~is_in_fold_0(venues))

    copy_views(named_views, directory / "views", category=compute_fine_labels)
    encoder = write_tiny_encoder(directory / "encoder")
    config = CONFIG.with_overrides(text_encoder=str(encoder), taxonomy=str(directory / "taxonomy.csv"))
    train(directory / "views", directory / "model", config)
    predict(directory / "views", directory / "model", directory, Config())
    return directory


@pytest.fixture(scope="module")
def hidden_venues(output, named_views):
    truth = Views.open(named_views).read_venues("category")["category"].to_pandas()
    predictions = pd.read_parquet(output / "predictions.parquet").assign(target=truth)
    return predictions[is_in_fold_0(predictions) & truth.notna()]


def test_names_classify_hidden_venues_with_and_without_checkins(hidden_venues):
    is_correct = hidden_venues.predicted_category == hidden_venues.target
    has_name, is_visited = hidden_venues.name.notna(), hidden_venues.checkins > 0
    assert is_correct[has_name & is_visited].mean() > 0.95 > 0.8 > is_correct[~has_name].mean()
    assert is_correct[has_name & ~is_visited].sum() == (has_name & ~is_visited).sum() > 3


def test_fine_category_agrees_with_class(output, hidden_venues):
    predictions = pd.read_parquet(output / "predictions.parquet")
    taxonomy = pd.read_csv(output / "taxonomy.csv").set_index("name").category
    assert (predictions.predicted_fine_category.map(taxonomy) == predictions.predicted_category).all()
    assert (predictions.fine_confidence <= predictions.confidence).all()
    named = hidden_venues.dropna(subset="name")
    is_correct = named.predicted_fine_category == named.name.str.split().str[-1] + "s"
    assert is_correct.mean() > 0.95
    assert named.fine_confidence.mean() == pytest.approx(is_correct.mean(), abs=0.05)
    assert json.loads((output / "metrics.json").read_text())["fine_level"]["weighted_f1"] > 0.95


def test_only_fine_label_of_class_is_not_predicted_for_its_venue_or_with_confidence(sample_views, tmp_path):
    categories = Views.open(sample_views).read_venues("category")["category"].to_pylist()
    index = categories.index("Food")
    views = copy_views(
        sample_views,
        tmp_path / "views",
        category=lambda venues: venues.category.mask(venues.venue_index == index, "Diner"),
    )
    (tmp_path / "taxonomy.csv").write_text("name,category\nDiner,Food\nShop,Shopping\n")
    train(views, tmp_path / "model", CONFIG.with_overrides(taxonomy=str(tmp_path / "taxonomy.csv")))
    model, views = open_model(tmp_path / "model"), Views.open(views)
    labels, loader = (
        read_labels(views, model.classes, model.labelling),
        model.create_loader(views, "pyarrow", DistributedContext()),
    )
    categories, confidence = model.predict_fine_level(views, labels, loader, np.zeros_like(labels.targets), 1)
    assert categories[index].as_py() == "Food"
    assert confidence[categories.to_pandas() == "Diner"].max() == pytest.approx(1 / 6, abs=1e-3)


def test_stored_model_holds_no_name(output):
    content = b"".join(path.read_bytes() for path in (output / "model").iterdir() if path.is_file())
    assert b"Pizzerias" in content  # a category
    assert b"owner1" not in content.lower()


def test_explanation_credits_name_and_its_decisive_word_without_encoder(output, hidden_venues, monkeypatch):
    _embed_distinct_names.cache_clear()
    monkeypatch.delattr("havana.text.encoder.TextEncoder.encode")
    venue = hidden_venues[hidden_venues.name.str.endswith("Hotel")].iloc[0]
    lines = explain_venue(output, venue.venue_id).splitlines()
    influence_index = next(index for index, line in enumerate(lines) if line.startswith("Influence"))
    title, log_odds, *_ = lines[influence_index + 1].split()
    assert (title, float(log_odds) > 1) == ("Name", True)
    assert lines[lines.index("Strongest words of the name") + 1].endswith("+  Hotel")


def test_name_influence_is_change_in_log_odds_that_name_causes(output):
    model = open_model(output / "model")
    config, weights = model.config.model_copy(update={"balance": 0}), [1] * len(model.classes)
    model = replace(model, members=model.members[:1], calibration=None, named_class_weights=weights, config=config)
    run = create_run(model, output / "views")
    influences = explain_influences(run, 1)
    top_class, name_head = run.get_probabilities(np.array([1])).argmax(), model.members[0].name_head
    loader = model.create_loader(run.views, "pyarrow", DistributedContext())
    features, counts = loader.names.compute_features(np.array([1])), loader.checkin_counts[[1]]
    name_head.fusion.bias.data.zero_()
    logits = np.log(name_head.fuse_probabilities(np.full((1, 7), 1 / 7, np.float32), features, counts)[0])
    assert influences[0] == pytest.approx(logits[top_class] - np.delete(logits, top_class).mean(), abs=0.011)


def test_moved_encoder_is_accepted_and_other_encoder_is_refused(output, tmp_path):
    model = open_model(output / "model")
    moved = model.with_text_encoder(str(shutil.copytree(output / "encoder", tmp_path / "moved")))
    assert str(tmp_path / "moved").encode() in moved.statistics["names.encoder"].tobytes()
    for name in "none", str(write_tiny_encoder(tmp_path / "other", seed=1)):
        with pytest.raises(UserError, match=f"--text-encoder {name} differs from {output}/encoder"):
            predict(output / "views", output / "model", tmp_path / "output", Config(text_encoder=name))


def test_unnamed_venues_get_prediction_of_model_without_names_or_unvisited_venues(sample_views, named_views, tmp_path):
    def predict_calibrated(views):
        probabilities, model, _ = train_and_predict(views, CONFIG)
        # The factor that adapts all temperatures to the unlabelled venues depends on their names.
        calibration = model.calibration.scale_temperatures(
            1 / (model.calibration.unnamed or model.calibration).temperatures[0]
        )
        return calibration.apply(probabilities, Views.open(views).read_name_mask())[0]

    views = copy_views(
        named_views,
        tmp_path / "views",
        category=lambda venues: venues.category[venues.checkins > 0].reindex(venues.index),
    )
    expected, actual = predict_calibrated(sample_views), predict_calibrated(views)
    is_unnamed = ~Views.open(views).read_name_mask()[: len(expected)]
    differences = np.abs(actual[: len(expected)] - expected).max(axis=1)
    # More venues change how the matrix product of the priors rounds, which training amplifies.
    assert differences[is_unnamed].max() < 1e-3 < 0.01 < differences[~is_unnamed].mean()


def test_unique_names_do_not_reveal_own_label(sample_views, tmp_path):
    """Pairs of venues share a name, and the labels are random, so only a leak could beat chance."""
    generator = np.random.default_rng(0)
    views = copy_named_views(
        sample_views, tmp_path / "named", lambda venues: "w" + (venues.venue_index // 2).astype(str)
    )
    views = copy_views(views, tmp_path / "views", category=lambda venues: generator.choice(list("AB"), len(venues)))
    probabilities, model, labels = train_and_predict(views, CONFIG.with_overrides(model="names-only"))
    assert (probabilities.argmax(axis=1) == labels.targets).mean() == pytest.approx(0.5, abs=0.05)
    assert model.metrics["accuracy"] == pytest.approx(0.5, abs=0.05)


def test_labels_of_only_unvisited_venues_train_name_model(sample_views, tmp_path):
    views = add_unvisited_venues(copy_named_views(sample_views, tmp_path / "named"), 300)
    truth = read_labels(Views.open(views))
    views = copy_views(views, tmp_path / "views", category=lambda venues: venues.category.where(venues.checkins == 0))
    probabilities, _, labels = train_and_predict(views, CONFIG)
    assert (probabilities.argmax(axis=1) == truth.targets)[truth.known & ~labels.known].mean() > 0.85
    with pytest.raises(UserError, match="no labelled venue in .* has a check-in"):  # noqa: RUF043
        train_and_predict(views, CONFIG.with_overrides(model="havana"))


@pytest.mark.parametrize("model", ["names-only", "stpa-text"])
def test_text_baseline_learns_from_names_and_requires_them(sample_views, named_views, model):
    probabilities, _, labels = train_and_predict(named_views, CONFIG.with_overrides(model=model), hidden_fold=0)
    truth = read_labels(Views.open(named_views))
    assert (probabilities.argmax(axis=1) == truth.targets)[truth.known & ~labels.known].mean() > 0.85
    with pytest.raises(UserError, match=f"--model {model} requires venue names"):
        train_and_predict(sample_views, CONFIG.with_overrides(model=model))


@pytest.mark.long
def test_two_ranks_train_name_model_of_one_rank(output, named_views, tmp_path):
    config = Config(model="names-only", text_encoder=str(output / "encoder"))
    _, expected, _ = train_and_predict(shutil.copytree(named_views, tmp_path / "one"), config)
    views = shutil.copytree(named_views, tmp_path / "two")
    flags = f"--views {views} --output {tmp_path}/model --model names-only --text-encoder {output}/encoder"
    assert (
        run_command(f"torchrun --standalone --nproc-per-node 2 havana/train.py {flags}").stderr.count("encoding") == 1
    )
    for member, expected_member in zip(open_model(tmp_path / "model").members, expected.members, strict=True):
        actual_weights, expected_weights = (m.name_head.classifier.weights for m in (member, expected_member))
        np.testing.assert_allclose(actual_weights, expected_weights, atol=0.01)
