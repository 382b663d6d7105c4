import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import Ridge

from havana.models.names import ridge
from havana.models.names.fusion import FusionInputs, GatedFusion
from havana.text.features import FeatureMatrix


def create_features(row_count, generator):
    matrix = sparse.csr_array(sparse.random(row_count, 60, density=0.05, dtype=np.float32, random_state=0))
    return FeatureMatrix(matrix, generator.normal(0, 0.2, (row_count, 5)).astype(np.float16))


def test_ridge_scores_equal_those_of_scikit_learn():
    generator = np.random.default_rng(0)
    features, targets = create_features(200, generator), generator.integers(3, size=200)
    x, y = np.hstack([features.sparse.toarray(), features.dense]), np.eye(4)[targets]
    expected = Ridge(ridge.PENALTY, fit_intercept=False).fit(x, y - y.mean(axis=0)).predict(x)
    np.testing.assert_allclose(
        ridge.RidgeClassifier.fit(features, targets, 4).predict_scores(features), expected, atol=2e-3
    )


def test_ridge_without_training_venues_scores_zero():
    features = create_features(20, np.random.default_rng(0))
    classifier = ridge.RidgeClassifier.fit(features.take(np.zeros(20, bool)), np.empty(0, int), 3)
    assert np.array_equal(classifier.predict_scores(features), np.zeros((20, 3)))


@pytest.mark.parametrize("informative_count", [1, 50])
def test_fusion_learns_at_which_checkin_count_behaviour_is_informative(informative_count):
    torch.manual_seed(0)
    targets, counts = torch.randint(3, (4000,)), torch.tensor([1.0, 50]).repeat(2000)
    signal = torch.eye(3)[targets]
    behaviour = 2 * signal * (counts == informative_count)[:, None] + torch.randn(4000, 3)
    inputs = FusionInputs((signal + torch.randn(4000, 3)) / 8, behaviour.log_softmax(dim=1), counts)
    fusion = GatedFusion(3)
    fusion.fit(inputs, targets)
    network_weights = fusion.decompose_logits(inputs.name_scores, counts)[1].detach()
    assert network_weights[counts == informative_count].mean() == pytest.approx(2, abs=0.4)  # the Bayes weight
    assert network_weights[counts != informative_count].mean() == pytest.approx(0, abs=0.15)
