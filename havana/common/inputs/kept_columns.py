"""Checks the value of --keep-columns against the headers of the input files."""

from collections.abc import Collection, Sequence

from havana.common.inputs.column_aliases import COLUMN_ALIASES
from havana.common.inputs.layout import Layout
from havana.common.names import normalize_column_name
from havana.common.venue_attributes import index_kept_columns
from havana.errors import UserError

LOCATION_COLUMNS = ("latitude", "longitude", "point")
# A column with one of these in its name encodes a location, although no reader parses it.
LOCATION_WORDS = (
    *("latitude", "longitude", "latlon", "latlng", "lonlat", "lnglat", "coord", "geom", "geojson", "wkt", "wkb"),
    *("bbox", "geohash", "pluscode", "quadkey", "h3", "s2cell", "easting", "northing"),
)


def check_kept_columns_exist(layouts: Collection[Layout], keep_columns: Sequence[str]) -> None:
    """Raise UserError if none of `layouts` has one of `keep_columns`."""
    for column, name in index_kept_columns(keep_columns).items():
        if not any(column in layout.columns for layout in layouts):
            raise UserError(f"no input file has the column {name!r}, which --keep-columns names. Check its spelling.")


def check_kept_columns_allowed(layouts: Collection[Layout], keep_columns: Sequence[str], is_masked: bool) -> None:
    """Raise UserError if one of `keep_columns` is a user id, or a location while `is_masked` by --mask-coordinates."""
    for column, name in index_kept_columns(keep_columns).items():
        if "user_id" in _find_roles(layouts, column, name):
            raise UserError(f"--keep-columns names {name!r}, which is a user id. No output may hold one. Remove it.")
        if is_masked and column in find_location_columns(layouts, keep_columns):
            raise UserError(
                f"--keep-columns names {name!r}, which would reveal the locations that --mask-coordinates hides. "
                "Remove it, or do not mask."
            )


def find_location_columns(layouts: Collection[Layout], keep_columns: Sequence[str]) -> list[str]:
    """Return the keys of `index_kept_columns` whose columns hold a location."""
    return [
        column
        for column, name in index_kept_columns(keep_columns).items()
        if _find_roles(layouts, column, name).intersection(LOCATION_COLUMNS)
        or any(word in normalize_column_name(name) for word in LOCATION_WORDS)
    ]


def _find_roles(layouts: Collection[Layout], column: str, name: str) -> set[str]:
    """Return the canonical columns that the header `name` is an alias of, or that a file reads from `column`."""
    key = normalize_column_name(name)
    return {role for role, groups in COLUMN_ALIASES.items() if key in " ".join(groups).split()} | {
        role for layout in layouts for role, header in layout.columns.items() if header == layout.columns.get(column)
    }
