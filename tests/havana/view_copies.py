"""Modified copies of stored views, so that tests of the models start no Spark."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from havana.common.feature_names import DURATION_FEATURES
from havana.schema import NO_VENUE

# Two words per class of the sample. The last entry is for the unlabelled venues.
NAME_WORDS = {
    "Community": ("School", "Church"),
    "Entertainment": ("Cinema", "Theatre"),
    "Food": ("Café", "Pizzeria"),
    "Nightlife": ("Pub", "Lounge"),
    "Outdoors": ("Park", "Beach"),
    "Shopping": ("Market", "Boutique"),
    "Travel": ("Hotel", "Station"),
    None: ("Pizzeria", "Market"),
}


def copy_views(source, output_directory, manifest_changes=None, **column_functions):
    """Copy the views and set columns of `venues`, each by a function of one file's DataFrame. A new column is text."""
    directory = shutil.copytree(source, output_directory)
    for path in directory.glob("venues/*/*.parquet"):
        table = pq.ParquetFile(path).read()
        venues = table.to_pandas()
        for name, compute_column in column_functions.items():
            if name not in table.column_names:
                table = table.append_column(name, pa.nulls(len(table), pa.string()))
            values = pa.array(compute_column(venues), table.schema.field(name).type, from_pandas=True)
            table = table.set_column(table.column_names.index(name), name, values)
        pq.write_table(table, path)
    update_manifest(directory, **manifest_changes or {})
    return directory


def generate_names(venues):
    """Return names such as "Owner12 Café", whose last word depends on the category. Every tenth venue has none."""
    return [
        f"Owner{index % 97} {NAME_WORDS.get(category, NAME_WORDS[None])[index % 2]}" if index % 10 else None
        for index, category in zip(venues.venue_index, venues.category, strict=True)
    ]


def copy_named_views(source, output_directory, name=generate_names, **kept_columns):
    """Copy the views and add the column `name` and the `kept_columns`, by functions as in `copy_views`."""
    directory = copy_views(source, output_directory, {"kept_columns": list(kept_columns)}, name=name, **kept_columns)
    update_manifest(directory, named_venues=len(pq.read_table(directory / "venues")["name"].drop_null()))
    return directory


def add_unvisited_venues(directory, count):
    """Add `count` venues without check-ins to the views in `directory`, in place.

    Each has the id `unvisited-<i>`, and the location, category, name and `nearby` list of an existing venue.
    """
    manifest = json.loads((directory / "manifest.json").read_text())
    venues_path, rows_path = (max(directory.glob(f"{table}/*/*.parquet")) for table in ("venues", "venue_rows"))
    venues, rows = pq.ParquetFile(venues_path).read(), pq.ParquetFile(rows_path).read()
    rows_by_index = {row["venues"][0]: row for row in rows.to_pylist()}
    new_venues, new_rows = [], []
    for offset, venue in enumerate(venues[:count].to_pylist()):
        index, row = manifest["tables"]["venues"] + offset, rows_by_index[venue["venue_index"]]
        no_visits = {"checkins": 0, "users": 0, "median_dwell_s": None, "hours": [0] * len(venue["hours"])}
        new_venues.append(venue | no_visits | {"venue_id": f"unvisited-{offset}", "venue_index": index})
        empty_lists = {
            column: [NO_VENUE if column.endswith("_venues") else 0] * len(values)
            for column, values in row.items()
            if isinstance(values, list) and not column.startswith("nearby")
        }
        new_rows.append(row | empty_lists | {"row_id": row["row_id"] + 1, "venues": [index]})
    for path, table, records in ((venues_path, venues, new_venues), (rows_path, rows, new_rows)):
        pq.write_table(pa.concat_tables([table, pa.Table.from_pylist(records, table.schema)]), path)
    row_counts = {table: manifest["tables"][table] + count for table in ("venues", "venue_rows")}
    update_manifest(directory, tables=manifest["tables"] | row_counts, unvisited_venues=count)
    if "named_venues" in manifest:
        update_manifest(directory, named_venues=len(pq.read_table(directory / "venues")["name"].drop_null()))
    return directory


def update_manifest(directory, **changes):
    path = directory / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def simulate_rebuild(directory):
    """Rename the files of the views in place, as a new build of the same input does."""
    names = json.loads((directory / "manifest.json").read_text())["files"]
    new_names = [name.replace("part-", "part-0") for name in names]
    for name, new_name in zip(names, new_names, strict=True):
        (directory / name).rename(directory / new_name)
    update_manifest(directory, files=new_names)


def add_duration_features(directory):
    """Append duration features to `measures`, each of which marks one class, with noise."""
    labels = pd.read_parquet(directory / "venues").sort_values("venue_index").category
    class_indices, rng = pd.factorize(labels)[0], np.random.default_rng(0)
    for path in sorted(directory.glob("venue_rows/*/*.parquet")):
        table = pq.ParquetFile(path).read()
        is_marked = class_indices[np.stack(table["venues"].to_numpy())] == np.arange(len(DURATION_FEATURES))
        measures = np.hstack([np.stack(table["measures"].to_numpy()), rng.normal(is_marked, 0.1)]).astype(np.float32)
        pq.write_table(table.set_column(table.column_names.index("measures"), "measures", [list(measures)]), path)
    update_manifest(directory, has_durations=True)
    return directory
