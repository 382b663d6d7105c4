"""Decides what each input file is for, and checks its columns. Every mistake found here costs no Spark start."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Self

from havana.common.inputs.column_aliases import VENUE_TABLE_ALIASES
from havana.common.inputs.columns import find_override_indices
from havana.common.inputs.formats import Layouts, inspect_file
from havana.common.inputs.formats.tracks import GEOLIFE_LABELS_FILE
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.input_kind import detect_input_kind, has_venue_ids, may_have_per_user_ids
from havana.common.inputs.kept_columns import check_kept_columns_exist
from havana.common.inputs.layout import InputOptions, Layout
from havana.common.inputs.listing import Listing, format_skipped_files, list_inputs
from havana.common.inputs.published import CATEGORY_NAMES_FILE, CATEGORY_TREE_FILE, VENUE_FILES, find_companion_files
from havana.common.inputs.small_tables import read_columns
from havana.common.names import format_truncated_list, normalize_column_name
from havana.common.venue_attributes import is_attribute
from havana.errors import UserError
from havana.storage.paths import map_concurrently

CHECKIN_COLUMNS = ("user_id", "venue_id", "time")
POSITION_COLUMNS = ("user_id", "time")
GPS_COLUMNS = (*POSITION_COLUMNS, "latitude", "longitude", "point", "date", "time_zone", "am_pm")
VENUE_COLUMNS = ("venue_id", "latitude", "longitude", "point", "category")
OUTPUT_COLUMNS = {"predicted_category", "suggested_category"}  # tell an earlier run's results from a venue table
MAX_SHOWN_COLUMNS = 30


@dataclass(frozen=True)
class InputPlan:
    checkins: Layouts
    venues: Layouts
    category_tree: InputFile | None
    skipped: Counter[str]  # the number of files for each reason
    input_kind: str | None = None  # of positions, once it is known

    @property
    def has_venue_ids(self) -> bool:
        return any("venue_id" in layout.columns for layout in self.checkins.values())

    def as_positions(self, input_kind: str | None) -> Self:
        """Return the plan that reads the check-in files as positions of `input_kind`, without any venue id."""
        checkins = {
            file: layout.select_columns(GPS_COLUMNS if input_kind == "gps" else layout.columns.keys() - {"venue_id"})
            for file, layout in self.checkins.items()
        }
        return replace(self, checkins=checkins, input_kind=input_kind)


def plan_inputs(listing: Listing, options: InputOptions, dataframe: Layouts | None = None) -> InputPlan:
    """Return the role and the layout of each file in `listing` and in `options.venues`.

    Args:
        listing: The inputs that the user named.
        options: How to open them.
        dataframe: The layout of check-ins that are in no file.
    """
    venue_listing = list_inputs(options.venues)
    skipped = listing.skipped + venue_listing.skipped
    layouts = _inspect_files(listing.files, options, skipped) | (dataframe or {})
    companions = [file for file in layouts if file.name in (CATEGORY_NAMES_FILE, CATEGORY_TREE_FILE)]
    layouts = {file: layout for file, layout in layouts.items() if file not in companions}
    named_venues = _inspect_files(venue_listing.files, options, skipped)
    if not _has_json((layouts | named_venues).values()):
        check_overrides_exist((layouts | named_venues).values(), options)

    venues = {file: layout for file, layout in layouts.items() if file in named_venues or is_venue_table(file, layout)}
    others = {file: layout for file, layout in layouts.items() if file not in venues}
    checkins = {file: layout for file, layout in others.items() if _may_hold_checkins(layout)} or others or layouts
    checkins = _drop_unrelated_files(checkins, options)
    if not checkins:
        reasons = f" Skipped: {format_skipped_files(skipped)}." if skipped else ""
        raise UserError(f"no input file holds check-ins.{reasons} See docs/input.md for the supported formats.")
    usable = {file: layout for file, layout in named_venues.items() if file.is_explicit or "venue_id" in layout.columns}
    venues |= usable or named_venues
    unused_count = len(others.keys() - checkins.keys()) + len(named_venues.keys() - venues.keys())
    skipped += Counter({"a table or text with neither check-ins nor venues": unused_count})

    if not any(layout.has_location for layout in venues.values()):
        unlocated = [file for file, layout in checkins.items() if not layout.has_location]
        venues |= _inspect_files(find_companion_files(unlocated, *VENUE_FILES), options, skipped)
    has_venue_locations = any(layout.has_location for layout in venues.values())
    is_located = options.input_kind == "gps" or all(layout.has_location for layout in checkins.values())
    if is_located and not has_venue_ids(checkins.values(), options):
        _check_positions(checkins, venues, options)
    else:
        for file, layout in sorted(checkins.items(), key=lambda item: "user_id" in item[1].columns):
            _check_columns(file, layout, CHECKIN_COLUMNS, is_location_optional=has_venue_locations)
        for file, layout in venues.items():
            has_values = "category" in layout.columns or _has_attributes(layout)
            is_id_optional = layout.has_location and may_have_per_user_ids(checkins.values(), options)
            _check_columns(file, layout, [] if is_id_optional else ["venue_id"], is_location_optional=has_values)
    if not _has_json((checkins | venues).values()):
        check_kept_columns_exist((checkins | venues).values(), options.keep_columns)

    trees = [file for file in companions if file.name == CATEGORY_TREE_FILE]
    name_tables = [file for file in companions if file.name == CATEGORY_NAMES_FILE]
    return InputPlan(
        {file: _add_category_names(file, layout, name_tables) for file, layout in checkins.items()},
        {file: _add_category_names(file, keep_venue_columns(layout), name_tables) for file, layout in venues.items()},
        next(iter(trees + find_companion_files(list(venues), CATEGORY_TREE_FILE)), None),
        skipped,
    )


def check_overrides_exist(layouts: Iterable[Layout], options: InputOptions) -> None:
    """Raise UserError if --columns names a column that none of `layouts` has."""
    layouts = set(layouts)
    for column, override in options.columns.items():
        if override and layouts and not any(find_override_indices(layout, override) for layout in layouts):
            raise UserError(f"no input file has the column {override!r}, which --columns names for {column}.")


def keep_venue_columns(layout: Layout) -> Layout:
    """Return `layout` without the columns that a venue table does not use."""
    # A user id serves only to detect an attribute that follows the user.
    columns = {*VENUE_COLUMNS, *filter(is_attribute, layout.columns), *["user_id"] * _has_attributes(layout)}
    return layout.select_columns(columns)


def _has_attributes(layout: Layout) -> bool:
    return any(map(is_attribute, layout.columns))


def _has_json(layouts: Iterable[Layout]) -> bool:
    """The keys of JSON are complete only once Spark has scanned the file."""
    return any(layout.format.startswith("json") for layout in layouts)


def _inspect_files(files: list[InputFile], options: InputOptions, skipped: Counter[str]) -> Layouts:
    """Return the layouts of the tables in `files`, and add the unsupported ones to `skipped`."""
    layouts = Layouts()
    for file_layouts, file_skipped in map_concurrently(lambda file: inspect_file(file, options), files):
        layouts |= file_layouts
        skipped.update(file_skipped)
    return layouts


def _may_hold_checkins(layout: Layout) -> bool:
    """Such a file is read or refused, but never skipped as a README or a list of friends is."""
    columns = layout.parsed_columns
    return layout.contains_times or columns > {"time"} or columns >= {"user_id", "venue_id"}


def _drop_unrelated_files(checkins: Layouts, options: InputOptions) -> Layouts:
    """Drop the tracks that merely lie beside check-ins, and GeoLife's travel modes."""
    if has_venue_ids(checkins.values(), options):
        return {file: layout for file, layout in checkins.items() if file.is_explicit or not layout.is_track}
    if any(layout.format == "plt" for layout in checkins.values()):
        return {file: layout for file, layout in checkins.items() if file.name != GEOLIFE_LABELS_FILE}
    return checkins


