"""Corrections from --labels, which override the categories of the views. See docs/labels.md."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa

from havana.common.names import (
    MISSING_CATEGORIES,
    count_values,
    format_counts,
    format_truncated_list,
    normalize_category,
    normalize_whitespace,
)
from havana.common.taxonomy import Taxonomy
from havana.data.label_rows import CHECKSUM_COLUMN, read_label_rows, resolve_venue_ids, select_categories
from havana.data.row_checksums import find_verified_edits, parse_checksum
from havana.data.spreadsheet_text import normalize_field, unescape_field
from havana.data.unverified_edits import find_unverified_edits
from havana.data.views import Views
from havana.errors import UserError, log
from havana.storage.paths import StoragePath, parse_path

Corrections = dict[str, str]  # from a venue id to its category, or to "" for no label


def read_corrections(
    source: str, views: Views, taxonomy: Taxonomy | None, earlier: Corrections, classes: Sequence[str] = ()
) -> Corrections:
    """Return `earlier`, updated with the corrections in the file `source`.

    In a copy of predictions.csv or of a review list, only edited rows count. In any other table, every row with a
    category counts.

    Args:
        source: Path of a CSV file or a workbook.
        views: The views whose venues are corrected.
        taxonomy: If given, it must contain every corrected category.
        earlier: The corrections of a stored model and of earlier files.
        classes: The value of --classes.
    """
    path, venues = parse_path(source), views.read_table("venues", "venue_id", "category")
    rows = [(row, parse_checksum(row)) for row in read_label_rows(path, views.kept_columns)]
    edits, repeated = find_verified_edits(path, [(row, checksum) for row, checksum in rows if checksum], venues)

    other_rows = [row for row, checksum in rows if not checksum and (row.category or row.new_category)]
    other_rows = resolve_venue_ids(path, other_rows, venues)
    categories = select_categories(venues, [*dict(edits + repeated), *(row.venue_id for row in other_rows)])
    unverified_rows = []
    for row in other_rows:
        if row.output_fields and row.venue_id in categories:
            unverified_rows.append(row)
        else:
            edits.append((row.venue_id, row.new_category or row.category))
    if unverified_rows:
        edits += find_unverified_edits(path, unverified_rows, venues, taxonomy, earlier, views.directory.parent)

    is_output_copy = any(row.output_fields for row, _ in rows)
    if not edits and not repeated:
        if is_output_copy:
            raise UserError(f"{path} changes no label. Edit its column `category`, or add a column `new_category`.")
        raise UserError(f"{path} labels no venue of the views. Fill in its column `category`.")
    if absent_ids := [venue_id for venue_id, _ in edits if venue_id not in categories]:
        _report_absent_venues(path, absent_ids, len(edits), venues, [row.venue_id for row, _ in rows])

    known_names = [*count_values(venues["category"]), *earlier.values(), *classes]
    edited, carried_over = (
        _resolve_categories(path, [pair for pair in pairs if pair[0] in categories], known_names, taxonomy)
        for pairs in (edits, repeated)
    )
    corrections = carried_over | edited
    changed_ids = [
        venue_id
        for venue_id, name in corrections.items()
        if _get_class(name, taxonomy) != _get_class(categories[venue_id], taxonomy)
    ]
    log.info("%s changes %s labels, of the %s that it gives.", path, f"{len(changed_ids):,}", f"{len(corrections):,}")
    if not is_output_copy and 2 * len(changed_ids) < len(corrections):
        log.warning(
            "warning: most rows of %s repeat the input's label, and each will override a later change of the input. "
            "If it is a copy of an output, keep the column %s. The rows that change a label now: %s.",
            *(path, CHECKSUM_COLUMN, format_truncated_list(changed_ids) or "none"),
        )
    return carried_over | earlier | edited


def _report_absent_venues(
    path: StoragePath, absent_ids: list[str], edit_count: int, venues: pa.Table, file_ids: list[str]
) -> None:
    """Warn of the `absent_ids` among `edit_count` edits, or stop if no id of the file is in `venues`."""
    if len(absent_ids) == edit_count and not select_categories(venues, file_ids):
        raise UserError(f"{path} labels no venue of the views. Ids must match as text: 007 is not 7.")
    log.warning(
        "warning: %s of %s rows of %s name no venue of the views: %s.",
        *(f"{len(absent_ids):,}", f"{edit_count:,}", path, format_truncated_list(absent_ids)),
    )


def _get_class(category: str, taxonomy: Taxonomy | None) -> str:
    return taxonomy.get(normalize_category(category), "") if taxonomy else category


def _resolve_categories(
    path: StoragePath, pairs: list[tuple[str, str]], known_names: list[str], taxonomy: Taxonomy | None
) -> Corrections:
    """Return the (venue id, category) `pairs` with each category spelled as in `known_names`, if it is among them."""
    spellings = {normalize_category(name): name for name in known_names} | dict.fromkeys(MISSING_CATEGORIES, "")
    known_keys = spellings.keys() | (taxonomy or {}).keys()
    original_names = {normalize_field(key): key for key in sorted(known_keys, reverse=True)}
    corrections = Corrections()
    for venue_id, name in pairs:
        if normalize_category(name) not in known_keys:
            name = original_names.get(normalize_field(name), unescape_field(name))
        name = spellings.setdefault(normalize_category(name), normalize_whitespace(name))
        if corrections.setdefault(venue_id, name) != name:
            raise UserError(f"{path} labels {venue_id!r} both {corrections[venue_id]!r} and {name!r}. Keep one row.")
    if new_names := Counter(name for name in corrections.values() if normalize_category(name) not in known_keys):
        if taxonomy:
            raise UserError(
                f"{path} has categories that the taxonomy lacks: {format_counts(new_names)}. "
                "Correct them, or add them to the taxonomy."
            )
        if known_names:
            log.warning("warning: %s adds new classes: %s.", path, format_counts(new_names))
        else:
            log.info("%s has the classes %s.", path, format_counts(new_names))
    return corrections
