"""Detects a file's format from its content, and finds the tables in it."""

from collections import Counter
from dataclasses import replace
from zipfile import ZipFile

from havana.common.inputs import lakehouse
from havana.common.inputs.formats import delimited, delta, geopackage, json_records, osm, parquet, spreadsheet, tracks
from havana.common.inputs.formats.signatures import detect_container
from havana.common.inputs.input_file import InputFile, UnsupportedFormatError, parse_member_path
from havana.common.inputs.layout import InputOptions, Layout
from havana.common.inputs.listing import UNKNOWN_EXTENSION, Listing, find_skip_reason
from havana.errors import UserError

Layouts = dict[InputFile, Layout]


def inspect_file(file: InputFile, options: InputOptions) -> tuple[Layouts, Counter[str]]:
    """Return the layout of each table in `file`, and the number of its skipped parts for each reason.

    A zip archive, a workbook and a GeoPackage may hold several tables.
    """
    try:
        return _inspect_supported_file(file, options)
    except UnsupportedFormatError as error:
        if file.is_explicit:
            raise
        return {}, Counter([error.description])


def _inspect_supported_file(file: InputFile, options: InputOptions) -> tuple[Layouts, Counter[str]]:
    if file.delta_version is not None:
        return {file: delta.detect_layout(file, options)}, Counter()
    head = file.read_head()
    match detect_container(file, head, options.encoding):
        case "zip":
            return _inspect_archive(file, options)
        case "workbook":
            layouts, hidden_count = spreadsheet.detect_layouts(file, options)
            return _name_sheets(file, layouts), +Counter({"a hidden sheet": hidden_count})
        case "geopackage":
            return _name_sheets(file, geopackage.detect_layouts(file, options)), Counter()
        case "parquet":
            return {file: parquet.detect_layout(file, options)}, Counter()
        case "osm":
            return {file: osm.detect_layout(file, options)}, Counter()
        case "gpx" | "plt" as track_format:
            return {file: tracks.detect_layout(file, head, track_format, options)}, Counter()
    text = head.decode(options.encoding or "utf-8", "replace").removeprefix("\ufeff")
    if json_records.is_json(text):
        return {file: json_records.detect_layout(file, text, options)}, Counter()
    return {file: delimited.detect_layout(file, head, options)}, Counter()


def list_archive_members(file: InputFile) -> Listing:
    """Return the members of the zip archive `file`, by the rules for a directory."""
    if file.member:
        raise UnsupportedFormatError(file, "an archive inside an archive", "Unpack it")
    with file.open_seekable() as stream, ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    if any(entry.flag_bits & 1 for entry in entries):
        raise UnsupportedFormatError(file, "an encrypted archive", "Unpack it")
    reasons = {entry.filename: find_skip_reason(parse_member_path(entry.filename)) for entry in entries}
    for table_format in lakehouse.find_tables(map(parse_member_path, reasons)).values():
        raise UserError(f"{file} is an archive of a table in the {table_format} format. Unpack it.")
    if file.is_explicit and list(reasons.values()) == [UNKNOWN_EXTENSION]:  # naming the archive names its one file
        reasons = dict.fromkeys(reasons)
    names = sorted(name for name, reason in reasons.items() if not reason)
    members = [
        replace(file, member=name, alias=f"{file.alias} #{index}", is_explicit=file.is_explicit and len(names) == 1)
        for index, name in enumerate(names, 1)
    ]
    return Listing(members, Counter(filter(None, reasons.values())))


def _inspect_archive(file: InputFile, options: InputOptions) -> tuple[Layouts, Counter[str]]:
    listing, layouts = list_archive_members(file), Layouts()
    skipped = listing.skipped.copy()
    for member_layouts, member_skipped in (inspect_file(member, options) for member in listing.files):
        layouts |= member_layouts
        skipped += member_skipped
    if not layouts:
        raise UnsupportedFormatError(file, "an archive without a table")
    return layouts, skipped


def _name_sheets(file: InputFile, layouts: dict[str, Layout]) -> Layouts:
    """A sheet may be named by a user id, so its alias has an index."""
    if len(layouts) == 1:
        return {replace(file, sheet=sheet): layout for sheet, layout in layouts.items()}
    return {
        replace(file, sheet=sheet, alias=f"{file.alias} #{index}", is_explicit=False): layout
        for index, (sheet, layout) in enumerate(layouts.items(), 1)
    }
