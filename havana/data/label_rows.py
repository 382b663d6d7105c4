"""The rows of a --labels file, and the venues that their ids refer to."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from havana.common.inputs.small_tables import read_columns
from havana.common.names import MISSING_VALUES, normalize_column_name
from havana.data.spreadsheet_text import NUMBER_PATTERN, normalize_number, unescape_field
from havana.errors import UserError
from havana.storage.paths import StoragePath

CHECKSUM_COLUMN = "row_checksum"
VENUE_ALIASES = ("venue_id", "venue", "place_id", "poi_id", "location_id", "id")
CATEGORY_ALIASES = ("category", "label", "class")
NEW_CATEGORY_ALIASES = ("new_category", "correct_category", "corrected_category")
# One of the first set, or two of the second, identify a copy of predictions.csv or of a review list.
DISTINCTIVE_COLUMNS = {
    CHECKSUM_COLUMN,
    "suggested_category",
    "predicted_category",
    "label_probability",
    "likely_categories",
}
SUPPORTING_COLUMNS = {"checkins", "confidence", "users", "state", "fine_category"}
# What R, pandas or a failed lookup formula writes into an empty field.
PLACEHOLDERS = set(MISSING_VALUES) - {"none"}


class LabelRow(NamedTuple):
    """One row of a --labels file. A missing column gives empty strings."""

    venue_id: str
    category: str
    new_category: str
    output_fields: dict[str, str]  # the non-empty fields that HAVANA wrote, by column. Empty if the user wrote the row


def read_label_rows(path: StoragePath, kept_columns: Sequence[str] = ()) -> list[LabelRow]:
    """Return the rows of the CSV file or workbook `path` that have a venue id.

    In a copy of an output, none of the `kept_columns`, such as `label` or `id`, replaces `category` or `venue_id`.
    """
    columns = _read_label_columns(path, ignored_aliases=())
    if kept_columns and columns.keys() & DISTINCTIVE_COLUMNS:
        columns = _read_label_columns(path, ignored_aliases=kept_columns)
    venue_ids, categories = columns.pop("venue_id"), columns.pop("category")
    has_category = columns.pop("listed_category", None) is not None
    new_categories = columns.pop("new_category", None)
    is_output_copy = bool(columns.keys() & DISTINCTIVE_COLUMNS) or len(columns) > 1
    rows = []
    for index, (venue_id, category) in enumerate(zip(venue_ids, categories, strict=True)):
        new_category = new_categories[index] if new_categories else ""
        fields = {name: values[index] for name, values in columns.items() if is_output_copy and values[index]}
        if fields:
            category, new_category = ("" if name.lower() in PLACEHOLDERS else name for name in (category, new_category))
        if new_categories and not (fields and has_category):
            category = ""  # it holds the labels that `new_category` replaces
        if venue_id:
            rows.append(LabelRow(venue_id, category, new_category, fields))
    return rows


def _read_label_columns(path: StoragePath, ignored_aliases: Sequence[str]) -> dict[str, list[str]]:
    ignored_keys = set(map(normalize_column_name, ignored_aliases))
    venue_aliases, category_aliases = (
        [name, *(alias for alias in aliases if normalize_column_name(alias) not in ignored_keys)]
        for name, *aliases in (VENUE_ALIASES, CATEGORY_ALIASES)
    )
    return read_columns(
        path,
        required={"venue_id": venue_aliases, "category": (*category_aliases, *NEW_CATEGORY_ALIASES)},
        optional={"listed_category": category_aliases, "new_category": NEW_CATEGORY_ALIASES}
        | {name: [name] for name in DISTINCTIVE_COLUMNS | SUPPORTING_COLUMNS},
    )


def select_categories(venues: pa.Table, venue_ids: Iterable[str]) -> dict[str, str]:
    """Return the `category` in `venues`, or "", of each of `venue_ids` that the table holds."""
    selected = venues.filter(pc.is_in(venues["venue_id"], pa.array(list(venue_ids), pa.string())))
    return dict(zip(selected["venue_id"].to_pylist(), selected["category"].fill_null("").to_pylist(), strict=True))


def resolve_venue_ids(path: StoragePath, rows: list[LabelRow], venues: pa.Table) -> list[LabelRow]:
    """Return `rows` with their ids spelled as in `venues`, for rows that have no checksum to identify the venue.

    Raises:
        UserError: An id such as 7 is one venue, and also what a spreadsheet makes of another, such as 007.
    """
    exact_ids = select_categories(venues, (row.venue_id for row in rows))
    escaped_ids = select_categories(venues, (row.venue_id[1:] for row in rows if row.venue_id.startswith("'")))
    spellings = {f"'{venue_id}": venue_id for venue_id in escaped_ids} | {venue_id: venue_id for venue_id in exact_ids}
    resolved = [row._replace(venue_id=spellings.get(row.venue_id) or unescape_field(row.venue_id)) for row in rows]
    numeric_ids = {
        row.venue_id
        for row, original in zip(resolved, rows, strict=True)
        if normalize_number(row.venue_id) == row.venue_id and not original.venue_id.startswith("'")
    }
    # An id that still has its leading zeros shows that the column was saved as text.
    if numeric_ids and all(normalize_number(venue_id) in (None, venue_id) for venue_id in exact_ids):
        _check_unambiguous(path, select_categories(venues, numeric_ids).keys(), venues["venue_id"])
    return resolved


def select_reformattable_ids(venue_ids: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return those of `venue_ids` that a spreadsheet may save as another number, as it turns 007 into 7."""
    candidates = venue_ids.filter(pc.invert(pc.match_substring_regex(venue_ids, r"^(0|[1-9]\d{0,14})$")))
    return candidates.filter(pc.match_substring_regex(candidates, f"^{NUMBER_PATTERN}$"))


def _check_unambiguous(path: StoragePath, numeric_ids: Iterable[str], all_ids: pa.ChunkedArray) -> None:
    numeric_ids = set(numeric_ids)
    for venue_id in select_reformattable_ids(all_ids).to_pylist():
        if (number := normalize_number(venue_id)) != venue_id and number in numeric_ids:
            raise UserError(
                f"venue_id {number} in {path} is ambiguous: the views hold the venues {number} and {venue_id}, and a "
                f"spreadsheet saves both as {number}. Write '{number} or '{venue_id}, with the apostrophe, or edit a "
                f"copy of predictions.csv and keep its column {CHECKSUM_COLUMN}."
            )
