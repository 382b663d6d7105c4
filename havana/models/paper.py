"""HAVANA as published (dos Santos, Silva, Silva, Braga Silva and Aylon, BRACIS 2024). See docs/model.md."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from havana.config.models import HavanaConfig
from havana.config.settings import ViewsConfig
from havana.models.base import Inputs
from havana.models.layers.arma_conv import ArmaConv
from havana.models.layers.attention_aggregation import AttentionAggregation
from havana.models.layers.conv_block import ConvBlock
from havana.models.layers.gat_conv import GatConv
from havana.models.layers.sum_aggregation import SumAggregation
from havana.models.user_graphs import GRAPH_VIEWS, UserGraphNetwork, stack_graph_views

EMBEDDINGS_PER_SET = len(GRAPH_VIEWS) + 1  # one per view, and the MLP's
# The logits pass through a ReLU, so a class with a negative logit gets no gradient. The softmax is shift-invariant.
INITIAL_OUTPUT_BIAS = 5.0


class Havana(UserGraphNetwork):
    # The ablations of section 5.3 override these.
    conv_types: ClassVar[tuple[type[ArmaConv | GatConv], ...]] = (ArmaConv, GatConv)
    uses_aggregation: ClassVar[bool] = True

    def __init__(self, config: HavanaConfig, views: ViewsConfig, class_count: int) -> None:
        super().__init__(config, views, class_count)
        channels, set_count = config.channels, len(self.conv_types)
        self.blocks = nn.ModuleList(
            ConvBlock(conv_type, self.feature_widths, channels, channels, config.dropout)
            for conv_type in self.conv_types
        )
        self.mlps = nn.ModuleList(self.create_mlp(channels) for _ in range(set_count))
        hidden_channels = set_count * EMBEDDINGS_PER_SET * channels
        if self.uses_aggregation:
            self.sums = nn.ModuleList(SumAggregation(EMBEDDINGS_PER_SET, channels) for _ in range(set_count))
            set_channels = (EMBEDDINGS_PER_SET + 1) * channels
            self.attention = AttentionAggregation(set_count, set_channels, config.attention_channels)
            hidden_channels = self.attention.out_channels
        self.output = nn.Linear(hidden_channels, class_count)
        nn.init.constant_(self.output.bias, INITIAL_OUTPUT_BIAS)

    def classify_nodes(self, matrices: Inputs) -> Tensor:
        features, adjacency = stack_graph_views(matrices)
        sets = [  # eq. 1 to 4, each with shape (graphs, nodes, EMBEDDINGS_PER_SET, channels)
            torch.cat([block(features, adjacency), mlp(matrices["T_f"])[None]]).relu().movedim(0, 2)
            for block, mlp in zip(self.blocks, self.mlps, strict=True)
        ]
        if self.uses_aggregation:
            sums = [aggregation(embeddings) for aggregation, embeddings in zip(self.sums, sets, strict=True)]  # eq. 5
            return self.output(self.attention(sums, matrices["node_mask"])).relu()  # eq. 6
        return self.output(torch.cat(sets, dim=2).flatten(2)).relu()


class ArmaOnly(Havana):
    conv_types = (ArmaConv,)


class GatOnly(Havana):
    conv_types = (GatConv,)


class NoAggregation(Havana):
    uses_aggregation = False
