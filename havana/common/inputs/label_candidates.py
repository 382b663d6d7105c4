"""Finds the columns that are not read and could hold a label. Only names are examined, never values."""

import re

from havana.common.inputs.column_aliases import ALL_ALIASES, COLUMN_ALIASES
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Layout
from havana.common.names import normalize_column_name
from havana.common.venue_attributes import KEPT_PREFIX

CATEGORY_ALIASES = set(" ".join(COLUMN_ALIASES["category"]).split())
NON_LABEL_ALIASES = (ALL_ALIASES | {"isactivity"}) - CATEGORY_ALIASES - {"venue", "place", "poi", "spot", "zone"}
# A name that ends with one of these words is a time, a measurement or a part of an address.
NON_LABEL_LAST_WORDS = {
    *("at", "time", "timestamp", "date", "datetime", "utc", "year", "month", "day", "weekday", "hour", "duration"),
    *("count", "accuracy", "altitude", "elevation", "speed", "distance", "meters", "metres", "minutes", "seconds"),
    *("latitude", "longitude", "lat", "lon", "lng", "geohash", "address", "street", "city", "country", "postcode"),
    *("zip", "phone", "email", "url", "website"),
    *("acc", "alt", "ele", "height", "bearing", "heading", "course", "hdop", "vdop", "pdop", "satellites", "battery"),
}
# A name that consists of these words identifies a row. Any other id, such as `sector_id`, may encode a label.
ROW_ID_WORDS = {
    *("id", "uuid", "index", "unnamed", "row", "record", "checkin", "visit", "trajectory", "corrupt"),
    *("fid", "tid", "track", "trip", "tripleg", "staypoint", "prev", "next"),
}
PANDAS_INDEX_PREFIX = "__index_level_"
# The key of a nested JSON object may be a user id. It is shown only if it, or its parent, matches this pattern.
SCHEMA_KEY_PATTERN = re.compile(
    r"(venue|place|poi|spot|location|tags|properties|amenity|shop|leisure|tourism|sector|kind|class|label)"
    r"|\w*(type|[ck]ategor)[a-z]*"
)


def find_possible_label_columns(file: InputFile, layout: Layout) -> list[str]:
    """Return the columns of `file` that are not read as a canonical column and could be a label.

    Each is spelled as --columns takes it: by name, or by number in a file without a header. The JSON keys that may be
    data are replaced by one `parent.*`.
    """
    used_indices = {index for column, index in layout.column_indices if not column.startswith(KEPT_PREFIX)}
    candidates = []
    for index, name in enumerate(layout.names + layout.partition_keys):
        if index in used_indices or not _could_be_label(name):
            continue
        if index >= len(layout.names):
            if not (file.partition_values[name] or "").strip("="):  # the directory may be a user id in Base64
                continue
        elif layout.is_numbered:
            name = str(index + 1)
        elif layout.format.startswith("json"):
            name = _redact_nested_key(name)
        candidates.append(name)
    return list(dict.fromkeys(candidates))


def split_words(name: str) -> list[str]:
    """Split the column name `sectorID` or `sector_id_2` into `sector` and `id`."""
    return [word.lower() for word in re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))]


def _could_be_label(name: str) -> bool:
    words = split_words(name)
    if not words or normalize_column_name(name) in NON_LABEL_ALIASES or words[-1] in NON_LABEL_LAST_WORDS:
        return False
    return not (ROW_ID_WORDS.issuperset(words) or name.startswith(PANDAS_INDEX_PREFIX))


def _redact_nested_key(name: str) -> str:
    """Return the dotted `name`, cut off at the first nested key that may be data. See `SCHEMA_KEY_PATTERN`."""
    keys = name.split(".")
    is_schema_key = [bool(SCHEMA_KEY_PATTERN.fullmatch(normalize_column_name(key))) for key in keys]
    for depth in range(1, len(keys)):
        if not (is_schema_key[depth] or is_schema_key[depth - 1]):
            return ".".join([*keys[:depth], "*"])
    return name
