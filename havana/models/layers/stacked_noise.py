"""Gaussian noise and dropout for tensors with shape (members, rows, channels).

torch draws random numbers serially on a CPU. So the members share one sample, each with an offset of its own: a row
gets independent values in different members, and so do the rows of one member.
"""

from torch import Tensor, nn

from havana.runtime.random_state import Dropout, sample_normal_like


class StackedNoise(nn.Module):
    def __init__(self, std: float) -> None:
        super().__init__()
        self.std = std

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        return x.add(_split_by_member(sample_normal_like(_create_shared_ones(x)), x), alpha=self.std)


class StackedDropout(Dropout):
    def forward(self, x: Tensor) -> Tensor:
        return x * _split_by_member(super().forward(_create_shared_ones(x)), x) if self.training else x


def _create_shared_ones(x: Tensor) -> Tensor:
    member_count, row_count, channels = x.shape
    return x.new_ones(row_count + member_count - 1, channels)


def _split_by_member(sample: Tensor, x: Tensor) -> Tensor:
    """Return overlapping windows of `sample` with the shape of `x`, without a copy."""
    return sample.unfold(0, x.shape[1], 1).mT
