"""Writes DataFrames as temporary files, so that they are parsed like any other input."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from havana.api.venue_ids import list_dtypes
from havana.common.inputs.formats.arrow_columns import DTYPES_KEY


def write_csv_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a small table, such as labels, and its named index levels as CSV."""
    _reset_named_index(pd.DataFrame(frame)).to_csv(path, index=False)


def write_parquet_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` and its named index levels as Parquet, with the dtype of each column in its metadata."""
    geopandas = sys.modules.get("geopandas")
    if geopandas and isinstance(frame, geopandas.GeoDataFrame) and frame.active_geometry_name:
        points = frame.geometry.to_crs(4326) if frame.crs else frame.geometry
        geo_metadata = {"primary_column": points.name, "columns": {points.name: {"encoding": "WKB"}}}
        frame = pd.DataFrame(frame).assign(**{points.name: points.to_wkb()})
        metadata = {"geo": json.dumps(geo_metadata)}
    else:
        metadata = {}
    columns = [column for _, column in _reset_named_index(frame).items()]
    arrays = list(map(_to_arrow_array, columns))
    fields = [
        pa.field(str(column.name), array.type, metadata={DTYPES_KEY: json.dumps(list_dtypes(column))})
        for column, array in zip(columns, arrays, strict=True)
    ]
    pq.write_table(pa.table(arrays, schema=pa.schema(fields, metadata)), path)


def _reset_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(index_names) if index_names else frame


def _to_arrow_array(column: pd.Series) -> pa.Array:
    """Convert `column`. Types that Arrow lacks become strings, as do `datetime` objects, whose offsets can vary."""
    if isinstance(column.dtype, pd.CategoricalDtype | pd.SparseDtype):
        column = column.astype(object).infer_objects()
    if column.dtype != object or pd.api.types.infer_dtype(column) != "datetime":
        with suppress(pa.ArrowException, OverflowError, TypeError):
            if not isinstance((array := pa.array(column, from_pandas=True)).type, pa.BaseExtensionType):
                return array
    return pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
