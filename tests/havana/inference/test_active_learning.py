import torch

from havana.inference.active_learning import _select_greedily


def test_greedy_selection_equals_refitting_the_gaussian_process():
    generator = torch.Generator().manual_seed(0)
    candidates, targets = torch.randn(2, 30, 12, generator=generator, dtype=torch.float64)
    noise = 1 + 5 * torch.rand(30, generator=generator, dtype=torch.float64)

    def compute_total_variance(indices):
        precision = torch.eye(12) + (candidates[indices].T / noise[indices]) @ candidates[indices]
        return (targets @ precision.inverse() @ targets.T).trace()

    expected = []
    for _ in range(15):
        expected.append(min(set(range(30)) - set(expected), key=lambda each: compute_total_variance([*expected, each])))
    assert _select_greedily(candidates @ candidates.T, targets @ candidates.T, noise, 15) == expected
