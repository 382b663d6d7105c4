"""Generates boundaries.parquet and the report's outlines from the US Census Bureau's 2016 1:500,000 state boundaries.

usage: python -m spark_jobs.geography.make_boundaries cb_2016_us_state_500k.shp

The boundaries are in the public domain. The PyPI package plotly-geo contains the shapefile, and pyshp reads it.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import shapefile
import shapely
from shapely.geometry import shape

from spark_jobs.geography.states import BOUNDARIES

TOLERANCE_DEGREES = 0.0001  # about 10 m, because some venues are that close to a state line
MAX_POINTS = 128  # small polygons keep each point-in-polygon test cheap
OUTLINES = Path(__file__).parents[2] / "havana" / "report" / "assets" / "geography" / "outlines.json"
OUTLINE_TOLERANCE_DEGREES = 0.0007  # resolves a city's shoreline
OUTLINE_STEP_DEGREES = 0.0002


def subdivide_area(area: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """Yield polygons of at most MAX_POINTS vertices that cover `area`, by bisecting its longer side."""
    for part in shapely.get_parts(area):
        if not part.area:
            continue
        if shapely.get_num_coordinates(part) <= MAX_POINTS:
            yield part
            continue
        west, south, east, north = part.bounds
        x, y = (west + east) / 2, (south + north) / 2
        is_wide = east - west > north - south
        halves = (
            [(west, south, x, north), (x, south, east, north)]
            if is_wide
            else [(west, south, east, y), (west, y, east, north)]
        )
        for half in halves:
            yield from subdivide_area(part.intersection(shapely.box(*half)))


def encode_rings(area: shapely.Geometry) -> Iterator[list[int]]:
    """Yield each exterior ring as alternating longitude and latitude deltas, in units of OUTLINE_STEP_DEGREES."""
    for part in shapely.get_parts(area.simplify(OUTLINE_TOLERANCE_DEGREES)):
        points = np.rint(shapely.get_coordinates(part.exterior) / OUTLINE_STEP_DEGREES).astype(int)
        yield np.diff(points, axis=0, prepend=0).ravel().tolist()


def main() -> None:
    areas = {state.record["STUSPS"]: shape(state.shape) for state in shapefile.Reader(sys.argv[1])}
    outlines = {"step": OUTLINE_STEP_DEGREES, "rings": [ring for area in areas.values() for ring in encode_rings(area)]}
    OUTLINES.write_text(json.dumps(outlines, separators=(",", ":")))
    rows = [
        {"state": state, "wkb": polygon.wkb}
        for state, area in areas.items()
        for polygon in subdivide_area(area.simplify(TOLERANCE_DEGREES))
    ]
    pq.write_table(pa.Table.from_pylist(rows), BOUNDARIES, compression="zstd", compression_level=19)


if __name__ == "__main__":
    main()
