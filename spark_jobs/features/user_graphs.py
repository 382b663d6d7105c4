"""Splits each user's venues, sorted by degree, into graphs of a fixed size.

The values equal those of the tables `user_venues` and `transitions`. Computing them again from the trajectory avoids
shuffling both tables by user.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyproj import Geod

from havana.common.array_ops import rank_within_group
from havana.schema import HOUR_SLOTS, NO_VENUE
from spark_jobs.features.arrays import combine_keys, find_group_starts, hash_index_pairs, split_keys
from spark_jobs.features.arrow import build_list_array, build_record_batch, convert_to_arrow, flatten_column
from spark_jobs.features.trajectories import add_hour_slots, flatten_trajectories
from spark_jobs.features.transitions import aggregate_transitions, find_departures

TRANSITION_MATRICES = ("weekday_count", "weekend_count", "median_gap_s", "distance_m")


def generate_user_graphs(batches: Iterable[pa.RecordBatch], graph_size: int) -> Iterator[pa.RecordBatch]:
    """Yield `row_id, venues, venue_partitions, hour_positions` and the `TRANSITION_MATRICES` for trajectories.

    `hour_positions` lists each visit's position in the graph's hourly histograms, which are mostly zeros.
    """
    for trajectories in batches:
        visits = add_hour_slots(flatten_trajectories(trajectories))
        if not visits.empty:
            yield build_record_batch(_build_graphs(visits, graph_size))


def assemble_graph_rows(graphs: pa.Table, pmi_entries: pa.Table, graph_size: int) -> pa.Table:
    """Return the stored columns and `state`, from `generate_user_graphs` and `row_id, position, pmi` entries."""
    hours, positions = np.zeros((len(graphs), graph_size * HOUR_SLOTS), np.int32), graphs["hour_positions"]
    flat_positions = pc.list_parent_indices(positions).to_numpy() * hours.shape[1] + flatten_column(positions)
    np.add.at(hours.ravel(), flat_positions, np.int32(1))
    pmi = np.zeros((len(graphs), graph_size**2), np.float32)
    rows = pc.index_in(pmi_entries["row_id"], graphs["row_id"].combine_chunks()).to_numpy()
    pmi[rows, pmi_entries["position"].to_numpy()] = pmi_entries["pmi"].to_numpy()
    graphs = graphs.append_column("hours", convert_to_arrow(hours)).append_column("pmi", convert_to_arrow(pmi))
    return graphs.select(["row_id", "venues", "hours", *TRANSITION_MATRICES, "pmi", "state"])


def _build_graphs(visits: pd.DataFrame, size: int) -> dict[str, Any]:
    # A node is a user and a venue.
    visit_nodes, node_keys = pd.factorize(combine_keys(visits.user_index, visits.venue_index))
    first_visits = np.flatnonzero(np.diff(np.maximum.accumulate(visit_nodes), prepend=-1))
    nodes = visits[["user_index", "venue_index", "venue_partition", "time_s", "latitude", "longitude"]].iloc[
        first_visits
    ]
    departures = find_departures(visits)
    edge_keys = combine_keys(visit_nodes[departures], visit_nodes[departures + 1])
    degrees = np.bincount(np.concatenate(split_keys(pd.unique(edge_keys))), minlength=len(node_keys))

    # Most degrees tie. The order of first visits then keeps consecutive venues in one graph.
    order = np.lexsort((nodes.venue_index, nodes.time_s, -degrees, nodes.user_index))
    users = nodes.user_index.to_numpy()[order]
    ranks = rank_within_group(users)
    graph_of_node, position_of_node = np.empty((2, len(order)), int)
    graph_of_node[order], position_of_node[order] = np.cumsum(ranks % size == 0) - 1, ranks % size
    row_ids = hash_index_pairs(users, ranks // size)[ranks % size == 0]

    graphs: dict[str, Any] = {"row_id": row_ids}
    for name, values in {"venues": nodes.venue_index, "venue_partitions": nodes.venue_partition}.items():
        graphs[name] = np.full((len(row_ids), size), NO_VENUE, np.int32)
        graphs[name][graph_of_node, position_of_node] = values
    histogram_width = size * HOUR_SLOTS
    histogram_starts = (graph_of_node * size + position_of_node) * HOUR_SLOTS
    visit_graphs, positions = np.divmod(
        np.sort(histogram_starts[visit_nodes] + visits.hour_slot.to_numpy()), histogram_width
    )
    graphs["hour_positions"] = build_list_array(positions.astype(np.int32), find_group_starts(visit_graphs))

    is_internal = np.equal(*(graph_of_node[end] for end in split_keys(edge_keys)))
    examples, edge_values = aggregate_transitions(visits, departures[is_internal], edge_keys[is_internal])
    source, target = visit_nodes[examples], visit_nodes[examples + 1]
    coordinates = (nodes[axis].to_numpy()[end] for end in (source, target) for axis in ("longitude", "latitude"))
    edge_values["distance_m"] = np.atleast_1d(Geod(ellps="WGS84").inv(*coordinates)[2])
    for name in TRANSITION_MATRICES:
        graphs[name] = np.zeros((len(row_ids), size * size), np.float32)
        graphs[name][graph_of_node[source], position_of_node[source] * size + position_of_node[target]] = edge_values[
            name
        ]
    return graphs
