"""The estimate on simulated venues, whose true accuracy is known."""

import numpy as np
import pytest
from scipy.special import expit

from havana.metrics.calibration import COVERAGE, Calibration
from havana.metrics.expected_accuracy import AccuracyEstimate, PredictedVenues

VENUE_COUNT, LABEL_COUNT = 4000, 500


def simulate_estimate(seed, scheme, audit_count=0, hidden_shift=0.0, label_count=LABEL_COUNT):
    """Return the estimate, the true accuracy of the unlabelled venues, and the accuracy of the labelled ones.

    Popular venues are easier than their confidence says. `hidden_shift` makes the unlabelled venues harder.
    """
    generator = np.random.default_rng(seed)
    popularity, margins = generator.normal(size=VENUE_COUNT), generator.uniform(0, 2, VENUE_COUNT)
    noise = {"random": 1000, "popular": 1.5, "most_popular": 0}[scheme] * generator.gumbel(size=VENUE_COUNT)
    rank = (-popularity - noise).argsort().argsort()
    is_audit = np.isin(np.arange(VENUE_COUNT), np.flatnonzero(rank >= label_count)[:audit_count])
    is_labelled = (rank < label_count) | is_audit
    is_correct = generator.random(VENUE_COUNT) < expit(
        margins - 0.5 + 0.6 * popularity - hidden_shift * (rank >= label_count)
    )
    probabilities = np.column_stack([expit(margins), expit(-margins)])
    held_out, unlabelled = (
        PredictedVenues(probabilities[mask], popularity[mask, None]) for mask in (is_labelled, ~is_labelled)
    )
    estimate = AccuracyEstimate.fit(
        held_out, is_correct[is_labelled], is_audit[is_labelled], unlabelled, (~is_labelled).sum()
    )
    return estimate, is_correct[~is_labelled].mean(), is_correct[is_labelled].mean()


@pytest.mark.parametrize("scheme", ["random", "popular"])
def test_estimate_is_unbiased_and_its_interval_covers(scheme):
    estimates, truths, held_out = zip(*(simulate_estimate(seed, scheme) for seed in range(30)), strict=True)
    assert abs(np.mean([each.accuracy for each in estimates]) - np.mean(truths)) < 0.015
    lows, highs = np.transpose([each.interval for each in estimates])
    assert ((lows <= truths) & (truths <= highs)).mean() >= 0.85
    assert (highs - lows).max() < 0.15
    assert (np.mean(held_out) - np.mean(truths) > 0.05) == (scheme == "popular")


def test_no_estimate_from_too_few_or_too_different_labels():
    assert simulate_estimate(0, "random", label_count=99)[0] is None
    assert simulate_estimate(0, "most_popular")[0] is None


@pytest.mark.parametrize(("scheme", "hidden_shift"), [("most_popular", 0), ("random", 1)])
def test_audit_sample_settles_the_estimate(scheme, hidden_shift):
    results = [simulate_estimate(seed, scheme, 100, hidden_shift) for seed in range(20)]
    assert abs(np.mean([estimate.accuracy - truth for estimate, truth, _ in results])) < 0.04
    assert np.mean([held_out - truth for _, truth, held_out in results]) > 0.12


def test_weighted_prediction_sets_cover_the_weighted_venues():
    generator = np.random.default_rng(0)
    probabilities, is_hard = generator.dirichlet(np.full(5, 0.5), 4000), np.arange(4000) < 800
    targets = np.where(is_hard, generator.integers(5, size=4000), probabilities.argmax(axis=1))
    calibration = Calibration.fit(probabilities, targets)

    def compute_coverage(calibration):
        return calibration.apply(probabilities)[1][np.arange(4000), targets][is_hard].mean()

    assert compute_coverage(calibration) < 0.6
    weighted = calibration.refit_prediction_sets(probabilities, targets, None, is_hard * 1.0)
    assert compute_coverage(weighted) == pytest.approx(COVERAGE, abs=0.01)
