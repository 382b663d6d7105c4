"""Selects the cities that label the report's map. make_cities.py describes their source."""

from importlib.resources import files

import numpy as np
import pyarrow.parquet as pq

CITIES = files("havana.report") / "assets" / "geography" / "cities.parquet"  # the most populous first
# A city of at least this population is selected if a venue lies in a grid cell of this width that adjoins its own.
CELL_DEGREES_BY_POPULATION = {0: 0.25, 100_000: 2}
KEYS_PER_ROW = 10_000  # more than the cells around a circle of latitude
MAX_CITIES = 30_000
MAX_CITIES_WITH_ALIASES = 3000


def select_cities(latitudes: np.ndarray, longitudes: np.ndarray) -> dict[str, list[object]]:
    """Return the columns of CITIES for the cities around the given venues."""
    with CITIES.open("rb") as file:
        cities = pq.ParquetFile(file).read()
    is_selected = np.zeros(len(cities), bool)
    for min_population, cell_degrees in CELL_DEGREES_BY_POPULATION.items():
        city_cells = _compute_cell_keys(cities["latitude"].to_numpy(), cities["longitude"].to_numpy(), cell_degrees)
        venue_cells = np.unique(_compute_cell_keys(latitudes, longitudes, cell_degrees))
        nearby_cells = [venue_cells + offset for row in (-1, 0, 1) for offset in row * KEYS_PER_ROW + np.arange(-1, 2)]
        is_selected |= np.isin(city_cells, nearby_cells) & (cities["population"].to_numpy() >= min_population)
    cities = cities.filter(is_selected)[:MAX_CITIES]
    aliases = cities["aliases"][:MAX_CITIES_WITH_ALIASES].to_pylist()
    return cities.drop_columns("aliases").to_pydict() | {"aliases": aliases}


def _compute_cell_keys(latitudes: np.ndarray, longitudes: np.ndarray, cell_degrees: float) -> np.ndarray:
    return (latitudes // cell_degrees * KEYS_PER_ROW + longitudes // cell_degrees).astype(int)
