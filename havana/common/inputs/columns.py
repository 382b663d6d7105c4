"""Matches the column names of a file to the canonical columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from havana.common.inputs.column_aliases import ALL_ALIASES, COLUMN_ALIASES, VENUE_TABLE_ALIASES
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import InputOptions, Layout
from havana.common.names import normalize_column_name
from havana.common.venue_attributes import NAME, index_kept_columns
from havana.errors import UserError

MAX_COLUMNS = 2000
# A partition such as date=2024-02-01, y=2024 or x=23 holds a period or a tile, not the value of each row.
STORED_ONLY_COLUMNS = ("time", "end_time", "latitude", "longitude", "point", NAME)


def count_known_columns(names: Sequence[str], options: InputOptions) -> int:
    """Return how many of `names` are aliases, or are named in --columns or --keep-columns of `options`."""
    overrides = (*options.columns.values(), *options.keep_columns)
    choices = (name for text in overrides for name in text.split("|") if not name.isdigit())
    return len(set(map(normalize_column_name, names)) & (ALL_ALIASES | set(map(normalize_column_name, choices))) - {""})


def find_override_indices(layout: Layout, override: str) -> list[int]:
    """Return the indices of the columns that one value of --columns selects.

    Args:
        layout: Of the file.
        override: Names separated by `|`, of which the first that the file has counts. A number counts from 1, but
            only in a file without a header.
    """
    names = layout.names + layout.partition_keys
    for choice in filter(None, override.split("|")):
        for normalize in (str, normalize_column_name):
            if indices := [index for index, name in enumerate(names) if normalize(name) == normalize(choice)]:
                return indices
        if layout.is_numbered and choice.isdecimal() and 0 < int(choice) <= len(layout.names):
            return [int(choice) - 1]
    return []


def match_columns(file: InputFile, layout: Layout, options: InputOptions, **more_overrides: str) -> Layout:
    """Return `layout` with the partition keys of `file`, and the index of each canonical column that it has.

    Args:
        file: The file of `layout`.
        layout: Its `names` are matched.
        options: Its `columns` and `keep_columns` apply.
        **more_overrides: Entries that are added to `options.columns`.
    """
    overrides: Mapping[str, str] = {**options.columns, **more_overrides}
    if len(layout.names) > MAX_COLUMNS:
        raise UserError(f"{file} has {len(layout.names):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")
    stored_keys = set(map(normalize_column_name, layout.names))
    partition_keys = tuple(key for key in file.partition_values if normalize_column_name(key) not in stored_keys)
    layout = replace(layout, partition_keys=partition_keys)

    candidates = {column: find_override_indices(layout, override) for column, override in overrides.items()}
    for column, ranks in COLUMN_ALIASES.items():
        # `venue_id=` turns check-ins into positions, whose POIs keep their ids.
        is_left_out = overrides.get(column) == "" and (column != "venue_id" or bool(candidates.get("user_id")))
        if candidates.get(column) or is_left_out:
            continue
        if not candidates.get("user_id"):
            ranks = (*ranks, *VENUE_TABLE_ALIASES.get(column, ()))
        if column == "point" and candidates["latitude"] and candidates["longitude"]:
            continue
        used_indices = {index for indices in candidates.values() for index in indices}
        candidates[column] = _find_alias_indices(layout, column, ranks, used_indices)

    names = layout.names + partition_keys
    for column, indices in candidates.items():
        if len(indices) > 1 and column != NAME:  # a name is optional, so the first applies
            raise UserError(
                f"{file} has more than one column for {column}: {' and '.join(names[index] for index in indices)}. "
                f"Choose with --columns {column}=NAME, or rename one."
            )
    matched = {column: candidates[column][0] for column in COLUMN_ALIASES if candidates.get(column)}
    if len(set(matched.values())) < len(matched):
        raise UserError(f"--columns maps one column of {file} to two canonical columns. Give each its own.")
    for column, name in index_kept_columns(options.keep_columns).items():  # it may be a canonical column too
        if indices := find_override_indices(layout, name):
            matched[column] = indices[0]
    return replace(layout, column_indices=tuple(matched.items()))


def _find_alias_indices(layout: Layout, column: str, ranks: Sequence[str], used_indices: set[int]) -> list[int]:
    """Return the unused columns of the best rank. Within a rank, a stored column precedes a partition key."""
    names = layout.names + (() if column in STORED_ONLY_COLUMNS else layout.partition_keys)
    keys = {index: normalize_column_name(name) for index, name in enumerate(names) if index not in used_indices}
    for aliases in map(str.split, ranks):
        if indices := [index for index, key in keys.items() if key in aliases]:
            return [index for index in indices if index < len(layout.names)] or indices
    return []
