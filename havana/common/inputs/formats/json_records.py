"""JSON Lines, JSON arrays and GeoJSON, all as one object per record."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats.geometry import convert_geojson_to_wkt, is_projected_coordinate, parse_crs
from havana.common.inputs.input_file import InputFile, UnsupportedFormatError
from havana.common.inputs.layout import SAMPLE_ROWS, FieldPath, InputOptions, Layout, contains_times
from havana.common.names import normalize_column_name
from havana.errors import UserError

SAMPLE_RECORDS = 10_000  # converting more geometries would delay the report of a missing column

Record = dict[str, Any]


def is_json(text: str) -> bool:
    """Return whether the start of a file is JSON, perhaps below a title."""
    lines = [line for line in text.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    object_count = sum(bool(re.match(r'\s*\{ *"', line)) for line in lines)
    return bool(re.match(r'\s*(\[\s*)?\{\s*["}]', text)) or 2 * object_count > len(lines)


def detect_layout(file: InputFile, text: str, options: InputOptions) -> Layout:
    """Return the layout of the records in `text`, the start of `file`. Later records may add keys."""
    records = [] if re.match(r"\s*\[\s*\{", text) else list(_parse_objects(re.split(r"[\r\n]+", text)))
    is_document = (
        not records
        or bool(re.match(r"\s*\{ *[\r\n]", text))
        or bool(re.search(r'"type" *: *"Feature(Collection)?"', text[:4096]))
    )
    if is_document:
        records = list(islice(_read_document(file), SAMPLE_RECORDS))
    paths = {".".join(path): path for record in records for path in _list_key_paths(record)}
    # Only top-level values count: a venue's nested metadata often holds a time of update.
    rows = [
        str([value for value in record.values() if isinstance(value, str | int)]) for record in records[:SAMPLE_ROWS]
    ]
    layout = Layout(
        "json_document" if is_document else "json",
        "JSON" if is_document else "JSON Lines",
        tuple(sorted(paths)),
        contains_times=contains_times(rows),
        encoding=options.encoding if options.encoding and b"\0" in "\n".encode(options.encoding) else "utf-8",
    )
    layout = match_columns(file, layout, options)
    is_export_manifest = len(records) == 1 and layout.parsed_columns <= {"time"}
    return replace(layout, contains_times=False) if is_export_manifest else layout


def read_lines(file: InputFile, layout: Layout) -> Iterator[str]:
    """Yield each record of `file` as one line of JSON. Blank lines are among them, so that lines can be numbered."""
    if layout.format == "json_document":
        yield from map(json.dumps, _read_document(file))
    else:
        with file.open_text(layout.encoding) as lines:
            yield from lines


def _parse_objects(lines: Iterable[str]) -> Iterator[Record]:
    for line in lines:
        with suppress(ValueError):
            if line.lstrip().startswith("{"):
                yield json.loads(line)


def _read_document(file: InputFile) -> Iterator[Record]:
    """Yield the objects of an array, the features of GeoJSON, or else the top-level objects."""
    content, decoder, position = file.read_bytes(), json.JSONDecoder(), 0
    try:
        text = content.decode(json.detect_encoding(content)).rstrip()
        while position < len(text):
            value, position = decoder.raw_decode(text, re.compile(r"\s*").match(text, position).end())  # type: ignore[union-attr]
            yield from _extract_records(file, value)
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text, as JSON must be. Save it as UTF-8.") from None
    except json.JSONDecodeError as error:
        if re.search(r'"Feature"|\d:\d\d|\d{10}', text):
            raise UserError(f"{file} is not valid JSON: {error}. Export it again.") from None
        raise UnsupportedFormatError(file, "invalid JSON") from None


def _extract_records(file: InputFile, value: Any, crs: str | None = None) -> Iterator[Record]:
    if isinstance(value, list):
        for item in value:
            yield from _extract_records(file, item, crs)
    elif not isinstance(value, dict):
        yield {}  # counted as a row without ids
    elif value.get("type") == "FeatureCollection":
        definition = value.get("crs")
        name = (definition.get("properties") or {}).get("name") if isinstance(definition, dict) else definition
        yield from _extract_records(file, value.get("features") or [], parse_crs(file, name))
    elif value.get("type") == "Feature":
        properties = value.get("properties") or {}
        record = {name: item for name, item in properties.items() if not is_projected_coordinate(name, item)}
        if "id" in value and "id" not in map(normalize_column_name, record):  # ArcGIS has `ID`, and Overpass `@id`
            record["id"] = value["id"]
        yield record | {"geometry": convert_geojson_to_wkt(value.get("geometry"), crs)}
    else:
        yield value


def _list_key_paths(record: Record, parents: FieldPath = ()) -> Iterator[FieldPath]:
    for key, value in record.items():
        yield from _list_key_paths(value, (*parents, key)) if isinstance(value, dict) else [(*parents, key)]
