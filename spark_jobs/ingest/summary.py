"""Describes how the input was understood, for the log and the manifest. Files appear only by their aliases."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from havana.common.inputs.formats.header import SEPARATORS
from havana.common.inputs.label_candidates import find_possible_label_columns
from havana.common.inputs.layout import Layout
from havana.common.inputs.plan import InputPlan
from havana.common.names import format_counts, format_truncated_list, normalize_category
from havana.common.taxonomy import Taxonomy
from havana.common.venue_attributes import KEPT_PREFIX, NAME
from havana.errors import log

MAX_LOGGED_FILES = 3
ROLES: dict[str | None, str] = {"gps": "GPS points", "staypoints": "stay points"}  # by the kind of input


def describe_inputs(plan: InputPlan, time_forms: dict[int, set[tuple[str, bool]]]) -> list[dict[str, Any]]:
    """Log one line per kind of file, and return the same as the manifest's `understood`.

    Args:
        plan: The files that were read.
        time_forms: By the index of a check-in file, each format of its times, and whether that is local time.
    """
    groups: dict[tuple[Any, ...], list[str]] = defaultdict(list)
    label_candidates: dict[tuple[Any, ...], dict[str, None]] = defaultdict(dict)  # an ordered set per group
    for role, layouts, forms in (
        (ROLES.get(plan.input_kind, "check-ins"), plan.checkins, time_forms),
        ("venues", plan.venues, {}),
    ):
        for index, (file, layout) in enumerate(layouts.items()):
            times = sorted(
                f"{form}, as {'local time at the venue' if is_local else 'instants'}"
                for form, is_local in forms.get(index, ())
            )
            columns = tuple(item for item in layout.columns.items() if not item[0].startswith(KEPT_PREFIX))
            key: tuple[Any, ...] = (role, _describe_format(layout), columns, tuple(times))
            groups[key].append(file.alias)
            label_candidates[key] |= dict.fromkeys(find_possible_label_columns(file, layout))

    descriptions = []
    for key, aliases in groups.items():
        role, file_format, columns, times = key
        log.info(
            "%-13s %s as %s (%s): %s%s",
            *("read", format_truncated_list(aliases, MAX_LOGGED_FILES), role, file_format),
            ", ".join(column if name == column else f"{column}={name}" for column, name in columns),
            f". Times: {'; '.join(times)}" if times else "",
        )
        descriptions.append(
            {"files": aliases, "holds": role, "format": file_format, "columns": dict(columns), "times": times}
            | ({"possible_label_columns": list(label_candidates[key])} if label_candidates[key] else {})
        )
    return descriptions


def add_excluded_names(
    descriptions: list[dict[str, Any]], plan: InputPlan, excluded_names: Mapping[int, str]
) -> list[dict[str, Any]]:
    """Return `descriptions` with each left-out `name` moved from `columns` to `excluded_columns`, and log it.

    Args:
        descriptions: The result of `describe_inputs`. An entry is split if its files differ in this.
        plan: The files that were read.
        excluded_names: The reason by the index of a file among the check-ins, followed by the venue tables.
    """
    aliases = [file.alias for file in (*plan.checkins, *plan.venues)]
    reasons = {aliases[index]: str(reason) for index, reason in excluded_names.items()}
    result = []
    for description in descriptions:
        aliases_by_reason = defaultdict(list)
        for alias in description["files"]:
            aliases_by_reason[reasons.get(alias) if NAME in description["columns"] else None].append(alias)
        for reason, files in aliases_by_reason.items():
            entry: dict[str, Any] = description | {"files": files, "columns": dict(description["columns"])}
            if reason:
                header = entry["columns"].pop(NAME)
                entry["excluded_columns"] = {header: reason}
                file_list = format_truncated_list(files, MAX_LOGGED_FILES)
                log.warning("warning: the column %s of %s is left out, because it %s.", header, file_list, reason)
            result.append(entry)
    return result


def describe_classes(category_counts: dict[str, int], taxonomy: Taxonomy | None, venue_count: int) -> str:
    """Return the number of venues in each class, from `category_counts` under `taxonomy`, as a log line."""
    class_counts: Counter[str] = Counter()
    for category, count in category_counts.items():
        if class_name := taxonomy.get(normalize_category(category)) if taxonomy else category:
            class_counts[class_name] += count
    totals = f"{len(class_counts):,} on {class_counts.total():,} of {venue_count:,} venues"
    return f"{totals}: {format_counts(class_counts)}" if class_counts else totals


def _describe_format(layout: Layout) -> str:
    parts = [layout.title]
    if layout.format == "csv":
        parts += [SEPARATORS[layout.dialect.separator], layout.encoding]
    if len(layout.dialect.header_rows) > 1:
        parts.append(f"header in row {len(layout.dialect.header_rows)}")
    if layout.crs:
        parts.append("converted to WGS84")
    if layout.category_names:
        parts.append("categories named by their table")
    return ", ".join(parts)
