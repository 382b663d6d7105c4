import json
from collections import Counter
from itertools import combinations
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.spatial import Delaunay
from sklearn.metrics import f1_score
from sklearn.metrics.pairwise import haversine_distances
from torch_geometric.nn import GCNConv

from havana.commands.predict import predict
from havana.commands.train import train
from havana.common.array_ops import compute_unit_vectors
from havana.config.models import MODEL_CONFIGS, HmrmConfig, StpaConfig
from havana.config.settings import Config, load_config
from havana.data.labels import compute_venue_folds, read_labels
from havana.data.views import Views
from havana.errors import UserError
from havana.models import MODELS, find_model
from havana.models.base import VenueArrays
from havana.models.baselines.hmrm import Hmrm, factorise_matrices
from havana.models.baselines.stpa import Stpa, build_delaunay_graph
from havana.runtime.distributed import DistributedContext
from tests.commands import ROOT
from tests.havana.training.helpers import train_and_predict
from tests.havana.view_copies import copy_views

BASELINES = [name for name in MODELS if not name.startswith("havana") and not find_model(name).requires_names]
MIN_MACRO_F1 = 0.22  # chance is 1/7


def create_config(model_name, step_count):
    steps = {"min_steps": step_count, "max_steps": step_count}
    return Config(
        model=model_name, havana=steps, pgc_nn=steps | {"learning_rate": 0.02}, stpa=steps, trees={"rounds": 15}
    )


@pytest.fixture(scope="module")
def opened_views(sample_views):
    return Views.open(sample_views)


@pytest.mark.parametrize("model_name", BASELINES)
def test_stored_model_is_complete_and_ignores_own_label(opened_views, relabel, tmp_path, model_name):
    config = create_config(model_name, step_count=10).with_training({"balance": 0})
    train(opened_views.directory, tmp_path / "model", config)
    predict(opened_views.directory, tmp_path / "model", tmp_path, Config())
    predictions = pd.read_parquet(tmp_path / "predictions.parquet")
    assert predictions.predicted_category[predictions.category.isna()].notna().all()

    held_out = predictions[predictions.category.notna() & predictions.predicted_category.notna()]
    index = held_out.checkins.idxmax()
    other_label = "Food" if held_out.category[index] != "Food" else "Travel"
    relabelled = relabel(lambda rows: rows.category.mask(rows.venue_id == predictions.venue_id[index], other_label))
    before, model, _ = train_and_predict(opened_views.directory, config)
    after, _, _ = train_and_predict(relabelled, config)
    np.testing.assert_array_equal(before[index], after[index])
    assert np.take(model.classes, before[held_out.index].argmax(axis=1)).tolist() == list(held_out.predicted_category)


@pytest.mark.parametrize("model_name", ["pgc-nn", "hmrm", "trees"])
def test_baseline_beats_chance(opened_views, model_name):
    truth = read_labels(opened_views)
    test_mask = truth.known & (compute_venue_folds(opened_views) == 0)
    probabilities, _, _ = train_and_predict(
        opened_views.directory, create_config(model_name, step_count=60), hidden_fold=0
    )
    assert f1_score(truth.targets[test_mask], probabilities[test_mask].argmax(axis=1), average="macro") > MIN_MACRO_F1


def test_k_fn_matches_reference_implementation(opened_views):
    actual, _, labels = train_and_predict(
        opened_views.directory, Config(model="k-fn", k_fn={"folds": 0}), hidden_fold=0
    )
    venues = opened_views.read_venues("venue_id", "latitude", "longitude").to_pandas()
    label_by_id = dict(zip(venues.venue_id[labels.known], labels.targets[labels.known], strict=True))
    transitions = pd.read_parquet(opened_views.directory / "transitions").eval("total = weekday_count + weekend_count")
    transitions = transitions.groupby(["target", "source"], as_index=False).total.sum()
    transitions = transitions.sort_values(["total", "source"], ascending=[False, True]).groupby("target").head(32)
    class_transitions = Counter()
    for row in transitions[transitions.target.isin(label_by_id)].itertuples():
        for previous_class in {label_by_id.get(row.source), None}:
            class_transitions[previous_class, label_by_id[row.target]] += row.total

    points = np.radians(venues[["latitude", "longitude"]].to_numpy())
    test_indices = np.flatnonzero((compute_venue_folds(opened_views) == 0) & venues.venue_id.isin(transitions.target))
    assert len(test_indices) > 100
    for index in test_indices:
        distances = haversine_distances(points[[index]], points[labels.known])[0]
        candidates = labels.targets[labels.known][distances.argsort()[:3]]
        votes = np.zeros(len(labels.classes))
        for row in transitions[transitions.target == venues.venue_id[index]].itertuples():
            votes[max(candidates, key=lambda label: class_transitions[label_by_id.get(row.source), label])] += row.total
        np.testing.assert_allclose(actual[index], votes / votes.sum(), atol=1e-3)


