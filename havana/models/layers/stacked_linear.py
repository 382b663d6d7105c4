import torch
from torch import Tensor, nn


class StackedLinear(nn.Linear):
    """A linear layer with one weight matrix and one bias per member.

    Shapes:
        x: (members, rows, in_features)
        output: (members, rows, out_features)
    """

    def get_weights(self) -> Tensor:
        """Return shape (members, out_features, in_features)."""
        return self.weight.view(-1, self.out_features, self.in_features)

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias.view(-1, 1, self.out_features), x, self.get_weights().mT)
