"""Reads small tables that people edit, such as labels and taxonomies, from CSV, Parquet or a workbook."""

import csv
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from havana.common.inputs.formats import list_archive_members, parquet, spreadsheet
from havana.common.inputs.formats.delimited import parse_lines
from havana.common.inputs.formats.dialect_scan import scan_dialect
from havana.common.inputs.formats.header import SEPARATORS, Row, find_header, split_rows
from havana.common.inputs.formats.signatures import detect_container
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Layout
from havana.common.names import normalize_column_name
from havana.errors import UserError
from havana.storage.paths import StoragePath

Aliases = Mapping[str, Sequence[str]]


class _Table(NamedTuple):
    rows: list[Row]
    header_row_count: int  # the title rows and the header

    @property
    def header(self) -> Row:
        return self.rows[self.header_row_count - 1]


def read_columns(
    source: StoragePath | InputFile, required: Aliases, optional: Aliases | None = None
) -> dict[str, list[str]]:
    """Return columns of a small table, with one stripped string per non-empty row.

    Args:
        source: CSV, Parquet or a workbook, perhaps compressed. Its header may follow a title.
        required: The accepted header names of each column, in order of preference.
        optional: Likewise, for columns that are left out of the result if the table lacks them.
    """
    file = source if isinstance(source, InputFile) else InputFile(source)
    aliases = {**required, **(optional or {})}

    def find_indices(header: Sequence[str]) -> dict[str, int]:
        keys = list(map(normalize_column_name, header))
        matches = {
            column: [key for key in map(normalize_column_name, names) if key in keys]
            for column, names in aliases.items()
        }
        return {column: keys.index(matched[0]) for column, matched in matches.items() if matched}

    def score_header(row: Row) -> int:
        return len(find_indices(row).keys() & required.keys())

    tables = [table for table in _read_tables(file, score_header) if score_header(table.header) == len(required)]
    if not tables:
        raise UserError(f"{file} needs a header with the columns {' and '.join(required)}.")
    if len(tables) > 1:
        raise UserError(f"{file} has {len(tables)} tables with the columns {' and '.join(required)}. Keep one.")
    header, rows = tables[0].header, tables[0].rows[tables[0].header_row_count :]
    indices = find_indices(header)
    for number, row in enumerate(rows, tables[0].header_row_count + 1):
        has_line_break = any("\n" in field for field in row[: max(indices[column] for column in required) + 1])
        if any(row[len(header) :]) or has_line_break:
            raise UserError(f"row {number} of {file} has too many fields, or an unclosed quote.")
    return {column: ["".join(row[index : index + 1]) for row in rows if any(row)] for column, index in indices.items()}


def read_utf8_text(file: InputFile) -> str:
    try:
        return file.read_bytes().decode("utf-8-sig")
    except UnicodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8, or as .xlsx.") from None


def _read_tables(file: InputFile, score_header: Callable[[Row], int]) -> list[_Table]:
    """Return each table in `file`."""
    head = file.read_head()
    # --encoding does not apply here, so UTF-16 is left to the message of `read_utf8_text`.
    match "text" if head.startswith((b"\xff\xfe", b"\xfe\xff")) else detect_container(file, head, None):
        case "zip":
            return [
                table for member in list_archive_members(file).files for table in _read_tables(member, score_header)
            ]
        case "workbook":
            sheets = spreadsheet.read_visible_sheets(file)[0].values()
            return [_Table(rows, len(find_header({"": rows}, score_header).header_rows)) for rows in sheets]
        case "parquet":
            return [_Table(parquet.read_text_rows(file), 1)]
        case "geopackage" | "osm" | "gpx" | "plt":
            raise UserError(f"{file} is not CSV, Parquet or a workbook. Save it as one of those.")
    text = read_utf8_text(file)
    try:
        dialect = find_header({separator: split_rows(text, separator) for separator in SEPARATORS}, score_header)
        if not dialect.header_rows:
            return []
        scanned = scan_dialect(file, Layout("csv", "text", (), dialect=dialect))
        with file.open_text("utf-8") as lines:
            rows = parse_lines(lines, replace(dialect, has_backslash_escapes=scanned.has_backslash_escapes))
            return [_Table([[field.strip() for field in row] for row in rows], len(dialect.header_rows))]
    except csv.Error as error:
        raise UserError(f"{file} cannot be read as a table: {error}. Check its quotes.") from None
