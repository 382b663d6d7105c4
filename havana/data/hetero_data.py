"""Converts the views to a PyTorch Geometric graph, for users' own models."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from havana.config.settings import load_config
from havana.data.labels import compute_venue_folds, read_labels, resolve_labelling
from havana.data.rows import to_matrix
from havana.data.views import Views
from havana.errors import UserError, translate_os_errors
from havana.storage.paths import parse_path

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

TRANSITION_COUNT_COLUMNS = ["weekday_count", "weekend_count"]
ENDPOINT_COLUMNS = ["source", "target"]


@translate_os_errors()
def to_hetero_data(views: str | os.PathLike[str], **settings: Any) -> "HeteroData":
    """Return the public tables as one in-memory graph of venues and users. See docs/python.md.

    Args:
        views: The directory of the views.
        settings: `taxonomy` and `labels`, as the flags of the same names.
    """
    try:
        from torch_geometric.data import HeteroData
    except ModuleNotFoundError:
        raise UserError("to_hetero_data requires PyTorch Geometric: pip install torch-geometric") from None
    source, graph = Views.open(parse_path(views)), HeteroData()
    labels = read_labels(source, labelling=resolve_labelling(source, load_config(**settings)))
    graph.classes = labels.classes

    venues = source.read_venues("venue_id", "hours", "longitude", "latitude")
    venue_ids = venues["venue_id"].combine_chunks()
    graph["venue"].venue_id = venue_ids.to_pylist()
    if source.has_names:
        graph["venue"].name = source.read_venues("name")["name"].fill_null("").to_pylist()
    graph["venue"].x = _stack_columns(venues, "hours")
    graph["venue"].pos = _stack_columns(venues, "longitude", "latitude")
    graph["venue"].y = torch.tensor(labels.targets).long()
    graph["venue"].fold = torch.tensor(compute_venue_folds(source))

    visits = source.read_table("user_venues", "user", "venue_id", "checkins", "hours")
    users = visits["user"].unique()  # in row order, which does not depend on the pseudonym key
    user_indices, hours = _look_up_indices(visits["user"], users), _stack_columns(visits, "hours")
    edges = graph["user", "visits", "venue"]
    edges.edge_index = torch.stack([user_indices, _look_up_indices(visits["venue_id"], venue_ids)])
    edges.edge_attr = _stack_columns(visits, "checkins")
    graph["user"].x = hours.new_zeros(len(users), hours.shape[1]).index_add_(0, user_indices, hours)

    transitions = source.read_table("transitions", *ENDPOINT_COLUMNS, *TRANSITION_COUNT_COLUMNS, "distance_m")
    aggregations = [*((name, "sum") for name in TRANSITION_COUNT_COLUMNS), ("distance_m", "max")]
    transitions = transitions.group_by(ENDPOINT_COLUMNS, use_threads=False).aggregate(aggregations)
    cooccurrence = source.read_table("cooccurrence", *ENDPOINT_COLUMNS, "count", "pmi")
    for relation, table in (("moves_to", transitions), ("cooccurs_with", cooccurrence)):
        edges = graph["venue", relation, "venue"]
        edges.edge_index = torch.stack([_look_up_indices(table[name], venue_ids) for name in ENDPOINT_COLUMNS])
        edges.edge_attr = _stack_columns(table, *(name for name in table.column_names if name not in ENDPOINT_COLUMNS))
    return graph


def _look_up_indices(ids: pa.ChunkedArray, all_ids: pa.Array) -> Tensor:
    return torch.tensor(pc.index_in(ids, all_ids).to_numpy()).long()


def _stack_columns(table: pa.Table, *columns: str) -> Tensor:
    if not len(table):
        return torch.empty(0, len(columns))
    return torch.tensor(np.hstack([to_matrix(table[name].combine_chunks()) for name in columns])).float()
