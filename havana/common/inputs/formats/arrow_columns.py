"""Reduces the column types of Parquet, Delta and GeoPackage to those that row parsing accepts."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats.geometry import get_wgs84_transformer, is_projected_coordinate, normalize_wkb
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import InputOptions, Layout, contains_times, flatten_schema
from havana.common.venue_attributes import NAME, is_attribute
from havana.errors import UserError

NUMERIC_COLUMNS = ("latitude", "longitude", "time", "end_time")
CATEGORY_FIELDS = ("name", "primary", "label")
DTYPES_KEY = b"havana.dtypes"  # in Arrow metadata: the result of `list_dtypes`, as JSON
MANTISSA_BITS = {16: 11, 32: 24, 64: 53}


def detect_arrow_layout(
    file: InputFile, layout: Layout, sample: pa.Table, crs_by_geometry: Mapping[str, str | None], options: InputOptions
) -> Layout:
    """Return `layout` with the columns of `sample`, and the schema that `convert_batch` gives.

    Args:
        file: The file that `sample` is from.
        layout: Only the format and the title count.
        sample: The first rows.
        crs_by_geometry: Each geometry column, the primary one first, with the result of `parse_crs`.
        options: Its `columns` apply.
    """
    if crs_by_geometry:
        sample = sample.drop_columns(_list_projected_columns(sample))
    paths = flatten_schema(sample.schema)
    scalar_columns = [_format_scalars(column) for column in sample.columns if _is_scalar(column.type)]
    rows = [" ".join(row) for row in zip(*scalar_columns, strict=True)]
    layout = replace(layout, names=tuple(paths), field_paths=tuple(paths.values()), contains_times=contains_times(rows))
    layout = match_columns(file, layout, options)
    if not layout.has_location and (geometry := next(iter(crs_by_geometry), None)):
        axes = {"point": geometry} if geometry in paths else {"longitude": f"{geometry}.x", "latitude": f"{geometry}.y"}
        layout = match_columns(file, layout, options, **axes)
    location_indices = [index for column, index in layout.stored_indices.items() if column in ("point", "longitude")]
    crs = next(filter(None, (crs_by_geometry.get(layout.field_paths[index][0]) for index in location_indices)), None)
    layout = replace(layout, crs=crs, venue_id_dtypes=_find_venue_id_dtypes(layout, sample.schema))
    return replace(layout, schema=convert_batch(file, layout, sample.slice(0, 0)).schema)


def list_source_columns(layout: Layout) -> list[str]:
    """Return the top-level columns that `convert_batch` reads."""
    return sorted({layout.field_paths[index][0] for index in layout.stored_indices.values()})


def convert_batch(file: InputFile, layout: Layout, batch: pa.Table) -> pa.Table:
    """Return the canonical columns of `batch`, as text, doubles, microsecond timestamps or WKB."""
    columns = {}
    for column, index in layout.stored_indices.items():
        name, *nested_names = layout.field_paths[index]
        if batch.schema.names.count(name) > 1 and column != NAME:
            raise UserError(f"{file} has more than one column named {name}. Rename one.")
        values = batch.column(batch.schema.names.index(name)).combine_chunks()
        values = pc.struct_field(values, nested_names) if nested_names else values
        try:
            is_text = is_attribute(column)
            columns[column] = (
                _convert_attribute(values, column) if is_text else _convert_values(values, column, layout.crs)
            )
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError):
            raise UserError(
                f"{file} stores {layout.names[index]} as {values.type}, which cannot be read as {column}. "
                f"Store it as UTF-8 text, or choose another column with --columns {column}=NAME."
            ) from None
    if layout.crs and "point" not in columns:
        x, y = (columns[axis].to_numpy(zero_copy_only=False) for axis in ("longitude", "latitude"))
        longitude, latitude = get_wgs84_transformer(layout.crs).transform(x, y)
        columns |= {"longitude": pa.array(longitude), "latitude": pa.array(latitude)}
    return pa.table(columns)


def _find_venue_id_dtypes(layout: Layout, schema: pa.Schema) -> tuple[str, ...]:
    if (index := layout.stored_indices.get("venue_id")) is None:
        return ()
    field = schema.field(schema.names.index(layout.field_paths[index][0]))
    if dtypes := (field.metadata or {}).get(DTYPES_KEY):
        return tuple(json.loads(dtypes))
    is_number = pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    return (field.type.to_pandas_dtype().__name__,) if is_number else ()


def _list_projected_columns(sample: pa.Table) -> list[str]:
    return [
        name
        for name, values in zip(sample.column_names, sample.columns, strict=True)
        if (pa.types.is_floating(values.type) or pa.types.is_integer(values.type))
        and any(is_projected_coordinate(name, value) for value in values.to_pylist())
    ]


def _convert_attribute(values: pa.Array, column: str) -> pa.Array:
    """Return `values` of any type as text. A nested value becomes JSON, except that a name is its first element."""
    if isinstance(values.type, pa.BaseExtensionType):
        return _convert_attribute(values.storage, column)
    if pa.types.is_dictionary(values.type):
        return _convert_attribute(values.dictionary_decode(), column)
    if pa.types.is_nested(values.type):
        format_value = _find_first_text if column == NAME else partial(json.dumps, ensure_ascii=False, default=str)
        items = values.to_pylist(maps_as_pydicts="lossy")
        return pa.array([format_value(item) if item else None for item in items], pa.string())
    if "binary" in str(values.type):
        return _format_distinct(values.cast(pa.binary()), _format_bytes)
    return pa.array(_format_scalars(values), pa.string())


def _find_first_text(value: Any) -> str | None:
    if isinstance(value, dict):
        value = [value[key] for key in CATEGORY_FIELDS if key in value] or list(value.values())
    if isinstance(value, list):
        return next(filter(None, map(_find_first_text, value)), None)
    return value if isinstance(value, str) else None


def _convert_values(values: pa.Array, column: str, crs: str | None) -> pa.Array:
    data_type = values.type
    if isinstance(data_type, pa.BaseExtensionType):
        return _convert_values(values.storage, column, crs)
    if pa.types.is_dictionary(data_type):
        return _convert_values(values.dictionary_decode(), column, crs)
    if column == "category" and pa.types.is_map(data_type):  # row parsing selects the key, as in JSON
        maps = values.to_pylist()
        return pa.array([json.dumps(dict(pairs), default=str) if pairs else None for pairs in maps], pa.string())
    if column == "category" and hasattr(data_type, "value_type"):  # any kind of list: the first name counts
        lists = values.cast(pa.large_list(data_type.value_type))
        indices = pc.if_else(pc.greater(pc.list_value_length(lists), 0), lists.offsets[:-1], None)
        return _convert_values(lists.values, column, crs).take(indices)
    if column == "category" and pa.types.is_struct(data_type):
        name = next((name for name in CATEGORY_FIELDS if data_type.get_field_index(name) >= 0), 0)
        return _convert_values(pc.struct_field(values, [name]), column, crs)
    if pa.types.is_timestamp(data_type):
        if column == "date":
            return values.cast(pa.date32()).cast(pa.string())
        return values.cast(pa.timestamp("us", data_type.tz and "UTC"), safe=False)
    if pa.types.is_duration(data_type):  # pandas holds a time of day as a duration
        return values.cast(pa.duration("us"), safe=False).view(pa.time64("us")).cast(pa.string())
    if "binary" in str(data_type) and not pa.types.is_nested(data_type):
        values = values.cast(pa.binary())
        return normalize_wkb(values, crs) if column == "point" else _format_distinct(values, _format_bytes)
    if pa.types.is_floating(data_type):
        doubles, limit = values.cast(pa.float64()), 2 ** MANTISSA_BITS[data_type.bit_width]
        return doubles if column in NUMERIC_COLUMNS else _format_distinct(doubles, lambda x: _format_float(x, limit))
    if pa.types.is_decimal(data_type) and column not in NUMERIC_COLUMNS:  # Oracle and BigQuery give integers a scale
        return _format_distinct(values.cast(pa.string()), _format_decimal)
    text = values.cast(pa.string())
    text.validate(full=True)  # the Parquet reader does not check that strings are UTF-8
    return text


def _format_distinct(values: pa.Array, format_value: Callable[[Any], str]) -> pa.Array:
    encoded = values.dictionary_encode()
    return pa.array(map(format_value, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def _format_bytes(value: bytes) -> str:
    """Some writers store text without marking it so. Other bytes become a UUID or hexadecimal digits."""
    text = value.decode(errors="replace")
    if not re.search("[\0-\x08\x0e-\x1f\x7f\ufffd]", text):
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def _format_decimal(text: str) -> str:
    return re.sub(r"\.0+$", "", f"{Decimal(text):f}")


def _format_float(value: float, max_exact_integer: int) -> str:
    if abs(value) >= max_exact_integer:
        return f"{value:.5E}"  # validation refuses an id in this form as rounded
    return str(int(value)) if value.is_integer() else repr(value)


def _format_scalars(values: pa.Array | pa.ChunkedArray) -> list[str]:
    """Return `values` as text, without Python's types, which fail on the year 0, `infinity` and invalid UTF-8."""
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))  # the name of its zone may be unknown
    encoded = values.cast(pa.string()).cast(pa.binary()).fill_null(b"")
    return [value.decode(errors="replace") for value in encoded.to_pylist()]


def _is_scalar(data_type: pa.DataType) -> bool:
    return any(is_type(data_type) for is_type in (pa.types.is_integer, pa.types.is_date, pa.types.is_timestamp)) or (
        "string" in str(data_type) and not pa.types.is_nested(data_type)
    )
