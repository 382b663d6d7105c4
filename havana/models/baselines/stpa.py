"""The spatial half of STPA (Zhang et al., IJCAI 2023): a GCN on the venues' Delaunay graph, with labels as features."""

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay
from torch import Tensor, nn

from havana.config.models import StpaConfig
from havana.config.settings import ViewsConfig
from havana.data.labels import NO_LABEL
from havana.data.matrices import build_neighbour_lists, read_unit_vectors
from havana.data.views import Views
from havana.models.base import Inputs, Statistics, VenueArrays, VenueNetwork
from havana.runtime.distributed import DistributedContext
from havana.runtime.random_state import Dropout
from havana.schema import NO_VENUE

MAX_NEIGHBOURS = 12  # the nearest are kept. The mean degree of a Delaunay graph is 6


class Stpa(VenueNetwork):
    """Two layers of D^-1/2 (A + I) D^-1/2 X W (Kipf and Welling 2017), on each venue's two-hop neighbourhood."""

    table = "venue_rows"
    columns = ("venues",)

    def __init__(self, config: StpaConfig, views: ViewsConfig, class_count: int) -> None:
        super().__init__(config, views, class_count)
        self.first = nn.Linear(class_count, config.channels)
        self.second = nn.Linear(config.channels, class_count)
        self.dropout = Dropout(config.dropout)

    @staticmethod
    def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
        """Return adjacency lists that start with the venue's own index."""
        neighbours, _ = build_neighbour_lists(build_delaunay_graph(read_unit_vectors(views)), MAX_NEIGHBOURS)
        return np.column_stack([np.append(np.arange(views.venue_count), NO_VENUE), neighbours])

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        adjacency_lists = arrays.features
        one_hop = adjacency_lists[rows["venues"][:, 0]]
        two_hop = adjacency_lists[one_hop]
        one_hop_scale, two_hop_scale = (
            _compute_inverse_sqrt_degrees(adjacency_lists, hop) for hop in (one_hop, two_hop)
        )
        is_own_label = two_hop == one_hop[:, :1, None]  # the second hop leads back to the venue
        return {
            "labels": arrays.labels[two_hop, 0].masked_fill(is_own_label, NO_LABEL).long(),
            "two_hop_weights": one_hop_scale[:, :, None] * two_hop_scale,
            "one_hop_weights": one_hop_scale[:, :1] * one_hop_scale,
        }

    def compute_logits(self, inputs: Inputs) -> Tensor:
        weights = inputs["two_hop_weights"]
        label_sums = weights.new_zeros(*weights.shape[:2], self.class_count + 1)  # index 0 collects NO_LABEL
        hidden = self.first(label_sums.scatter_add(2, inputs["labels"] - NO_LABEL, weights)[:, :, 1:]).relu()
        return self.second(inputs["one_hop_weights"][:, None] @ self.dropout(hidden))


def build_delaunay_graph(points: np.ndarray) -> sparse.sparray:
    """Return the symmetric adjacency matrix of unit vectors with shape (venues, 3). Weights are inverse distances."""
    unique_points, first_indices, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    centre = unique_points[np.square(unique_points - np.median(unique_points, axis=0)).sum(axis=1).argmin()]
    # A stereographic projection maps circles to circles, so it preserves the triangulation.
    projected = unique_points @ np.linalg.svd(centre[None])[2][1:].T / (1 + 1e-9 + unique_points @ centre)[:, None]
    if len(projected) > 3:
        triangles = first_indices[Delaunay(projected, qhull_options="QJ Qbb").simplices]
    else:
        triangles = np.resize(first_indices, (1, 3))
    # A venue with the same coordinates as an earlier one is connected to that one only.
    sources = np.concatenate([triangles.ravel(), np.arange(len(points))])
    targets = np.concatenate([np.roll(triangles, 1, axis=1).ravel(), first_indices[inverse]])
    edges = np.hstack([[sources, targets], [targets, sources]])
    sources, targets = np.unique(edges[:, edges[0] != edges[1]], axis=1)
    weights = 1 / (np.linalg.norm(points[sources] - points[targets], axis=1) + 1e-12)
    return sparse.coo_array((weights, (sources, targets)), shape=(len(points),) * 2)


def _compute_inverse_sqrt_degrees(adjacency_lists: Tensor, venues: Tensor) -> Tensor:
    degrees = (adjacency_lists[venues] != NO_VENUE).sum(dim=-1)
    return (degrees > 0) / degrees.clamp(min=1).sqrt()
