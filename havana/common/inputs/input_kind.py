"""Tells from their columns whether files hold GPS points, stay points or check-ins. See docs/gps.md."""

from collections.abc import Collection

from havana.common.inputs.formats import Layouts
from havana.common.inputs.label_candidates import find_possible_label_columns, split_words
from havana.common.inputs.layout import InputOptions, Layout
from havana.common.names import format_truncated_list, normalize_column_name
from havana.common.venue_attributes import NAME
from havana.errors import UserError

TRACKINTEL_LOCATION_COLUMNS = {"venue_id": "locationid", "end_time": "finishedat"}
TRACKINTEL_TIME_COLUMNS = ("trackedat", "startedat")  # beside these, `id` is the index of the row


def has_venue_ids(layouts: Collection[Layout], options: InputOptions) -> bool:
    """Return whether check-in files with these `layouts` name the venue of each row."""
    return options.input_kind != "gps" and any("venue_id" in layout.columns for layout in layouts)


def may_have_per_user_ids(layouts: Collection[Layout], options: InputOptions) -> bool:
    """Return whether the venue ids are trackintel's locations, which by default belong to one user each."""
    is_from_trackintel = all(
        layout.has_location and normalize_column_name(layout.columns.get(column, "")) == name
        for layout in layouts
        for column, name in TRACKINTEL_LOCATION_COLUMNS.items()
    )
    return is_from_trackintel and "venue_id" not in options.columns and options.input_kind in (None, "staypoints")


def detect_input_kind(layouts: Layouts, options: InputOptions) -> str | None:
    """Return the --input-kind of files without venue ids, or None if only their times can tell.

    Raises:
        UserError: The columns are ambiguous.
    """
    if options.input_kind:
        return options.input_kind
    for file, layout in layouts.items():
        names = find_possible_label_columns(file, layout) + _list_other_id_columns(layout)
        if names and options.columns.get("venue_id") != "":
            raise create_ambiguous_kind_error(
                f"{file} has no column venue_id, and {format_truncated_list(names)} could be one. "
                "If so, pass --columns venue_id=NAME"
            )
    kinds = set(map(_get_plain_kind, layouts.values()))
    if "staypoints" in kinds and len(kinds) > 1:
        raise create_ambiguous_kind_error("only some input files have an end time, as stay points do")
    return kinds.pop() if len(kinds) == 1 else None


def create_ambiguous_kind_error(cause: str) -> UserError:
    return UserError(f"{cause}. For positions without venue ids, pass --input-kind gps, staypoints or checkins.")


def _get_plain_kind(layout: Layout) -> str | None:
    return "gps" if layout.is_track else "staypoints" if "end_time" in layout.columns else None


def _list_other_id_columns(layout: Layout) -> list[str]:
    """Return the columns that are no label, but may still identify a venue."""
    is_from_trackintel = normalize_column_name(layout.columns["time"]) in TRACKINTEL_TIME_COLUMNS
    return [
        name
        for name in layout.names
        if name == layout.columns.get(NAME)
        or (split_words(name) in (["id"], ["uuid"]) and not is_from_trackintel and name not in layout.columns.values())
    ]
