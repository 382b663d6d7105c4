"""Nearest neighbours by KD-tree, and the features of a venue's surroundings."""

import numpy as np
from scipy.spatial import KDTree

from havana.common.feature_names import NEIGHBOUR_RANKS
from spark_jobs.features.arrays import hash_index_pairs

SEARCH_RADIUS_M = 10_000
SPATIAL_NEIGHBOUR_COUNT = 128  # the neighbours that `compute_spatial_features` reads
CLOSE_NEIGHBOUR_COUNT = 24
# Separates venues with equal coordinates. Otherwise their order would depend on the tree, and so on the partitioning.
JITTER_M = 1e-5


def find_nearest_neighbours(
    points: np.ndarray, venue_indices: np.ndarray, checkin_counts: np.ndarray, query_rows: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distances in meters and the row positions of each query's `k` nearest other visited venues.

    Both have shape (queries, k). Infinity and `len(points)` pad them beyond `SEARCH_RADIUS_M`.

    Args:
        points: The Cartesian coordinates of the candidates, of shape (candidates, 3).
        venue_indices: The `venue_index` of each candidate.
        checkin_counts: The number of check-ins of each candidate.
        query_rows: The positions of the query venues among the candidates.
        k: The number of neighbours.
    """
    jittered = points + JITTER_M * hash_index_pairs(venue_indices[:, None], np.arange(3)) / 2.0**63
    visited_rows = np.flatnonzero(checkin_counts)
    tree = KDTree(jittered[visited_rows])
    distances, rows = tree.query(jittered[query_rows], k + 1, distance_upper_bound=SEARCH_RADIUS_M)
    columns = np.arange(k) + (checkin_counts[query_rows, None] > 0)  # a visited venue's first match is itself
    distances, rows = (np.take_along_axis(values, columns, axis=1) for values in (distances, rows))
    rows = np.append(visited_rows, len(points))[rows]
    return distances * (distances > 10 * JITTER_M), rows


def compute_spatial_features(
    points: np.ndarray, checkin_counts: np.ndarray, query_rows: np.ndarray, distances: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """Return the density and layout features by name, each of shape (queries,).

    `checkin_counts` has a value per candidate. The other arguments are those and the results of
    `find_nearest_neighbours`, with k >= `SPATIAL_NEIGHBOUR_COUNT`.
    """
    distances = np.minimum(distances[:, :SPATIAL_NEIGHBOUR_COUNT], SEARCH_RADIUS_M)
    close_distances, rows = distances[:, :CLOSE_NEIGHBOUR_COUNT], rows[:, :CLOSE_NEIGHBOUR_COUNT]
    log_counts = np.log(np.where(checkin_counts > 0, checkin_counts, np.nan))
    log_popularity = np.append(log_counts, 0)[rows]
    # A missing neighbour takes the position of the venue, so that its offset is zero.
    layout_rows = np.where(rows[:, :8] < len(points), rows[:, :8], query_rows[:, None])
    offsets = points[layout_rows] - points[query_rows, None]
    eigenvalues = np.linalg.eigvalsh(offsets.transpose(0, 2, 1) @ offsets)
    return {
        **{f"neighbour_{rank}_distance_m": distances[:, rank - 1] for rank in NEIGHBOUR_RANKS},
        **{f"density_{m}m": np.exp(-close_distances / m).sum(axis=1) for m in (10, 40, 150)},
        **{f"density_{m}m": np.exp(-distances / m).sum(axis=1) for m in (500, 1500, 5000)},
        **{f"checkin_density_{m}m": np.exp(log_popularity - close_distances / m).sum(axis=1) for m in (40, 300)},
        "log_popularity_above_neighbours": log_counts[query_rows] - log_popularity[:, :5].mean(axis=1),
        "neighbour_distance_ratio": distances[:, 0] / (distances[:, 9] + 1),
        "neighbour_isotropy": eigenvalues[:, 1] / (eigenvalues[:, 2] + 1),
        "neighbour_asymmetry": np.linalg.norm(offsets.mean(axis=1), axis=1) / (distances[:, :8].mean(axis=1) + 1),
    }