def _check_positions(positions: Layouts, venues: Layouts, options: InputOptions) -> None:
    """Venues are matched by their location, so neither side needs an id."""
    required = [*POSITION_COLUMNS, *["end_time"] * (options.input_kind == "staypoints")]
    for file, layout in positions.items():
        _check_columns(file, layout, required, is_location_optional=False)
    if not _has_json(positions.values()):
        detect_input_kind(positions, options)
    has_locations = any(layout.has_location for layout in venues.values())
    for file, layout in venues.items():
        _check_columns(file, layout, [], is_location_optional=has_locations and "venue_id" in layout.columns)


def is_venue_table(file: InputFile, layout: Layout) -> bool:
    """Return whether `file` lists venues, and not visits."""
    if "user_id" in layout.columns or "venue_id" not in layout.columns or OUTPUT_COLUMNS & set(layout.names):
        return False
    if any(fnmatchcase(file.name, pattern) for pattern in VENUE_FILES):
        return True
    # A table of `id,name` may as well list users.
    has_plain_id = normalize_column_name(layout.columns["venue_id"]) in VENUE_TABLE_ALIASES["venue_id"]
    has_values = layout.has_location or "category" in layout.columns or (_has_attributes(layout) and not has_plain_id)
    return has_values and not _may_hold_checkins(layout)


def _add_category_names(file: InputFile, layout: Layout, name_tables: list[InputFile]) -> Layout:
    id_column = normalize_column_name(layout.columns.get("category", ""))
    if not id_column.endswith("id") or not (tables := find_companion_files([file], CATEGORY_NAMES_FILE) + name_tables):
        return layout
    columns = read_columns(tables[0], {"categoryid": ["categoryid", id_column, "id"], "name": ["name"]})
    pairs = {pair for pair in zip(columns["categoryid"], columns["name"], strict=True) if pair[0]}
    if len(dict(pairs)) < len(pairs):
        raise UserError(f"{tables[0]} gives one category id two names. Keep one.")
    return replace(layout, category_names=tuple(sorted(pairs)))


def _check_columns(file: InputFile, layout: Layout, required: Iterable[str], is_location_optional: bool) -> None:
    if not layout.names:
        raise UserError(f"{file} is empty. Export or download it again.")
    missing = [column for column in required if column not in layout.columns]
    missing_axes = [column for column in ("latitude", "longitude") if column not in layout.columns]
    if not layout.has_location and (len(missing_axes) == 1 or not is_location_optional):
        missing += missing_axes
    if missing:
        raise UserError(f"{file} has no column {', '.join(missing)}. {_format_column_hint(layout, missing)}")


def _format_column_hint(layout: Layout, missing: list[str]) -> str:
    if len(layout.parsed_columns) < 2:  # its names may be the values of a check-in, so they are not shown
        return (
            "Name its columns with --columns user_id=NAME,…, or by number if it has no header: user_id=1,…. "
            "Text must be separated by commas, semicolons, tabs or bars. See docs/input.md for the other formats."
        )
    names = format_truncated_list(list(filter(None, layout.names)), MAX_SHOWN_COLUMNS)
    hint = f"Its columns are {names}. Choose with --columns {missing[0]}=NAME."
    if "latitude" in missing or "user_id" in missing:
        hint += " A table of venues goes with --venues, beside the check-ins."
    if missing == ["venue_id"] and "user_id" in layout.columns:
        hint += " Files with and without venue ids go together only with --input-kind gps, which ignores the ids."
    return hint
