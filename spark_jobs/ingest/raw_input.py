"""Input rows as the file readers deliver them, before any value is parsed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from pyspark.sql import DataFrame


@dataclass(frozen=True)
class RawFile:
    """One input file."""

    path: str  # may hold a user id, so only a fatal error may show it
    alias: str  # for logs and outputs: the path that the user typed, and an index if the file was found below it
    check_encoding: Callable[[], None]  # raises UserError if the file is not valid text in its encoding
    has_row_order: bool = True


@dataclass(frozen=True)
class RawTable:
    """The rows of all files that have the same layout.

    Attributes:
        frame: One column per key of `column_names`, then `file` (int, an index into `RawInput.files`), `fault`
            (a `Reason` if the record is malformed, else null) and `is_misaligned` (whether the record has another
            number of fields than the header). Columns are strings, except that typed formats may give numbers,
            `timestamp` (instants) or `timestamp_ntz` (wall-clock times), and WKB `binary` for `point`.
        column_names: The name that each canonical column has in the files.
        category_names: The name of each category id, if the files store ids.
        keeps_empty_rows: Whether a row without any value is a record, as a JSON object with other keys is.
    """

    frame: DataFrame
    column_names: dict[str, str]
    category_names: dict[str, str] = field(default_factory=dict)
    keeps_empty_rows: bool = False


@dataclass(frozen=True)
class RawInput:
    """Either all check-in files or all venue tables of a build."""

    files: list[RawFile]
    tables: list[RawTable]
    # Reads the files with these indices again. Each frame then also has `row_number`, the position in its file.
    read_numbered_tables: Callable[[Collection[int]], list[RawTable]]

    @property
    def has_venue_ids(self) -> bool:
        return any("venue_id" in table.column_names for table in self.tables)
