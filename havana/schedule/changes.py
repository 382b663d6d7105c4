"""changes.csv: the venues that are new, gone or in another category than in the previously published run."""

import pyarrow as pa
import pyarrow.compute as pc

from havana.common.hashing import hash_files
from havana.common.output_files import CHANGES, CHANGES_MANIFEST, FORMAT_VERSION
from havana.inference.csv_files import write_csv
from havana.inference.edit_protection import FILE_HASHES_KEY
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath

CHANGE_KINDS = ("new", "gone", "changed")
VENUE_COLUMNS = ("name", "state")
VALUE_COLUMNS = ("category", "confidence", "source")


def list_changes(previous: pa.Table, new: pa.Table) -> pa.Table:
    """Return the rows of changes.csv for two tables of predictions, sorted by `change` and `venue_id`."""
    rows = _select_category_columns(previous, "previous").join(
        _select_category_columns(new, "new"), "venue_id", join_type="full outer"
    )
    is_new, is_gone = rows["previous_state"].is_null(), rows["new_state"].is_null()
    is_changed = pc.not_equal(rows["previous_category"].fill_null(""), rows["new_category"].fill_null(""))
    change = pc.case_when(pc.make_struct(is_new, is_gone, is_changed), *CHANGE_KINDS)
    venue_columns = [name for name in VENUE_COLUMNS if name in {*previous.column_names, *new.column_names}]
    table = pa.table(
        {"venue_id": rows["venue_id"], "change": change}
        | {name: pc.coalesce(rows[f"new_{name}"], rows[f"previous_{name}"]) for name in venue_columns}
        | {f"{run}_{name}": rows[f"{run}_{name}"] for run in ("previous", "new") for name in VALUE_COLUMNS}
    )
    return table.filter(change.is_valid()).sort_by([("change", "ascending"), ("venue_id", "ascending")])


def write_changes(changes: pa.Table, directory: StoragePath) -> dict[str, int]:
    """Commit the result of `list_changes` to the run in `directory`, and return the row count of each kind."""
    output = OutputDirectory(directory, CHANGES_MANIFEST)
    with output.stage() as staging_directory:
        write_csv(changes, staging_directory / CHANGES)
        hashes = {CHANGES: hash_files([staging_directory / CHANGES])}
        output.commit({"kind": "changes", "format_version": FORMAT_VERSION, FILE_HASHES_KEY: hashes})
    return {kind: len(changes.filter(pc.field("change") == kind)) for kind in CHANGE_KINDS}


def _select_category_columns(predictions: pa.Table, prefix: str) -> pa.Table:
    """A venue's category is its label, or else its prediction. Only a prediction has a confidence."""
    is_labelled, has_name = predictions["category"].is_valid(), "name" in predictions.column_names
    source = pc.make_struct(is_labelled, predictions["predicted_category"].is_valid())
    columns = {
        "name": predictions["name"] if has_name else pa.nulls(len(predictions), pa.string()),
        "state": predictions["state"],
        "category": pc.coalesce(predictions["category"], predictions["predicted_category"]),
        "confidence": pc.if_else(is_labelled, None, predictions["confidence"]),
        "source": pc.case_when(source, "label", "prediction"),
    }
    return pa.table(
        {"venue_id": predictions["venue_id"]} | {f"{prefix}_{name}": column for name, column in columns.items()}
    )