def test_delaunay_graph_spans_antimeridian():
    offsets = np.random.default_rng(0).uniform(-0.01, 0.01, (200, 2))
    coordinates = np.vstack([offsets, offsets[:1]]) + np.array([0, 180])
    graph = build_delaunay_graph(compute_unit_vectors(*coordinates.T))
    expected = {frozenset(pair) for triangle in Delaunay(offsets).simplices for pair in combinations(triangle, 2)}
    assert set(map(frozenset, zip(graph.row, graph.col, strict=True))) == expected | {frozenset([0, 200])}


@pytest.mark.parametrize("coordinates", [[(1, 1)] * 5, [(1, 1), (2, 2)], [(0, x) for x in range(6)]])
def test_delaunay_graph_connects_degenerate_points(coordinates):
    graph = build_delaunay_graph(compute_unit_vectors(*np.transpose(coordinates)))
    assert set(graph.row) == set(range(len(coordinates)))


def test_stpa_equals_gcn_with_own_label_masked():
    torch.manual_seed(0)
    adjacency_lists = np.array([[0, 1, 2, -1], [1, 0, 2, -1], [2, 0, 1, 3], [3, 2, -1, -1], [-1] * 4])
    edge_index = torch.tensor([(row[0], other) for row in adjacency_lists for other in row[1:] if other >= 0]).T
    labels, network = np.array([0, 1, 2, -1, -1]), Stpa(StpaConfig(), Config().views, 3).eval()
    first, second = GCNConv(3, 64), GCNConv(64, 3)
    for reference, layer in ((first, network.first), (second, network.second)):
        reference.lin.weight, reference.bias = layer.weight, layer.bias
    arrays = VenueArrays(torch.tensor(adjacency_lists), torch.tensor(labels)[:, None], None)
    inputs = network.gather_inputs({"venues": torch.arange(4)[:, None]}, arrays)
    logits = network.compute_logits(inputs)
    for venue in range(4):
        x = torch.eye(4)[:, :3] * (torch.arange(4) != venue)[:, None]
        torch.testing.assert_close(logits[venue, 0], second(first(x, edge_index).relu(), edge_index)[venue])


def test_hmrm_minimises_its_objective():
    rng = np.random.default_rng(0)
    matrices = [rng.poisson(0.3, shape).astype(float) for shape in [(30, 40), (30, 48), (40, 40), (40, 48)]]

    def compute_objective(sweeps):
        config = HmrmConfig(factors=4, dimensions=6, sweeps=sweeps, weight=0.3, l2=0.1)
        arrays = factorise_matrices(
            sparse.csr_array(matrices[0]), matrices[1], sparse.csr_array(matrices[2]), matrices[3], config
        )
        factors = {name: torch.tensor(values, requires_grad=True) for name, values in arrays.items()}
        expected_products = [*map(torch.tensor, matrices), factors["venue"], factors["hour"]]
        pairs = ["user venue", "user hour", "target context", "target slot", "context factor", "slot factor"]
        errors = [
            (expected - factors[left] @ factors[right].T).square().sum()
            for expected, (left, right) in zip(expected_products, map(str.split, pairs), strict=True)
        ]
        penalty = sum(factor.square().sum() for factor in factors.values())
        objective = 0.3 * sum(errors[::2]) + 0.7 * sum(errors[1::2]) + 0.1 * penalty
        objective.backward()
        return objective.item(), factors

    (initial, _), (final, factors) = compute_objective(1), compute_objective(10)
    assert final < 0.9 * initial
    assert factors["slot"].grad.abs().max() < 1e-8  # the last update of a sweep is an exact minimum
    assert min(factors[name].min() for name in ("user", "venue", "hour")) == 0


def test_hmrm_rejects_new_venues(opened_views, tmp_path):
    statistics = Hmrm.compute_statistics(opened_views, HmrmConfig(sweeps=1))
    other_views = copy_views(
        opened_views.directory, tmp_path / "views", venue_id=lambda venues: "new-" + venues.venue_id
    )
    with pytest.raises(UserError, match="only for the venues of its training views"):
        Hmrm.build_venue_features(Views.open(other_views), statistics, DistributedContext())


def test_documented_example_model_trains(opened_views, tmp_path, monkeypatch):
    manual = (ROOT / "docs" / "baselines.md").read_text()
    (tmp_path / "rhythm.py").write_text(manual.split("```python")[1].split("```")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(MODELS, "rhythm", "rhythm:Rhythm")
    monkeypatch.setitem(MODEL_CONFIGS, "rhythm", resolve_name("rhythm:RhythmConfig"))
    (tmp_path / "config.yaml").write_text("model: rhythm\nrhythm: {inverse_temperature: 50}")
    train(opened_views.directory, tmp_path / "model", load_config(tmp_path / "config.yaml"))
    assert json.loads((tmp_path / "model" / "metrics.json").read_text())["macro_f1"] > MIN_MACRO_F1
