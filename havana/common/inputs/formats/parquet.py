"""Parquet and GeoParquet, read with pyarrow, which supports more types and codecs than Spark."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq

from havana.common.inputs.formats.arrow_columns import detect_arrow_layout, list_source_columns
from havana.common.inputs.formats.geometry import parse_crs
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import SAMPLE_ROWS, InputOptions, Layout
from havana.errors import UserError

ROWS_PER_SPLIT = 1_000_000


def detect_layout(file: InputFile, options: InputOptions) -> Layout:
    with _open_parquet(file) as reader:
        first_batch = next(reader.iter_batches(SAMPLE_ROWS), None)
        sample = pa.Table.from_batches([first_batch]) if first_batch else reader.schema_arrow.empty_table()
        layout = detect_arrow_layout(file, Layout("parquet", "Parquet", ()), sample, _read_crs(file, reader), options)
        return _resolve_int96_times(file, layout, reader, options)


def list_splits(file: InputFile) -> list[tuple[list[int], int]]:
    """Return runs of about `ROWS_PER_SPLIT` rows for one task each: the row groups' indices, and the row offset."""
    with _open_parquet(file) as reader:
        metadata = reader.metadata
    step = max(1, ROWS_PER_SPLIT * metadata.num_row_groups // max(metadata.num_rows, 1))
    indices = list(range(metadata.num_row_groups))
    row_offsets = list(accumulate((metadata.row_group(index).num_rows for index in indices), initial=0))
    return [(indices[start : start + step], row_offsets[start]) for start in indices[::step]]


def read_batches(file: InputFile, layout: Layout, row_groups: list[int]) -> Iterator[pa.RecordBatch]:
    with _open_parquet(file) as reader:
        yield from reader.iter_batches(row_groups=row_groups, columns=list_source_columns(layout), use_threads=False)


def read_text_rows(file: InputFile) -> list[list[str]]:
    """Return the header and the rows of a small table, as a CSV file would give them."""
    with _open_parquet(file) as reader:
        table = reader.read()
    columns = (
        ["" if value is None else str(value).strip() for value in column.to_pylist()] for column in table.columns
    )
    return [table.column_names, *map(list, zip(*columns, strict=True))]


@contextmanager
def _open_parquet(file: InputFile) -> Iterator[pq.ParquetFile]:
    with file.open_seekable() as stream:
        yield pq.ParquetFile(stream, coerce_int96_timestamp_unit="us")  # nanoseconds overflow after the year 2262


def _read_crs(file: InputFile, reader: pq.ParquetFile) -> dict[str, str | None]:
    """Return the CRS of each geometry column, from GeoParquet's metadata or from Parquet's own geometry types."""
    metadata = reader.metadata.metadata or {}
    if b"geo" in metadata:
        geo = json.loads(metadata[b"geo"])
        names = [geo["primary_column"], *geo["columns"]]
        return {name: parse_crs(file, geo["columns"].get(name, {}).get("crs")) for name in names}
    crs_by_geometry = {}
    for column in reader.schema:
        logical_type = json.loads(column.logical_type.to_json())
        if logical_type["Type"] in ("Geometry", "Geography"):
            crs = logical_type.get("crs", "").replace("srid:", "EPSG:")
            if crs.startswith("projjson:"):
                crs = metadata.get(crs.removeprefix("projjson:").encode(), crs.encode()).decode()
            crs_by_geometry[column.path] = parse_crs(file, None if crs == "EPSG:0" else crs)
    return crs_by_geometry


def _resolve_int96_times(file: InputFile, layout: Layout, reader: pq.ParquetFile, options: InputOptions) -> Layout:
    """INT96 does not record whether it is UTC, and pyarrow reads it as wall-clock time. Only its writer knows."""
    assert layout.schema is not None
    metadata, schema = reader.metadata.metadata or {}, layout.schema
    int96_names = {column.path for column in reader.schema if column.physical_type == "INT96"}
    for column in ("time", "end_time"):
        if (name := layout.columns.get(column, "")) not in int96_names or options.local_time:
            continue
        is_from_spark = any(key.startswith(b"org.apache.spark") for key in metadata)
        if not (options.utc or is_from_spark or _was_zoned_in_arrow(metadata, name)):
            raise UserError(
                f"{file} stores {name} as INT96, which does not say whether it is UTC or local time, and Spark did "
                "not write it. Pass --utc if the times are UTC, or --local-time if they are local to each venue."
            )
        schema = schema.set(schema.get_field_index(column), pa.field(column, pa.timestamp("us", "UTC")))
    return replace(layout, schema=schema)


def _was_zoned_in_arrow(metadata: dict[bytes, bytes], name: str) -> bool:
    if b"ARROW:schema" not in metadata:
        return False
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
    return any(field.name == name and getattr(field.type, "tz", None) for field in schema)
