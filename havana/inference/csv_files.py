"""CSV output that is safe to open in a spreadsheet."""

from collections.abc import Collection
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv

from havana.data.label_rows import CHECKSUM_COLUMN
from havana.data.row_checksums import append_row_checksums
from havana.storage.paths import StoragePath

CHUNK_SIZE = 65_536  # rows


def write_editable_csv(
    table: pa.Table, path: StoragePath, corrected_ids: Collection[str], kept_columns: Collection[str]
) -> None:
    """Write `table` with row checksums, so that an edited copy can be passed to --labels.

    Line breaks in `name` and `kept_columns` become spaces, because --labels takes them for an unclosed quote.

    Args:
        table: Predictions or a review list.
        path: The file to write.
        corrected_ids: The venues whose category comes from --labels.
        kept_columns: The columns of `table` that --keep-columns copied. The checksums do not cover them.
    """
    checksums = append_row_checksums(table.drop_columns(list(kept_columns)), corrected_ids)[CHECKSUM_COLUMN]
    for index, name in enumerate(table.column_names):
        if name == "name" or name in kept_columns:
            single_lines = pc.replace_substring_regex(table[name], r"[\r\n]+", " ")
            table = table.set_column(index, name, pc.utf8_trim_whitespace(single_lines))
    write_csv(table.append_column(CHECKSUM_COLUMN, checksums), path)


def write_csv(table: pa.Table, path: StoragePath) -> None:
    """Write `table` to `path`, escaped by `escape_for_spreadsheets`."""
    with path.open("wb") as file:
        dump_csv(table, file)


def dump_csv(table: pa.Table, file: IO[bytes]) -> None:
    """Write `table` to the open `file`, one chunk at a time."""
    with csv.CSVWriter(file, escape_for_spreadsheets(table[:0]).schema) as writer:
        for start in range(0, len(table), CHUNK_SIZE):
            writer.write_table(escape_for_spreadsheets(table.slice(start, CHUNK_SIZE)))


def escape_for_spreadsheets(table: pa.Table) -> pa.Table:
    """Return `table` with lists joined by "|", and an apostrophe before text that would run as a formula."""
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_list(column.type):
            column = pc.binary_join(column, "|")
        if pa.types.is_string(column.type):
            escaped = pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
            is_negative_number = pc.match_substring_regex(column, r"^-\d+(\.\d+)?$")
            column = pc.if_else(is_negative_number, column, escaped)
        columns[name] = column
    return pa.table(columns)
