"""PGC-NN (Capanema et al.), HAVANA's predecessor: ARMA filters only, and a weighted sum of their logits."""

import torch
from torch import Tensor, nn

from havana.config.models import UserGraphConfig
from havana.config.settings import ViewsConfig
from havana.models.base import Inputs
from havana.models.layers.arma_conv import ArmaConv
from havana.models.layers.conv_block import ConvBlock
from havana.models.user_graphs import GRAPH_VIEWS, UserGraphNetwork, stack_graph_views

BRANCH_COUNT = len(GRAPH_VIEWS) + 1  # one per view, and the MLP


class PgcNn(UserGraphNetwork):
    def __init__(self, config: UserGraphConfig, views: ViewsConfig, class_count: int) -> None:
        super().__init__(config, views, class_count)
        self.filters = ConvBlock(ArmaConv, self.feature_widths, config.channels, class_count, config.dropout)
        self.collective = self.create_mlp(class_count)
        self.shares = nn.Parameter(torch.full((BRANCH_COUNT, 1, 1, 1), 1 / BRANCH_COUNT))  # the branch weights

    def classify_nodes(self, matrices: Inputs) -> Tensor:
        branch_logits = torch.cat([self.filters(*stack_graph_views(matrices)), self.collective(matrices["T_f"])[None]])
        return (self.shares * branch_logits).sum(dim=0)
