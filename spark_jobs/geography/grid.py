"""A grid of cubes in Earth-centered Cartesian coordinates, which turns a search for nearby venues into an equi-join."""

from itertools import product

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.schema import EARTH_RADIUS_M

GRID_WIDTH = 2**16  # in cells, more than the Earth's diameter


def compute_grid_cell(cell_size_m: float) -> Column:
    """Return the index of the cube with edges of `cell_size_m` that contains `latitude` and `longitude`."""
    x, y, z = map(F.floor, _compute_grid_position(cell_size_m))
    return x + GRID_WIDTH * (y + GRID_WIDTH * z)


def list_overlapping_cells(cell_size_m: float, margin_m: float) -> Column:
    """Return the array of the cubes that are within `margin_m`, which is under half their size, on each axis."""
    margin = margin_m / cell_size_m
    bounds = ((F.floor(axis - margin), F.floor(axis + margin)) for axis in _compute_grid_position(cell_size_m))
    return F.array_distinct(F.array(*(x + GRID_WIDTH * (y + GRID_WIDTH * z) for x, y, z in product(*bounds))))


def find_surrounding_cells(venues: DataFrame, cell_size_m: float, *keys: str) -> DataFrame:
    """Return, for each value of the columns `keys`, every `cell` that contains or adjoins one of its `venues`."""
    offsets = [x + GRID_WIDTH * (y + GRID_WIDTH * z) for x, y, z in product((-1, 0, 1), repeat=3)]
    return (
        venues.select(*keys, compute_grid_cell(cell_size_m).alias("cell"))
        .distinct()
        .select(*keys, "cell", F.explode(F.lit(offsets).cast("array<long>")).alias("offset"))
        .select(*keys, (F.col("cell") + F.col("offset")).alias("cell"))
        .distinct()
    )


def _compute_grid_position(cell_size_m: float) -> list[Column]:
    north, east = F.radians("latitude"), F.radians("longitude")
    unit_vector = F.cos(north) * F.cos(east), F.cos(north) * F.sin(east), F.sin(north)
    return [axis * (EARTH_RADIUS_M / cell_size_m) for axis in unit_vector]
