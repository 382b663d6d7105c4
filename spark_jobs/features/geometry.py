"""Earth-centered Cartesian coordinates, which need no special case for the poles or the antimeridian."""

import numpy as np
from numpy.typing import ArrayLike

from havana.common.array_ops import compute_unit_vectors
from havana.schema import EARTH_RADIUS_M

AXES = ["x", "y", "z"]


def convert_to_cartesian(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    """Return points of shape (n, 3) on a sphere, in meters, for coordinates in degrees."""
    return EARTH_RADIUS_M * compute_unit_vectors(np.asarray(latitude), np.asarray(longitude))


def compute_chord_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the straight-line distances in meters between points of shape (..., 3)."""
    difference = first - second
    return np.sqrt(np.einsum("...i,...i", difference, difference))
