"""The public tables as matrices indexed by venue, for the models that need a whole table in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from havana.common.array_ops import compute_unit_vectors, select_top_k
from havana.data.rows import to_matrix
from havana.data.views import Views
from havana.schema import NO_VENUE


def read_venue_hours(views: Views) -> np.ndarray:
    """Return the check-in counts with shape (venues, 48): weekday hours, then weekend hours."""
    return to_matrix(views.read_venues("hours")["hours"].combine_chunks()).astype(float)


def read_unit_vectors(views: Views) -> np.ndarray:
    """Return the venues' locations on the unit sphere, with shape (venues, 3)."""
    return compute_unit_vectors(*(column.to_numpy() for column in views.read_venues("latitude", "longitude").columns))


def read_adjacency_matrix(views: Views, table: str, column: str) -> sparse.csr_array:
    """Return the sum of `column` per (source, target) pair of `table`, with shape (venues, venues)."""
    edges = views.read_table(table, "source", "target", column)
    indices = tuple(_look_up_venue_indices(views, edges[end]) for end in ("source", "target"))
    return sparse.csr_array((edges[column].to_numpy(), indices), shape=(views.venue_count,) * 2, dtype=float)


def read_user_matrices(views: Views) -> tuple[sparse.csr_array, np.ndarray]:
    """Return check-in counts with shapes (users, venues) and (users, 48).

    Users are numbered in row order, which does not depend on the pseudonym key.
    """
    visits = views.read_table("user_venues", "user", "venue_id", "checkins", "hours")
    users = pc.index_in(visits["user"], visits["user"].unique()).to_numpy()
    venues, shape = _look_up_venue_indices(views, visits["venue_id"]), (users.max() + 1, views.venue_count)
    user_venue = sparse.csr_array((visits["checkins"].to_numpy(), (users, venues)), shape=shape, dtype=float)
    user_row = sparse.csr_array((np.ones(len(users), np.int32), (users, np.arange(len(users)))))
    return user_venue, (user_row @ to_matrix(visits["hours"].combine_chunks())).astype(float)


def build_neighbour_lists(adjacency: sparse.sparray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the column indices and the weights of each row's `k` heaviest edges, both with shape (rows + 1, k).

    Ties prefer the lower index. NO_VENUE and 0 pad the lists, and fill the last row.
    """
    edges = adjacency.tocsr().sorted_indices().tocoo()
    selected, ranks = select_top_k(edges.row, edges.data, k)
    shape = adjacency.shape[0] + 1, k
    neighbours, weights = np.full(shape, NO_VENUE), np.zeros(shape)
    neighbours[edges.row[selected], ranks] = edges.col[selected]
    weights[edges.row[selected], ranks] = edges.data[selected]
    return neighbours, weights


def _look_up_venue_indices(views: Views, ids: pa.ChunkedArray) -> np.ndarray:
    return pc.index_in(ids, views.read_venues("venue_id")["venue_id"].combine_chunks()).to_numpy()
