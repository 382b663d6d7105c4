"""The table of predictions, and its CSV and GeoParquet files. See docs/predictions.md."""

import json
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from havana.common.masking import mask_coordinates
from havana.common.output_files import CSV, GEOMETRY_COLUMN, PARQUET
from havana.common.venue_attributes import PRIVATE_PLACE
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.inference.csv_files import CHUNK_SIZE, write_editable_csv
from havana.metrics.calibration import Calibration
from havana.storage.paths import StoragePath

# Without a `crs`, GeoParquet means longitude and latitude on WGS84.
GEOPARQUET_METADATA = {
    "version": "1.1.0",
    "primary_column": GEOMETRY_COLUMN,
    "columns": {GEOMETRY_COLUMN: {"encoding": "WKB", "geometry_types": ["Point"]}},
}
WKB_POINT = np.dtype([("little_endian", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")])


def read_venue_columns(views: Views, labelling: Labelling, mask_metres: float | None) -> pa.Table:
    """Return the columns that precede the prediction, with one row per venue index.

    Args:
        views: The source of the venues.
        labelling: The corrections and taxonomy that give `category`.
        mask_metres: Width of the grid that the coordinates are snapped to, or None for exact coordinates.
    """
    venues = views.read_venues("venue_id", "state", "latitude", "longitude", "checkins")
    latitude, longitude = mask_coordinates(venues["latitude"].to_numpy(), venues["longitude"].to_numpy(), mask_metres)
    venues = venues.set_column(2, "latitude", [latitude]).set_column(3, "longitude", [longitude])
    if views.has_names:
        venues = venues.add_column(1, "name", views.read_venues("name")["name"])
    if views.has_private_places:
        venues = venues.append_column(PRIVATE_PLACE, views.read_venues(PRIVATE_PLACE)[PRIVATE_PLACE])
    venues = venues.append_column("category", labelling.read_categories(views))
    if labelling.taxonomy:
        venues = venues.append_column("fine_category", labelling.read_fine_categories(views))
    return venues


def build_prediction_table(
    venues: pa.Table, probabilities: np.ndarray, classes: list[str], calibration: Calibration | None
) -> pa.Table:
    """Return `venues` with the prediction columns appended.

    Args:
        venues: One row per venue.
        probabilities: Uncalibrated, of shape (venues, classes). A row of NaN gives null columns.
        classes: The name of each column of `probabilities`.
        calibration: None leaves the probabilities as they are, and `likely_categories` null.
    """
    chunks = (slice(start, start + CHUNK_SIZE) for start in range(0, len(venues), CHUNK_SIZE))
    return pa.concat_tables(
        _append_prediction_columns(venues[chunk], probabilities[chunk], classes, calibration) for chunk in chunks
    )


def _append_prediction_columns(
    venues: pa.Table, probabilities: np.ndarray, classes: list[str], calibration: Calibration | None
) -> pa.Table:
    is_missing, class_names = np.isnan(probabilities[:, 0]), pa.array(classes)
    is_likely = np.zeros(probabilities.shape, bool)
    if calibration:
        has_name = venues["name"].is_valid().to_numpy() if "name" in venues.column_names else None
        probabilities, is_likely = calibration.apply(probabilities, has_name)
    ranking = np.argsort(-probabilities, axis=1, kind="stable")
    set_sizes = is_likely.sum(axis=1)
    likely_names = class_names.take(ranking[np.take_along_axis(is_likely, ranking, axis=1)])
    set_offsets = np.append(0, set_sizes.cumsum())
    columns = {
        "predicted_category": class_names.take(pa.array(ranking[:, 0], mask=is_missing)),
        "confidence": pa.array(probabilities.max(axis=1), mask=is_missing),
        "likely_categories": pa.ListArray.from_arrays(set_offsets, likely_names, mask=pa.array(set_sizes == 0)),
    }
    for name, column in zip(classes, probabilities.T, strict=True):
        columns[f"p_{name}"] = pa.array(column, mask=is_missing)
    return pa.table(dict(zip(venues.column_names, venues.columns, strict=True)) | columns)


def write_predictions(
    table: pa.Table, directory: StoragePath, corrected_ids: Collection[str], kept_columns: Collection[str] = ()
) -> None:
    """Write `table` to `directory` as CSV, with row checksums, and as GeoParquet.

    Args:
        table: The result of `build_prediction_table`, followed by any kept columns.
        directory: An existing directory.
        corrected_ids: The venues whose category comes from --labels.
        kept_columns: The names of the columns of `table` that --keep-columns copied.
    """
    write_editable_csv(table, directory / CSV, corrected_ids, kept_columns)
    geo_table = table.append_column(GEOMETRY_COLUMN, _encode_wkb_points(table))
    geo_table = geo_table.replace_schema_metadata({"geo": json.dumps(GEOPARQUET_METADATA)})
    with (directory / PARQUET).open("wb") as file:
        pq.write_table(geo_table, file, row_group_size=CHUNK_SIZE)


def _encode_wkb_points(table: pa.Table) -> pa.Array:
    points = np.ones(len(table), WKB_POINT)  # 1 means both little-endian and Point
    points["x"], points["y"] = table["longitude"].to_numpy(), table["latitude"].to_numpy()
    return pa.Array.from_buffers(pa.binary(points.itemsize), len(points), [None, pa.py_buffer(points)]).cast("binary")
