"""The attributes of a venue: its name, and the columns of --keep-columns. No attribute affects a row's validity."""

import re
from collections.abc import Sequence

from havana.common.names import normalize_column_name, normalize_whitespace

NAME = "name"
PRIVATE_PLACE = "private_place"  # the column of `venues` that marks a home or a workplace
KEPT_PREFIX = "kept_"
COLLISION_PREFIX = "input_"
MAX_VENUE_NAME_CHARACTERS = 200
MAX_KEPT_VALUE_CHARACTERS = 1000
# In the letter case that programs write, because `Nan` and `Nat` are names.
MISSING_ATTRIBUTES = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N")
# Control characters other than whitespace, the zero-width space, direction marks and the BOM. Joiners are spelling.
CONTROL_PATTERN = re.compile("[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
# The columns of `venues` and of the outputs, and those that --labels reads in a copy of an output.
RESERVED_COLUMNS = (
    *("venue_id", "name", "state", "latitude", "longitude", "geometry", "time_zone", "category", "checkins", "users"),
    *("median_dwell_s", "hours", "venue_index", "partition", "predicted_category", "confidence", "likely_categories"),
    *("predicted_fine_category", "fine_confidence", "suggested_category", "label_probability", "row_checksum"),
    *("new_category", "correct_category", "corrected_category", "label", "class", "selected_for", PRIVATE_PLACE),
)


def is_attribute(column: str) -> bool:
    """Return whether the canonical `column` is `name` or one of `index_kept_columns`."""
    return column == NAME or column.startswith(KEPT_PREFIX)


def index_kept_columns(keep_columns: Sequence[str]) -> dict[str, str]:
    """Return each name in `keep_columns` by its canonical column: `kept_0`, `kept_1` and so on."""
    return {f"{KEPT_PREFIX}{index}": name for index, name in enumerate(keep_columns)}


def choose_output_names(keep_columns: Sequence[str], has_taxonomy: bool) -> dict[str, str]:
    """Return the output name of each column of `index_kept_columns`. A reserved name gets `COLLISION_PREFIX`.

    Args:
        keep_columns: The value of --keep-columns.
        has_taxonomy: Whether the outputs have a `fine_category` of their own.
    """
    reserved = {normalize_column_name(name) for name in (*RESERVED_COLUMNS, *["fine_category"] * has_taxonomy)}
    output_names = {}
    for column, name in index_kept_columns(keep_columns).items():
        while normalize_column_name(name) in reserved or name.lower().startswith("p_"):
            name = COLLISION_PREFIX + name
        reserved.add(normalize_column_name(name))
        output_names[column] = name
    return output_names


def normalize_attribute(column: str, value: str) -> str | None:
    """Return `value` in NFC, with single spaces, no control character and the length limit of `column`, or None."""
    limit = MAX_VENUE_NAME_CHARACTERS if column == NAME else MAX_KEPT_VALUE_CHARACTERS
    text = normalize_whitespace(CONTROL_PATTERN.sub("", value))[:limit].rstrip()
    return None if text in MISSING_ATTRIBUTES else text
