"""Leaves out the date partitions that end before --since, without opening their files.

Later partitions are read whatever --until says: a partition may be named by the day of its export, and hold older rows.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from typing import NamedTuple, TypeVar

from havana.common.inputs.formats import inspect_file
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.lakehouse import open_delta_table
from havana.common.inputs.layout import InputOptions
from havana.common.inputs.listing import Listing, list_inputs
from havana.common.inputs.plan import is_venue_table
from havana.errors import UserError

Key = TypeVar("Key")

DATE_KEY = r"_?(?:(?:event|checkin|visit|local|utc|partition|ingest|ingestion|load|export)_?)?(?:date|day|dt|ds|month)"
PARTITION_PATTERNS = (
    rf"/(?:year=\d+/(?:month=\d+/)?)?{DATE_KEY}=(\d{{4}})-?(\d\d)(?:-?(\d\d))?/",
    r"/year=(\d{4})/(?:month=(\d\d?)/(?:day=(\d\d?)/)?)?",
    r"/(\d{4})[-/](\d\d)[-/](\d\d)/",
)
SERIAL_NUMBER = re.compile(r"[\da-f-]{8,}|\d+")  # or a UUID
TIME_ZONE_MARGIN = timedelta(days=1)  # a partition's date and --since may be in different zones
SKIP_REASON = "a date partition before --since"


class Partition(NamedTuple):
    table: str  # the directory above it, and the form of its name
    first_day: date
    file_kind: str  # the rest of the path, without serial numbers. It tells checkins.csv from venues.csv


def list_period_inputs(inputs: Sequence[str], options: InputOptions) -> Listing:
    """Return `list_inputs(inputs)` without the check-in files whose partition ends before `options.since`."""
    listing = list_inputs(inputs)
    if not options.since:
        return listing
    first_day = date.fromisoformat(options.since.partition("T")[0])
    partitions = {file: partition for file in listing.files if (partition := _parse_partition(str(file.path)))}
    excluded_files = _select_partitions_before(partitions, first_day)
    groups: dict[tuple[str, str], list[InputFile]] = defaultdict(list)
    for file, partition in sorted(partitions.items(), key=lambda item: item[1].first_day, reverse=True):
        groups[partition.table, partition.file_kind].append(file)
    for group in groups.values():
        if not excluded_files.isdisjoint(group) and _contains_venue_table(group, options):
            excluded_files.difference_update(group)
    files = [_filter_delta_table(file, first_day, options) for file in listing.files if file not in excluded_files]
    return Listing(files, listing.skipped + Counter({SKIP_REASON: len(excluded_files)}))


def _filter_delta_table(file: InputFile, first_day: date, options: InputOptions) -> InputFile:
    """Return `file` with a predicate, if it is a Delta table with partitions before `first_day`."""
    if file.delta_version is None:
        return file
    table = open_delta_table(file)
    for column in table.metadata().partition_columns:
        values = {str(partition[column]) for partition in table.partitions()}
        values = {value for value in values if re.fullmatch(r"\w+=[\d-]+", f"{column}={value}")}  # safe in SQL
        partitions = {value: partition for value in values if (partition := _parse_partition(f"/{column}={value}/"))}
        excluded_values = _select_partitions_before(partitions, first_day)
        if excluded_values and not _contains_venue_table([file], options):
            literals = ", ".join(f"'{value}'" for value in sorted(excluded_values))
            return replace(file, delta_predicate=f'"{column}" IS NULL OR "{column}" NOT IN ({literals})')
    return file


def _select_partitions_before(partitions: Mapping[Key, Partition], first_day: date) -> set[Key]:
    """Return the keys of the `partitions` whose rows all precede `first_day`.

    A name gives only the first day, as of a week or a backfill, so a partition lasts until the next one of its table.
    """
    boundaries: dict[str, date] = defaultdict(lambda: date.min)
    for partition in partitions.values():
        if partition.first_day <= first_day - TIME_ZONE_MARGIN:
            boundaries[partition.table] = max(boundaries[partition.table], partition.first_day)
    return {key for key, partition in partitions.items() if partition.first_day < boundaries[partition.table]}


def _parse_partition(path: str) -> Partition | None:
    for pattern in PARTITION_PATTERNS:
        for match in reversed(list(re.finditer(pattern, path, re.IGNORECASE))):
            with suppress(ValueError):
                first_day = date(*(int(field or 1) for field in match.groups()))
                table = path[: match.start()] + re.sub(r"\d", "", match[0])
                return Partition(table, first_day, SERIAL_NUMBER.sub("", path[match.end() :]))
    return None


def _contains_venue_table(files: list[InputFile], options: InputOptions) -> bool:
    """Judge by the first of `files` with known columns. A venue table has no times, so its old partitions apply."""
    for file in files:
        with suppress(UserError):  # `plan_inputs` reports it, if the file is in the period
            if layouts := [item for item in inspect_file(file, options)[0].items() if item[1].stored_indices]:
                return any(is_venue_table(*item) for item in layouts)
    return False
