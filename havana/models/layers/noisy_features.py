import torch
from torch import Tensor, nn

from havana.models.layers.stacked_noise import StackedDropout, StackedNoise

MEAN_ABSOLUTE_VALUE = 0.8  # of a standard normal variable


class NoisyFeatures(nn.Module):
    """Scales standardised features by learned factors s of fixed root mean square, and adds noise in training.

        out = dropout([x || |x| - E|x|] * s / rms(s)) + noise

    A few thousand labels cannot determine a weight for each of hundreds of weak features. The network can scale the
    uninformative ones below the noise level, as in automatic relevance determination (MacKay 1994).

    Shapes:
        x: (venues, in_channels)
        output: (members, venues, 2 * in_channels)
    """

    def __init__(self, in_channels: int, dropout: float, noise_std: float) -> None:
        super().__init__()
        self.out_channels = 2 * in_channels
        self.importance = nn.Parameter(torch.zeros(self.out_channels))  # log(s) / 3
        self.dropout, self.noise = StackedDropout(dropout), StackedNoise(noise_std)

    def forward(self, x: Tensor) -> Tensor:
        scale = (3 * self.importance.view(-1, 1, self.out_channels)).exp()
        x = torch.cat([x, x.abs() - MEAN_ABSOLUTE_VALUE], dim=1).expand(len(scale), -1, -1)
        return self.noise(self.dropout(x) * (scale * scale.square().mean(dim=2, keepdim=True).rsqrt()))
