"""Decides whether a venue id in some views denotes the venue that a model was trained on.

Ids are only unique within a data set, and nothing in a manifest identifies a data set across builds. So a model stores
a coarse location for each labelled venue, and the decision compares locations. Doubtful cases count as the same venue,
because the opposite error lets a label reach its own prediction.
"""

import numpy as np

from havana.common.array_ops import compute_unit_vectors
from havana.common.masking import mask_coordinates
from havana.data.views import Views
from havana.schema import EARTH_RADIUS_M

CELL_SIZE_M = 1000  # a stored location is the centre of a grid cell of this width
MAX_DRIFT_M = 2000  # covers the offset to the cell centre, and the drift of a median between builds
MIN_SHARED_IDS = 20  # with fewer, a majority of relocated venues is weak evidence of another data set
MAX_DRIFT_WITH_FEW_IDS_M = 50_000

# The names of the arrays in a model's statistics.safetensors.
KEYS, COORDINATES, MASK_METRES = (f"labelled_venues.{name}" for name in ("keys", "coordinates", "mask_metres"))


def record_venue_locations(views: Views, keys: np.ndarray, is_labelled: np.ndarray) -> dict[str, np.ndarray]:
    """Return the arrays that `match_training_keys` reads from a model's statistics.

    Args:
        views: The training views.
        keys: The hash of each venue's id, with shape (venues,).
        is_labelled: Boolean mask of the venues to record, with shape (venues,).
    """
    indices = np.flatnonzero(is_labelled)
    indices = indices[keys[indices].argsort()]
    cell_centres = mask_coordinates(*read_coordinates(views, indices), CELL_SIZE_M)
    return {
        KEYS: keys[indices],
        COORDINATES: np.column_stack(cell_centres).astype(np.float32),
        MASK_METRES: np.array([get_mask_metres(views)]),
    }


def match_training_keys(views: Views, keys: np.ndarray, statistics: dict[str, np.ndarray]) -> np.ndarray:
    """Return `keys`, changed where an id denotes a different venue than in training, so that it matches no stored key.

    If at least half of the shared ids are at their recorded locations, `views` is a build of the training data set and
    every id matches, including those of relocated venues. Otherwise only the ids at their recorded locations match.

    Args:
        views: The views to predict on.
        keys: The hash of each venue's id, with shape (venues,).
        statistics: The model's statistics. If they have no recorded locations, equal ids are the same venue.
    """
    if KEYS not in statistics:
        return keys
    _, indices, recorded_indices = np.intersect1d(keys, statistics[KEYS], return_indices=True)
    points = compute_unit_vectors(*read_coordinates(views, indices))
    recorded_points = compute_unit_vectors(*statistics[COORDINATES][recorded_indices].astype(float).T)
    tolerance_m = MAX_DRIFT_M if len(indices) >= MIN_SHARED_IDS else MAX_DRIFT_WITH_FEW_IDS_M
    tolerance_m += statistics[MASK_METRES][0] + get_mask_metres(views)
    relocated = indices[EARTH_RADIUS_M * np.linalg.norm(points - recorded_points, axis=1) > tolerance_m]
    if 2 * len(relocated) <= len(indices):
        return keys
    matched_keys = keys.copy()
    matched_keys[relocated] = ~keys[relocated]
    return matched_keys


def read_coordinates(views: Views, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    latitudes, longitudes = views.read_venues("latitude", "longitude").columns
    return latitudes.to_numpy()[indices], longitudes.to_numpy()[indices]


def get_mask_metres(views: Views) -> float:
    return float(views.manifest.get("mask_coordinates") or 0)
