"""Finds the header of a table that may start with a title."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice

from havana.common.inputs.columns import count_known_columns
from havana.common.inputs.layout import TIME_PATTERN, Dialect, InputOptions, Layout

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
MAX_TITLE_ROWS = 100
CERTAIN_SCORE = 5  # no title has so many column names, so the search can stop

Row = list[str]


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the stripped fields of each record in `text`."""
    lines = io.StringIO(text, newline=None)
    return ([field.strip() for field in row] for row in csv.reader(lines, delimiter=separator, skipinitialspace=True))


def find_header(rows_by_separator: Mapping[str, Iterable[Row]], score_header: Callable[[Row], int]) -> Dialect:
    """Return the separator and the rows up to the header: the first row with the highest score, then the widest.

    Args:
        rows_by_separator: The rows of the table under each possible separator.
        score_header: Returns the number of expected column names in a row.
    """
    best_key, best_dialect = (-1, 0, 0), Dialect(",")
    for separator, rows in rows_by_separator.items():
        previous_rows = []
        for index, row in enumerate(islice(rows, MAX_TITLE_ROWS + 1)):
            previous_rows.append(tuple(row))
            if any(row) and (key := (score_header(row), -index, len(row))) > best_key:
                best_key, best_dialect = key, Dialect(separator, header_rows=tuple(previous_rows))
                if key[0] >= CERTAIN_SCORE:
                    return best_dialect
    return best_dialect


def detect_table_layout(rows_by_separator: Mapping[str, Iterable[Row]], options: InputOptions) -> Layout:
    """Return the column names and the dialect of a table of check-ins or venues, given the names in `options`."""
    dialect = find_header(rows_by_separator, partial(count_known_columns, options=options))
    names = dialect.header_rows[-1] if dialect.header_rows else ()
    if count_known_columns(names, options) >= 2 + any(map(TIME_PATTERN.search, names)):
        return Layout("csv", "text", names, dialect=dialect)
    # The row may be a check-in, which must not be shown as column names.
    numbered_names = tuple(f"column {number}" for number in range(1, len(names) + 1))
    return Layout("csv", "text", numbered_names, is_numbered=True, dialect=Dialect(dialect.separator))
