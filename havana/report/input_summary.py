"""Summarizes how the input was read, from the manifest of the views.

The report is made to be shared, and input files may be named by user id. The summary therefore copies selected
fields of the manifest, and none that holds a path, a file name or a value from a row.
"""

import re
from typing import Any, NamedTuple

from havana.common.inputs.column_aliases import ALL_ALIASES
from havana.common.inputs.rejection_reasons import HINTS
from havana.common.names import normalize_column_name, sort_by_count
from havana.storage.output import Manifest

MAX_FILE_GROUPS = 10
CUSTOM_COLUMN = "a custom column"
ROW_STATUS_TITLES = {
    "kept": "Kept",
    "duplicates": "Merged as duplicates",
    "merged": "In motion, or merged into a visit",
    "other_states": "Outside the selected states",
    "other_times": "Outside the selected period",
}


class FileGroup(NamedTuple):
    """Input files that have the same format and columns."""

    file_count: int
    content: str  # such as "check-ins", "GPS points" or "venues"
    format: str
    source_columns: dict[str, str]  # by standard column name
    time_formats: list[str]


class Rejection(NamedTuple):
    reason: str
    row_count: int
    remedy: str | None  # None for a reason that only an earlier release gave
    is_in_venue_table: bool


class InputSummary(NamedTuple):
    file_groups: list[FileGroup]  # the first MAX_FILE_GROUPS
    unlisted_file_count: int  # files in the remaining groups
    skipped_files_by_reason: dict[str, int]
    row_count: int
    rows_by_status: dict[str, int]
    rejections: list[Rejection]
    named_venue_count: int
    unvisited_venue_count: int  # venues without check-ins


def summarize_input(manifest: Manifest) -> InputSummary:
    """Return the file, row and venue counts in `manifest`. Older manifests lack `understood` and `skipped_files`."""
    row_counts = manifest["rows"]
    file_groups = [_describe_file_group(entry) for entry in manifest.get("understood", [])]
    rows_by_status = {title: row_counts[key] for key, title in ROW_STATUS_TITLES.items() if row_counts.get(key)}
    return InputSummary(
        file_groups=file_groups[:MAX_FILE_GROUPS],
        unlisted_file_count=sum(group.file_count for group in file_groups[MAX_FILE_GROUPS:]),
        skipped_files_by_reason=sort_by_count(manifest.get("skipped_files", {})),
        row_count=row_counts["read"],
        rows_by_status=rows_by_status | {"Rejected": row_counts["rejected"]},
        rejections=[
            Rejection(reason, row_count, HINTS.get(reason), key != "rejected")
            for key in ("rejected", "rejected_in_venue_tables")
            for reason, row_count in sort_by_count(manifest.get(key, {})).items()
        ],
        named_venue_count=manifest.get("named_venues", 0),
        unvisited_venue_count=manifest.get("unvisited_venues", 0),
    )


def _describe_file_group(entry: dict[str, Any]) -> FileGroup:
    source_columns = {column: _redact_column_name(name) for column, name in entry["columns"].items()}
    return FileGroup(len(entry["files"]), entry["holds"], entry["format"], source_columns, entry["times"])


def _redact_column_name(name: str) -> str:
    """Keep only recognized names. Any other may be data: a JSON key, or a first row that was saved as the header."""
    is_recognized = normalize_column_name(name) in ALL_ALIASES or re.fullmatch(r"column \d+", name)
    return name if is_recognized else CUSTOM_COLUMN
