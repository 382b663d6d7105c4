"""Prediction on views with no label, a few labels, or only labels outside the model's classes."""

from dataclasses import replace

import numpy as np
import pytest

from havana.config.settings import Config
from havana.data.labels import NO_LABEL, read_labels
from havana.data.views import Views
from havana.inference.prediction_run import PredictionRun
from havana.inference.predictions import build_prediction_table, read_venue_columns
from havana.report.influence import compute_influences
from havana.runtime.distributed import DistributedContext
from havana.training.ensemble import train_model
from havana.training.predictor import SUFFICIENT_LABELLED_FRACTION

CONTEXT = DistributedContext()
CONFIG = Config(havana_plus={"transfer": False, "folds": 2, "members": 2, "min_steps": 25, "max_steps": 25})


@pytest.fixture(scope="module")
def views(sample_views):
    return Views.open(sample_views)


@pytest.fixture(scope="module")
def all_labels(views):
    return read_labels(views)


@pytest.fixture(scope="module")
def is_training_city(views):
    return views.read_venues("state")["state"].to_numpy() == "TX"


@pytest.fixture(scope="module")
def model(views, is_training_city):
    return train_model(views, read_labels(views, hidden=~is_training_city), CONFIG, CONTEXT)


@pytest.fixture(scope="module")
def loader(model, views):
    return model.create_loader(views, "pyarrow", CONTEXT)


@pytest.fixture(scope="module")
def predict(model, views, loader):
    return lambda labels: model.predict(views, labels, "pyarrow", CONTEXT, loader=loader)


@pytest.fixture(scope="module")
def new_venues(all_labels, is_training_city):
    """The indices of the labelled venues that the model was not trained on, in a fixed random order."""
    return np.random.default_rng(0).permutation(np.flatnonzero(all_labels.known & ~is_training_city))


@pytest.fixture(scope="module")
def label_free(predict, all_labels):
    return predict(keep_labels(all_labels, []))


def keep_labels(labels, venue_indices):
    is_kept = np.isin(np.arange(len(labels.keys)), venue_indices)
    return replace(labels, targets=np.where(is_kept, labels.targets, NO_LABEL), given=labels.given & is_kept)


def change_label(labels, venue_index):
    targets = labels.targets.copy()
    targets[venue_index] = (targets[venue_index] + 1) % len(labels.classes)
    return replace(labels, targets=targets)


def test_labels_outside_the_classes_give_the_label_free_result(predict, all_labels, label_free):
    unusable = replace(keep_labels(all_labels, []), given=all_labels.given)
    np.testing.assert_array_equal(predict(unusable), label_free)


def test_one_label_gives_nearly_the_label_free_result(predict, all_labels, new_venues, label_free):
    probabilities = predict(keep_labels(all_labels, new_venues[:1]))
    assert np.median(np.abs(probabilities - label_free).max(axis=1)) < 0.002
    assert (probabilities.argmax(axis=1) == label_free.argmax(axis=1)).mean() > 0.99


def test_more_labels_never_score_worse_than_none(predict, all_labels, new_venues, label_free):
    tested = new_venues[400:]

    def compute_log_loss(probabilities):  # accuracy on so few venues varies by 0.02 between seeds
        return -np.log(probabilities[tested, all_labels.targets[tested]]).mean()

    for label_count in (10, 100, 400):
        probabilities = predict(keep_labels(all_labels, new_venues[:label_count]))
        assert compute_log_loss(probabilities) < compute_log_loss(label_free)


def test_predictions_are_continuous_where_labels_become_sufficient(predict, views, all_labels, new_venues):
    label_count = int(np.ceil(SUFFICIENT_LABELLED_FRACTION * views.venue_count))
    scarce, sufficient = (predict(keep_labels(all_labels, new_venues[:n])) for n in (label_count - 1, label_count))
    assert 0 < np.median(np.abs(scarce - sufficient).max(axis=1)) < 0.002


def test_the_training_labels_are_sufficient_however_few(views, all_labels, new_venues, loader):
    labels = keep_labels(all_labels, new_venues[:30])
    model = train_model(views, labels, CONFIG.with_training({"max_steps": 1}), CONTEXT)
    assert model.create_predictor(views, labels, loader).label_scarcity == 0


def test_a_new_label_does_not_reach_its_own_prediction(predict, all_labels, new_venues):
    labels, venue = keep_labels(all_labels, new_venues[:50]), new_venues[0]
    before, after = predict(labels), predict(change_label(labels, venue))
    np.testing.assert_array_equal(before[venue], after[venue])
    assert not np.array_equal(before, after)


def test_a_training_label_does_not_reach_its_own_prediction(views, all_labels, is_training_city, loader):
    training_venues = np.flatnonzero(all_labels.known & is_training_city)
    config, venue = CONFIG.with_training({"balance": 0, "max_steps": 5}), training_venues[0]

    def train_and_predict(labels):
        model = train_model(views, keep_labels(labels, training_venues), config, CONTEXT)
        return model.predict(views, keep_labels(labels, [venue]), "pyarrow", CONTEXT, loader=loader)

    before, after = train_and_predict(all_labels), train_and_predict(change_label(all_labels, venue))
    np.testing.assert_array_equal(before[venue], after[venue])
    assert not np.array_equal(before, after)


def test_influences_add_up_to_the_prediction_under_scarce_labels(model, views, all_labels, new_venues, loader):
    member, labels = model.members[0], keep_labels(all_labels, new_venues[:100])
    unweighted_config, unit_weights = model.config.model_copy(update={"balance": 0}), [1] * len(model.classes)
    model = replace(model, members=[member], config=unweighted_config, class_weights=unit_weights)
    probabilities = model.predict(views, labels, "pyarrow", CONTEXT, loader=loader)
    table = build_prediction_table(read_venue_columns(views, model.labelling, None), probabilities, model.classes, None)

    influences = compute_influences(PredictionRun(views, labels, table, None, model.labelling, model, None), loader)
    log_ratios = np.log(probabilities / member.network.class_shares.numpy())
    of_predicted = log_ratios[np.arange(len(log_ratios)), probabilities.argmax(axis=1)]
    expected = of_predicted - (log_ratios.sum(axis=1) - of_predicted) / (len(model.classes) - 1)
    np.testing.assert_allclose(influences.sum(axis=1), expected, atol=1e-3)
