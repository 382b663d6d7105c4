"""Tells binary formats apart by their first bytes."""

import codecs
import re
from typing import Literal
from zipfile import ZipFile

from havana.common.inputs.formats.delimited import create_encoding_error
from havana.common.inputs.input_file import InputFile, UnsupportedFormatError
from havana.common.inputs.listing import PARQUET_SIGNATURE
from havana.errors import UserError

GEOGRAPHIC_FORMATS: dict[Literal["osm", "gpx", "plt"], bytes] = {
    "osm": rb"(?s).{4}\n\tOSMHeader",
    "gpx": rb"(?s)\s*+(<\?.*?\?>\s*|<!--.*?-->\s*)*+<gpx\b",
    "plt": rb"(?i)Geolife trajectory\s+WGS",
}
UNSUPPORTED_ARCHIVES = {
    rb"(?s).{257}ustar": "a tar archive",
    rb"7z\xbc\xaf": "a 7z archive",
    rb"Rar!\x1a": "a RAR archive",
}
UNSUPPORTED_FORMATS = {
    rb"SQLite format 3\0": "an SQLite database",
    rb"ORC[^ -~]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"ARROW1\0": "an Arrow file",
    rb"PARE[^ -~]": "an encrypted Parquet file",
    rb"\0\0\x27\x0a": "a shapefile",
    rb"%PDF-": "a PDF document",
    rb"(?i)\s*<(\?xml|!doctype|html)": "an XML or HTML document",
}
WIDE_TEXT = rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|([\t-~]\0){8}|(\0[\t-~]){8}"  # UTF-16 or UTF-32
CONTROL_BYTES = rb"[\0-\x08\x0e-\x19]"
MAX_CONTROL_FRACTION = 0.02  # compressed data has about 0.08


def detect_container(
    file: InputFile, head: bytes, encoding: str | None
) -> Literal["zip", "workbook", "geopackage", "parquet", "osm", "gpx", "plt", "text"]:
    """Return the kind of `file`, which starts with `head`. Raise UnsupportedFormatError for any other kind."""
    if head.startswith(PARQUET_SIGNATURE):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        with file.open_seekable() as stream, ZipFile(stream) as archive:
            return (
                "workbook" if {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} & set(archive.namelist()) else "zip"
            )
    if head.startswith(b"\xd0\xcf\x11\xe0"):  # .xls, or an encrypted .xlsx
        return "workbook"
    if re.match(rb"(?s)SQLite format 3\0.{52}GP", head):
        return "geopackage"
    for name, pattern in GEOGRAPHIC_FORMATS.items():
        if re.match(pattern, head.removeprefix(codecs.BOM_UTF8)):
            return name
    if file.name.lower().endswith("parquet") and not head.startswith(b"PARE"):
        raise UserError(f"{file} does not start as a Parquet file does. Export it again, or fix its extension.")
    for pattern, description in UNSUPPORTED_ARCHIVES.items():
        if re.match(pattern, head):
            raise UnsupportedFormatError(file, description, "Unpack it")
    for pattern, description in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, head):
            raise UnsupportedFormatError(file, description)
    if b"\0" not in "\n".encode(encoding or "utf-8"):
        if re.match(WIDE_TEXT, head):
            raise create_encoding_error(file, encoding or "utf-8")
        if len(re.findall(CONTROL_BYTES, head[:4096])) > MAX_CONTROL_FRACTION * len(head[:4096]):
            raise UnsupportedFormatError(file, "a binary file of an unknown format")
    return "text"
