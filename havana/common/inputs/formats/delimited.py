"""Delimited text, such as CSV: its layout from the first lines, and its rows."""

import codecs
import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats.header import SEPARATORS, Row, detect_table_layout, split_rows
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import SAMPLE_ROWS, Dialect, InputOptions, Layout, contains_times
from havana.common.inputs.published import match_headerless_format
from havana.errors import UserError

MAX_FIELD_CHARACTERS = 1_000_000
BLOCK_CHARACTERS = 2**22


def detect_layout(file: InputFile, head: bytes, options: InputOptions) -> Layout:
    """Return the layout of `file`, which starts with `head`."""
    text = head.decode(options.encoding or "utf-8", "replace").removeprefix("\ufeff")
    lines = [line for line in text.splitlines() if line.strip()][:SAMPLE_ROWS]
    rows_by_separator = {separator: split_rows(text, separator) for separator in SEPARATORS}
    layout = match_headerless_format(lines) or detect_table_layout(rows_by_separator, options)
    layout = replace(layout, encoding=options.encoding or layout.encoding)
    # Any bytes are valid Latin-1, so decoding UTF-8 as that would raise no error.
    utf8_text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    if not re.search("[\0\ufffd]", utf8_text) and not head.decode(layout.encoding, "replace").startswith(utf8_text):
        raise create_encoding_error(file, layout.encoding)
    layout = match_columns(file, layout, options)
    return replace(layout, contains_times=contains_times(lines, layout.has_known_header))


def read_numbered_rows(file: InputFile, layout: Layout) -> Iterator[tuple[int, Row]]:
    """Yield every record of `file`, the header included, with its number from 1 and its fields not stripped."""
    with file.open_text(layout.encoding) as lines:
        try:
            yield from enumerate(parse_lines(lines, layout.dialect), 1)
        except csv.Error:
            raise create_long_field_error(file) from None


def parse_lines(lines: Iterable[str], dialect: Dialect) -> Iterator[Row]:
    """Yield the fields of each record in `lines`."""
    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    if dialect.has_backslash_escapes:
        # The csv module drops a backslash before any character, which would turn the null marker \N into N.
        escape_pattern = re.compile(rf'(\\["\\{dialect.separator}])|\\')
        lines = (escape_pattern.sub(lambda match: match[1] or "\\\\", line) for line in lines)
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quoting=csv.QUOTE_MINIMAL if dialect.is_quoted else csv.QUOTE_NONE,
        escapechar="\\" if dialect.has_backslash_escapes else None,
        skipinitialspace=True,
    )


def check_encoding(file: InputFile, encoding: str) -> None:
    """Raise UserError unless `file` is valid text in `encoding`. It may be cut off inside its last character."""
    try:
        with file.open_text(encoding, errors="strict") as stream:
            while stream.read(BLOCK_CHARACTERS):
                pass
    except UnicodeError as error:
        if "unexpected end of data" not in str(error):
            raise create_encoding_error(file, encoding) from None


def create_encoding_error(file: InputFile, encoding: str) -> UserError:
    return UserError(
        f"{file} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding with --encoding, "
        "such as utf-8, cp1252 or utf-16."
    )


def create_long_field_error(file: object) -> UserError:
    return UserError(
        f"{file} has a field of over {MAX_FIELD_CHARACTERS:,} characters, which is the limit. "
        "Shorten it, or look for a quote that is not closed."
    )
