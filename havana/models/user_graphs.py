"""The base of the models on the `user_graphs` table: the paper's ten matrices, and its six views of them."""

from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from havana.config.models import UserGraphConfig
from havana.config.settings import ViewsConfig
from havana.data.memory_map import create_mapped_array
from havana.data.rows import to_matrix
from havana.data.views import Views
from havana.models.base import Inputs, Statistics, VenueArrays, VenueNetwork, look_up_venues
from havana.runtime.distributed import DistributedContext
from havana.runtime.random_state import Dropout
from havana.schema import HOUR_SLOTS, NO_VENUE

# The (adjacency, features) pairs of eq. 3 and 4, in the paper's notation.
GRAPH_VIEWS = [("A_u", "T_u"), ("A_u", "Dur"), ("A_u", "Dis"), ("A_wd", "T_wd"), ("A_we", "T_we"), ("A_f", "T_f")]


class UserGraphNetwork(VenueNetwork):
    table = "user_graphs"
    columns = ("venues", "hours", "weekday_count", "weekend_count", "median_gap_s", "distance_m", "pmi")

    def __init__(self, config: UserGraphConfig, views: ViewsConfig, class_count: int) -> None:
        super().__init__(config, views, class_count)
        node_count = views.graph_size
        widths = {"T_u": HOUR_SLOTS, "Dur": node_count, "Dis": node_count, "T_wd": 24, "T_we": 24, "T_f": HOUR_SLOTS}
        self.feature_widths = [widths[features] for _, features in GRAPH_VIEWS]

    @staticmethod
    def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
        """Return each venue's hourly histogram over all users."""
        batches = views.scan_table(
            "venues", ["venue_index", "hours"], context.take_local_shard(views.list_files("venues"))
        )
        chunks = ((batch["venue_index"].to_numpy(), to_matrix(batch["hours"])) for batch in batches)
        return create_mapped_array((views.venue_count, HOUR_SLOTS), chunks, context)

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        return rows | {"venue_hours": look_up_venues(arrays.features, rows["venues"])}

    def compute_logits(self, inputs: Inputs) -> Tensor:
        return self.classify_nodes(self.build_matrices(inputs))

    @abstractmethod
    def classify_nodes(self, matrices: Inputs) -> Tensor:
        """Return logits with shape (graphs, nodes, classes), from the result of `build_matrices`."""

    def build_matrices(self, inputs: Inputs) -> Inputs:
        """Return the ten matrices of section 3.3, each with shape (graphs, nodes, width), and the node mask."""
        venues = inputs["venues"]
        matrices = {name: inputs[name].float().view(*venues.shape, -1) for name in self.columns[1:]}
        transition_counts = matrices["weekday_count"] + matrices["weekend_count"]
        log_hours = matrices["hours"].log1p()

        def apply_gaussian_kernel(name: str, scale: float) -> Tensor:
            return torch.exp(-((matrices[name] / scale) ** 2)) * (transition_counts > 0)

        return {
            "node_mask": venues != NO_VENUE,
            "A_u": transition_counts,
            "A_wd": matrices["weekday_count"],
            "A_we": matrices["weekend_count"],
            "A_f": matrices["pmi"],
            "T_u": log_hours,
            "T_wd": log_hours[..., :24],
            "T_we": log_hours[..., 24:],
            "T_f": inputs["venue_hours"].log1p(),
            "Dur": apply_gaussian_kernel("median_gap_s", self.config.duration_scale_hours * 3600),
            "Dis": apply_gaussian_kernel("distance_m", self.config.distance_scale_km * 1000),
        }

    def create_mlp(self, out_channels: int) -> nn.Module:
        """Return the MLP on T_f (eq. 2)."""
        hidden_channels = self.config.mlp_channels
        return nn.Sequential(
            nn.Linear(HOUR_SLOTS, hidden_channels),
            nn.ReLU(),
            Dropout(self.config.dropout),
            nn.Linear(hidden_channels, out_channels),
        )


def stack_graph_views(inputs: Inputs) -> tuple[list[Tensor], Tensor]:
    """Return the features of each view, and the symmetrised adjacencies with shape (views, graphs, nodes, nodes)."""
    directed = torch.stack([inputs[adjacency] for adjacency, _ in GRAPH_VIEWS])
    return [inputs[features] for _, features in GRAPH_VIEWS], directed + directed.mT
