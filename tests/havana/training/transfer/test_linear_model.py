import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from havana.text.features import FeatureMatrix
from havana.training.transfer.linear_model import WEIGHT_DEVIATION, LinearModel


def test_fine_tuning_zero_weights_equals_scikit_learn():
    generator = np.random.default_rng(0)
    words, dense = (generator.random((80, 6)) < 0.2).astype(np.float32), generator.normal(0, 0.3, (80, 3))
    words[:, 2], targets = 0, generator.integers(3, size=80)
    features = FeatureMatrix(sparse.csr_array(words), dense.astype(np.float32))
    model = LinearModel(np.arange(6), np.zeros((9, 3), np.float32)).fine_tune(features, targets)
    oracle = LogisticRegression(C=WEIGHT_DEVIATION**2, fit_intercept=False, tol=1e-8)
    np.testing.assert_allclose(model.weights, oracle.fit(np.hstack([words, dense]), targets).coef_.T, atol=5e-3)
