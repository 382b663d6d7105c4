"""Published data sets whose files have no header, or come with other files."""

import re
from fnmatch import fnmatchcase
from typing import NamedTuple

from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Dialect, Layout
from havana.storage.paths import list_children, map_concurrently

# These are read without being named, if they are beside the check-ins.
VENUE_FILES = ("gowalla_spots_subset*", "*POIs.txt*")
CATEGORY_NAMES_FILE = "category_name.csv"
CATEGORY_TREE_FILE = "gowalla_category_structure.json"
COMPANION_FILES = (*VENUE_FILES, CATEGORY_NAMES_FILE, CATEGORY_TREE_FILE)


class HeaderlessFormat(NamedTuple):
    """A tab-separated format that is recognised by its rows."""

    title: str
    field_patterns: dict[str, str]
    encoding: str = "utf-8"


_ID, _NUMBER, _TEXT = r"[\w-]+", r"-?[\d.e-]+", r"[^\t]*"
_ISO_TIME = r"\d{4}-\d\d-\d\d[T ][\d:.]+(Z|\+00:00)"
_TWITTER_TIME = r"\w{3} \w{3} \d\d [\d:]{8} \+0000 \d{4}"
_POINT = {"latitude": _NUMBER, "longitude": _NUMBER}
HEADERLESS_FORMATS = (
    HeaderlessFormat("SNAP", {"user": _ID, "time": _ISO_TIME, **_POINT, "location id": _ID}),
    HeaderlessFormat(
        "TSMC2014",
        {"user": _ID, "venue": _ID, "category id": _TEXT, "category": _TEXT, **_POINT}
        | {"offset": _NUMBER, "UTC time": _TWITTER_TIME},
        "latin-1",
    ),
    HeaderlessFormat("TIST2015", {"user": _ID, "venue": _ID, "UTC time": _TWITTER_TIME, "offset": _NUMBER}),
    HeaderlessFormat("TIST2015", {"venue": _ID, **_POINT, "category": _TEXT, "country": "[A-Z]{2}"}),
)


def match_headerless_format(lines: list[str]) -> Layout | None:
    """Return the layout of the published format that most of the first `lines` of a file match."""
    if not lines or not re.search(r"\t-?\d", lines[0]):  # a header holds no number
        return None
    for title, field_patterns, encoding in HEADERLESS_FORMATS:
        row_pattern = re.compile("\t".join(field_patterns.values()))
        if 2 * sum(bool(row_pattern.fullmatch(line.strip())) for line in lines) > len(lines):
            dialect = Dialect(separator="\t", is_quoted=False)
            return Layout("csv", title, tuple(field_patterns), encoding=encoding, dialect=dialect)
    return None


def find_companion_files(files: list[InputFile], *patterns: str) -> list[InputFile]:
    """Return the files that match one of the glob `patterns` in a directory of `files`."""
    directories = {file.path.parent for file in files}
    paths = [path for children in map_concurrently(list_children, directories) for path in children]
    matches = {path: pattern for pattern in patterns for path in paths if fnmatchcase(path.name, pattern)}
    return [InputFile(path, f"{matches[path]} #{index}") for index, path in enumerate(sorted(matches, key=str), 1)]
