import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from havana.data.labels import NO_LABEL
from havana.models.layers.label_evidence import LabelEvidence, NeighbourLabels, compute_label_residuals
from havana.models.layers.linear_discriminant import LinearDiscriminant

UNIFORM = [0.5, 0.5]


def compute_log_odds(label, prior, edge_weight=1.0, class_frequencies=UNIFORM):
    """Return the log-odds of class 0 that one neighbour adds to a venue."""
    priors = torch.tensor([[prior]])
    residuals = compute_label_residuals(torch.tensor([[label]]), priors)
    neighbour = NeighbourLabels(torch.tensor([[[edge_weight]]]), torch.empty(1, 1, 0, 1), residuals[None], priors[None])
    arguments = torch.zeros(1, 2, 1), [neighbour], torch.ones(1, 1, 1), torch.tensor([class_frequencies])
    first, second = LabelEvidence(1, 2)(*arguments).flatten().tolist()
    return first - second


def test_unexpected_label_outweighs_expected_label_which_outweighs_prior():
    unexpected, expected = compute_log_odds(0, [0.1, 0.9]), compute_log_odds(0, [0.9, 0.1])
    assert unexpected > expected > compute_log_odds(NO_LABEL, [0.9, 0.1]) > 0


def test_padding_and_uninformative_neighbour_add_nothing():
    assert compute_log_odds(0, [0.1, 0.9], edge_weight=0.0) == compute_log_odds(NO_LABEL, UNIFORM) == 0


def test_evidence_for_rare_class_saturates():
    rare, rarer = (compute_log_odds(0, [p, 1 - p], class_frequencies=[p, 1 - p]) for p in (1e-4, 1e-6))
    assert rarer == pytest.approx(rare, rel=0.05)


def test_linear_discriminant_matches_scikit_learn_on_many_labels():
    rng = np.random.default_rng(0)
    targets = rng.integers(3, size=60_000)
    x = ((rng.normal(size=(len(targets), 3)) + np.eye(3)[targets]) @ (np.eye(3) + 0.3)).astype(np.float32)
    discriminant = LinearDiscriminant(3, 4)  # the last class has no venue
    discriminant.fit(torch.from_numpy(x), torch.from_numpy(targets))
    predictions = discriminant(torch.from_numpy(x))[:, 0].argmax(dim=1).numpy()
    assert (predictions == LinearDiscriminantAnalysis().fit(x, targets).predict(x)).mean() > 0.99
