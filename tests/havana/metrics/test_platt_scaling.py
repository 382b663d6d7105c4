import numpy as np
import pytest
from scipy.special import expit, logit

from havana.metrics.platt_scaling import PlattScaling


def test_fit_recovers_generating_parameters_and_is_identity_without_venues():
    generator = np.random.default_rng(0)
    confidence = generator.uniform(0.01, 0.99, 20_000)
    is_correct = generator.random(20_000) < expit(0.6 * logit(confidence) - 0.4)
    assert PlattScaling.fit(confidence, is_correct) == pytest.approx((0.6, -0.4), abs=0.04)
    assert PlattScaling.fit(confidence[:0], is_correct[:0]).apply(confidence) == pytest.approx(confidence, abs=1e-4)
