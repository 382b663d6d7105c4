"""GPS tracks in GPX and in GeoLife's PLT. Their times are UTC, and only their path tells the user."""

import codecs
from collections.abc import Iterator
from itertools import islice
from typing import Literal
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from havana.common.inputs.columns import match_columns
from havana.common.inputs.input_file import (
    HEAD_BYTES,
    InputFile,
    UnsupportedFormatError,
    create_damaged_file_error,
    parse_member_path,
)
from havana.common.inputs.layout import InputOptions, Layout

SCHEMA = pa.schema(
    {"user_id": pa.string(), "time": pa.timestamp("us", "UTC"), "latitude": pa.string(), "longitude": pa.string()}
)
TITLES = {"gpx": "GPX", "plt": "GeoLife PLT"}
PLT_HEADER_LINES = 6
GEOLIFE_DIRECTORY, GEOLIFE_LABELS_FILE = "Trajectory", "labels.txt"  # both are in the directory of a user
POINTS_PER_BATCH = 65_536

Point = tuple[str | None, ...]  # the time, the latitude and the longitude


def detect_layout(file: InputFile, head: bytes, track_format: Literal["gpx", "plt"], options: InputOptions) -> Layout:
    """Return the layout of `file`, which starts with `head`. A Hive partition may give the user id."""
    _, track_point, rest = head.partition(b"<trkpt")
    if track_format == "gpx" and b"<time" not in rest and (track_point or len(head) < HEAD_BYTES):
        raise UnsupportedFormatError(file, "a GPX file without timed track points", "Pass a recorded track")
    layout = match_columns(file, Layout(track_format, TITLES[track_format], tuple(SCHEMA.names[1:])), options)
    if "user_id" not in layout.columns:
        layout = match_columns(file, Layout(track_format, layout.title, tuple(SCHEMA.names)), options)
    return layout.with_schema(SCHEMA)


def read_batches(file: InputFile, layout: Layout) -> Iterator[pa.RecordBatch]:
    """Yield the points of `file`. `user_id` is the name of GeoLife's user directory, or else the path of the file."""
    path = file.path.joinpath(*parse_member_path(file.member or "").parts)
    user_id = path.parent.parent.name if path.parent.name == GEOLIFE_DIRECTORY else str(path)
    points = _read_gpx_points(file) if layout.format == "gpx" else _read_plt_points(file)
    while batch := list(islice(points, POINTS_PER_BATCH)):
        times, *coordinates = zip(*batch, strict=True)
        instants = pd.to_datetime(list(times), format="ISO8601", utc=True, errors="coerce").floor("us")
        yield pa.record_batch([[user_id] * len(batch), pa.array(instants).cast(SCHEMA[1].type), *coordinates], SCHEMA)


def _read_gpx_points(file: InputFile) -> Iterator[Point]:
    """Waypoints and routes are plans, so only track points count."""
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser()
    try:
        with file.open_binary() as stream:
            block = stream.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()  # XML allows no leading space
            while block:
                parser.feed(block)
                for element in (event[-1] for event in parser.read_events()):
                    if isinstance(element, ElementTree.Element) and element.tag.rpartition("}")[2] == "trkpt":
                        yield element.findtext("{*}time", "").strip(), element.get("lat"), element.get("lon")
                        element.clear()
                block = stream.read(HEAD_BYTES)
        parser.close()
    except ElementTree.ParseError:
        raise create_damaged_file_error(file) from None


def _read_plt_points(file: InputFile) -> Iterator[Point]:
    with file.open_text("utf-8") as lines:
        for line in filter(str.strip, islice(lines, PLT_HEADER_LINES, None)):
            fields = line.strip().split(",")
            # A line that is cut off may still end in a valid time.
            is_complete = len(fields) == 7 and len(fields[6]) == len("12:00:00")
            yield (f"{fields[5]}T{fields[6]}", *fields[:2]) if is_complete else (None, fields[0], None)
