"""STPA (Zhang et al., IJCAI 2023) with both components: the GCN of stpa.py, and a Transformer on the venue's name."""

import numpy as np
import torch
from torch import Tensor, nn

from havana.config.models import StpaConfig
from havana.config.settings import ViewsConfig
from havana.data.views import Views
from havana.models.base import Inputs, Statistics, VenueArrays
from havana.models.baselines.stpa import Stpa
from havana.runtime.distributed import DistributedContext
from havana.text.features import VenueNames

TEXT_CHANNELS = 384
TEXT_GAIN = 8  # of the features, whose rows have a norm of about 1


class StpaText(Stpa):
    """Attention weights combine a spatial and a textual embedding. The Transformer is the frozen text encoder."""

    requires_names = True

    def __init__(self, config: StpaConfig, views: ViewsConfig, class_count: int) -> None:
        super().__init__(config, views, class_count)
        self.second = nn.Linear(config.channels, config.channels)
        self.text = nn.Sequential(self.dropout, nn.Linear(TEXT_CHANNELS, config.channels), nn.ReLU())
        self.attention = nn.Sequential(nn.Linear(config.channels, 16), nn.Tanh(), nn.Linear(16, 1, bias=False))
        self.head = nn.Linear(config.channels, class_count)

    @staticmethod
    def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
        """Return the text features, followed by the int32 adjacency lists viewed as float32."""
        features = VenueNames(views, statistics, context).compute_features(np.arange(views.venue_count))
        source = features.dense.astype(np.float32) if features.dense.shape[1] else features.sparse
        text = source if source.shape[1] == TEXT_CHANNELS else source @ _create_projection(source.shape[1])
        adjacency_lists = Stpa.build_venue_features(views, statistics, context).astype(np.int32)
        return np.column_stack([np.pad(TEXT_GAIN * text, ((0, 1), (0, 0))), adjacency_lists.view(np.float32)])

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        adjacency_lists = arrays.features[:, TEXT_CHANNELS:].view(torch.int32)
        inputs = super().gather_inputs(rows, arrays._replace(features=adjacency_lists))
        return inputs | {"text": arrays.features[rows["venues"], :TEXT_CHANNELS]}

    def compute_logits(self, inputs: Inputs) -> Tensor:
        embeddings = torch.stack([super().compute_logits(inputs).relu(), self.text(inputs["text"])])
        return self.head(self.dropout((self.attention(embeddings).softmax(dim=0) * embeddings).sum(dim=0)))


def _create_projection(width: int) -> np.ndarray:
    """Return a fixed random projection, for an encoder of another width or for the hashed features without one."""
    # The streams of RandomState, unlike those of Generator, are guaranteed to be equal in every NumPy version.
    return (np.random.RandomState(0).standard_normal((width, TEXT_CHANNELS)) / TEXT_CHANNELS**0.5).astype(np.float32)
