"""What only a scan of a whole text file can tell: how it quotes, and whether its last row is cut off."""

import re
import string
from dataclasses import replace

from havana.common.inputs.formats.delimited import BLOCK_CHARACTERS, parse_lines
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Dialect, Layout

TAIL_CHARACTERS = 2**18
REQUIRED_COLUMNS = ("user_id", "venue_id", "time", "latitude", "longitude")
MAX_OUTLIER_FRACTION = 0.01  # so few short values in a column are no evidence that the last one is complete
ALL_BUT_QUOTES_AND_NEWLINES = bytes(set(range(256)) - set(b'"\n'))


def scan_dialect(file: InputFile, layout: Layout) -> Dialect:
    """Return `layout.dialect` with the flags that depend on the whole of `file`."""
    separator = layout.dialect.separator
    # Under RFC 4180, \" can only end a field, and \"" can only be inside one.
    escaped_quote, final_escaped_quote = rf'\\" *[^{separator}"\s]', rf'\\""([{separator}\n]|$)'
    doubled_quote = rf'""(?<=[^{separator}\\"\n]"")'
    has_odd_quotes, has_escapes, found_patterns, tail = False, False, set[str](), ""
    with file.open_text(layout.encoding) as stream:
        while block := stream.read(BLOCK_CHARACTERS) + stream.readline(BLOCK_CHARACTERS):
            tail = (tail + block[-TAIL_CHARACTERS:])[-TAIL_CHARACTERS:]
            if layout.dialect.is_quoted and '"' in block:
                quotes = block.encode().translate(None, ALL_BUT_QUOTES_AND_NEWLINES)
                has_odd_quotes |= b'"' in quotes.replace(b'""', b"")
                patterns = {escaped_quote, final_escaped_quote, doubled_quote} - found_patterns
                found_patterns |= {pattern for pattern in patterns if re.search(pattern, block)}
                has_escapes = has_escapes or escaped_quote in found_patterns or _requires_escapes(block, separator)

    has_escapes |= found_patterns == {final_escaped_quote}
    dialect = replace(layout.dialect, has_multiline_fields=has_odd_quotes, has_backslash_escapes=has_escapes)
    return dialect if tail.endswith("\n") else replace(dialect, has_truncated_row=_is_truncated(tail, dialect, layout))


def _requires_escapes(block: str, separator: str) -> bool:
    """Return whether the rows in `block` are well-formed with backslash escapes, but not under RFC 4180."""

    def is_well_formed(field: str) -> bool:
        return bool(re.fullmatch(rf"(?s)(?:(?:{field})(?:[{separator}\n]|\Z))*+", block))

    rfc_field = rf' *"(?:[^"]++|"")*+" *|[^{separator}"\n]*+'
    escaped_field = rf' *"(?:[^"\\]++|\\.)*+" *|(?:[^{separator}"\\\n]++|\\.)*+'
    return '\\"' in block and not is_well_formed(rfc_field) and is_well_formed(escaped_field)


def _is_truncated(tail: str, dialect: Dialect, layout: Layout) -> bool:
    """Return whether the last row of `tail`, which has no line break, ends earlier than the rows before it do.

    Many complete files lack the final line break too, so that alone proves nothing.
    """
    if tail.endswith("\ufffd"):  # inside a multi-byte character
        return True
    lines = tail.split("\n")[1:]  # the first may be incomplete
    rows = [[field.strip() for field in row] for row in parse_lines(lines, dialect) if any(row)]
    rows = [row for row in rows if tuple(row) not in dialect.header_rows]
    if len(rows) < 2:
        return False
    has_odd_quotes = dialect.is_quoted and lines[-1].replace('\\"', "").count('"') % 2
    if has_odd_quotes and re.search(rf'[{dialect.separator}]"[^"]+$', lines[-1]):
        return True
    *previous_rows, last_row = rows
    index, value = len(last_row) - 1, last_row[-1]
    other_values = {row[index] for row in previous_rows if len(row) > index} - {""}
    columns = {stored: column for column, stored in layout.parsed_indices.items()}
    next_index = index + bool(value)  # of the first field that a cut would have removed whole
    if (
        columns.get(next_index) in REQUIRED_COLUMNS
        and last_row[next_index - 1]
        and all(any(row[next_index : next_index + 1]) for row in previous_rows)
    ):
        return True
    if len(last_row) < min(len(layout.names), *map(len, previous_rows)):
        # A spreadsheet omits empty final fields, but leaves the last filled field whole.
        return value not in other_values or max(layout.parsed_indices.values(), default=0) > index + 1
    column = columns.get(index)
    return bool(column and value and value not in other_values) and _is_value_truncated(value, other_values, column)


def _is_value_truncated(value: str, other_values: set[str], column: str | None) -> bool:
    if column in ("user_id", "venue_id", "category"):
        continuations = [other[len(value)] for other in other_values if other.startswith(value)]
        if column == "category":  # `Food` beside `Food Truck` is a name of its own
            return bool(continuations) and " " not in continuations
        return bool(continuations) and len(value) < min(map(len, other_values))
    # Times and coordinates vary in length, so compare their punctuation, and the length of their last number.
    tolerance = 1 if column in ("latitude", "longitude") else 0  # a number may have lost a final zero
    (pattern, digit_count), *other_forms = map(_describe_form, (value, *other_values))
    similar_count = sum(other == pattern and count <= digit_count + tolerance for other, count in other_forms)
    is_prefix = any(other.startswith(pattern) for other, _ in other_forms)
    return is_prefix and similar_count <= MAX_OUTLIER_FRACTION * len(other_forms)


def _describe_form(value: str) -> tuple[str, int]:
    """Return `value` with 0 for each number, and the count of its final digits."""
    return re.sub(r"\d+", "0", value), len(value) - len(value.rstrip(string.digits))
