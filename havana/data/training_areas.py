"""The areas whose labels a pretrained model has seen. It predicts no venue there, so it inflates no score."""

import numpy as np
from scipy.spatial import KDTree

from havana.common.array_ops import compute_unit_vectors
from havana.common.masking import mask_coordinates
from havana.data.venue_identity import EARTH_RADIUS_M, get_mask_metres, read_coordinates
from havana.data.views import Views

CELL_SIZE_M = 10_000
RADIUS_M = 50_000  # around the centre of a cell with a label. It covers the rest of that city
CELL_CENTRES = "training_area.cell_centres"  # the name of the array in a model's statistics.safetensors


def record_training_area(views: Views, is_labelled: np.ndarray) -> dict[str, np.ndarray]:
    """Return the entry of a model's statistics for the venues in `is_labelled`, which has shape (venues,)."""
    centres = mask_coordinates(*read_coordinates(views, np.flatnonzero(is_labelled)), CELL_SIZE_M)
    return {CELL_CENTRES: np.unique(np.column_stack(centres), axis=0)}


def find_venues_in_training_area(views: Views, statistics: dict[str, np.ndarray]) -> np.ndarray:
    """Return a mask with shape (venues,). It selects none if `statistics` record no area."""
    if CELL_CENTRES not in statistics:
        return np.zeros(views.venue_count, bool)
    points = compute_unit_vectors(*read_coordinates(views, np.arange(views.venue_count)))
    radius = (RADIUS_M + get_mask_metres(views)) / EARTH_RADIUS_M
    distances, _ = KDTree(compute_unit_vectors(*statistics[CELL_CENTRES].T)).query(points, distance_upper_bound=radius)
    return np.isfinite(distances)
