import torch
from torch import Tensor, nn

RIDGE_PSEUDO_COUNT = 1500  # with fewer venues than this, the covariance is close to diagonal
MEAN_PSEUDO_COUNT = 5  # shrinks the mean of a rare class toward the global mean, 0
TEMPERATURE = 1.3


class LinearDiscriminant(nn.Module):
    """Linear discriminant analysis (Fisher 1936) on standardised features.

        p = softmax((x - m_c / 2) . S^-1 m_c + log prior_c)

    The class means m and the shared covariance S are both shrunk. The fit has a closed form and does not change during
    training, so each venue's probabilities are computed once and then looked up by its neighbours.

    Shapes:
        x: (venues, in_channels)
        targets: (venues,)
        output: (venues, members, class_count)
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, in_channels: int, class_count: int) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(in_channels, class_count))
        self.register_buffer("bias", torch.zeros(class_count))

    def fit(self, x: Tensor, targets: Tensor) -> None:
        counts = targets.bincount(minlength=len(self.bias))
        means = x.new_zeros(len(counts), x.shape[1]).index_add(0, targets, x) / (counts[:, None] + MEAN_PSEUDO_COUNT)
        residuals = x - means[targets]
        covariance = (residuals.T @ residuals + RIDGE_PSEUDO_COUNT * torch.eye(x.shape[1])) / len(x)
        weight = torch.linalg.solve(covariance, means.T) / TEMPERATURE
        self.weight.copy_(weight)
        self.bias.copy_((counts + 1).log() - (means.T * weight).sum(dim=0) / 2)

    def forward(self, x: Tensor) -> Tensor:
        # With the venues last, the softmax is vectorised.
        logits = (self.weight.mT.flatten(0, -2) @ x.T).view(-1, self.bias.shape[-1], len(x)) + self.bias[..., None]
        return logits.softmax(dim=1).permute(2, 0, 1)
