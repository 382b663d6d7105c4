"""The kernels of `venue_rows`: one per batch of trajectories, and one per partition of the venues."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from havana.common.feature_names import DIRECTIONS, DURATION_FEATURES, FEATURE_NAMES, FEATURE_NAMES_BY_COLUMN
from havana.common.venue_hashes import FOLD_SALT, hash_to_uniform, hash_venue_ids
from havana.config.settings import ViewsConfig
from havana.schema import EDGE_VALUES, NO_VENUE
from spark_jobs.features.arrays import combine_keys
from spark_jobs.features.arrow import build_block_schema, build_record_batch, flatten_column, group_into_blocks
from spark_jobs.features.geometry import AXES, convert_to_cartesian
from spark_jobs.features.neighbours import (
    COVISIT_COLUMNS,
    Columns,
    Edges,
    compute_transition_edges,
    generate_covisit_edges,
    select_top_pairs,
)
from spark_jobs.features.spatial import SPATIAL_NEIGHBOUR_COUNT, compute_spatial_features, find_nearest_neighbours
from spark_jobs.features.trajectories import flatten_trajectories
from spark_jobs.features.venue_features import Vector, compute_venue_features
from spark_jobs.features.visit_attributes import PAIR_COLUMNS, VISIT_COLUMNS, add_visit_attributes

# A block holds records of one kind, in the columns `<kind>_<name>`.
RECORD_COLUMNS = {
    "visit": VISIT_COLUMNS | {"dwell_s": "float32"},  # its lists are empty for input without durations
    "pair": PAIR_COLUMNS,
    "favorite": {name: PAIR_COLUMNS[name] for name in COVISIT_COLUMNS} | dict.fromkeys(AXES, "float64"),
}
FEATURE_BLOCK_SCHEMA = build_block_schema(
    {f"{kind}_{name}": dtype for kind, columns in RECORD_COLUMNS.items() for name, dtype in columns.items()}
)

ROUNDED_COLUMNS = ("nearby_edges", "covisited_edges")  # at full precision, they are over half of the views' size


def generate_feature_blocks(batches: Iterable[pa.RecordBatch], favorite_limit: int) -> Iterator[pa.RecordBatch]:
    """Yield `FEATURE_BLOCK_SCHEMA` rows for batches of trajectories.

    Visits and pairs go to their venue's partition. A user's top `favorite_limit` venues go to each partition that the
    user visits.
    """
    for trajectories in batches:
        visits = flatten_trajectories(trajectories)
        if visits.empty:
            continue
        visits = add_visit_attributes(visits)
        pairs = visits[[*PAIR_COLUMNS, *AXES, "venue_partition"]][visits.is_first_of_pair]
        favorites = select_top_pairs(
            pairs[list(RECORD_COLUMNS["favorite"])], "user_index", "venue_index", favorite_limit
        )
        favorites = favorites.merge(pairs[["user_index", "venue_partition"]].drop_duplicates(), on="user_index")
        for kind, records in {"visit": visits, "pair": pairs, "favorite": favorites}.items():
            columns = {f"{kind}_{name}": records[name].to_numpy() for name in RECORD_COLUMNS[kind] if name in records}
            yield from group_into_blocks(columns, records.venue_partition.to_numpy(), FEATURE_BLOCK_SCHEMA)


def compute_venue_rows(blocks: pa.Table, candidates: pa.Table, config: ViewsConfig) -> pa.Table:
    """Return the rows of `venue_rows` for one partition of the venues, with their `state`.

    Args:
        blocks: All `FEATURE_BLOCK_SCHEMA` rows of the partition.
        candidates: `venue_index, venue_id, state, latitude, longitude, checkins` of the partition's venues, and of
            all other visited venues within `SEARCH_RADIUS_M` of them.
        config: The lengths of the neighbour lists.
    """
    visit_columns = _read_records(blocks, "visit", "venue_index", "user_index", "time_s")
    pairs = pd.DataFrame(_read_records(blocks, "pair", "venue_index", "user_index"), copy=False)
    favorites = _read_records(blocks, "favorite", "user_index", "venue_index")
    visit_counts = pairs.pair_visit_count.to_numpy(np.int64)
    visit_columns |= {name: values.to_numpy().repeat(visit_counts) for name, values in pairs.items()}
    visits = pd.DataFrame(visit_columns, copy=False)
    venues = pairs.venue_index.unique()
    edges: dict[str, Iterable[Edges]] = {
        direction: [compute_transition_edges(visits, direction, config.moves)] for direction in DIRECTIONS
    }
    candidates = candidates.sort_by("venue_index")
    own_rows = np.searchsorted(candidates["venue_index"].to_numpy(), venues)
    points = convert_to_cartesian(candidates["latitude"], candidates["longitude"])
    edges["covisited"] = generate_covisit_edges(pairs, points[own_rows], favorites, config.covisited)
    return _assemble_rows(candidates, points, own_rows, compute_venue_features(visits), edges, config)


def compute_unvisited_rows(
    venues: pa.Table, candidates: pa.Table, config: ViewsConfig, has_durations: bool
) -> pa.Table:
    """Return the rows of `venues`, which have no check-ins, and so only spatial features and a `nearby` list.

    `venues` has the columns of `candidates`. The other arguments are those of `compute_venue_rows`.
    """
    zero_names = {*FEATURE_NAMES_BY_COLUMN["rhythm"], *FEATURE_NAMES_BY_COLUMN["habits"], "visit_count", "user_count"}
    names = [*FEATURE_NAMES, *(DURATION_FEATURES if has_durations else ())]
    features = {name: np.full(len(venues), 0 if name in zero_names else np.nan) for name in names}
    candidates = pa.concat_tables([venues, candidates], promote_options="default")
    points = convert_to_cartesian(candidates["latitude"], candidates["longitude"])
    return _assemble_rows(candidates, points, np.arange(len(venues)), features, {}, config)


def _assemble_rows(
    candidates: pa.Table,
    points: np.ndarray,
    own_rows: np.ndarray,
    venue_features: Mapping[str, Vector],
    edges: Mapping[str, Iterable[Edges]],
    config: ViewsConfig,
) -> pa.Table:
    """Return the rows of the venues at `own_rows` of `candidates` and `points`, with their spatial features added."""
    indices, checkin_counts = candidates["venue_index"].to_numpy(), candidates["checkins"].to_numpy()
    venues, neighbour_count = indices[own_rows], max(config.nearby, SPATIAL_NEIGHBOUR_COUNT)
    distances, neighbour_rows = find_nearest_neighbours(points, indices, checkin_counts, own_rows, neighbour_count)
    spatial_features = compute_spatial_features(points, checkin_counts, own_rows, distances, neighbour_rows)
    features = {**venue_features, **spatial_features}

    rows = {"row_id": _compute_row_ids(candidates["venue_id"].take(own_rows)), "venues": venues[:, None]}
    for column, names in FEATURE_NAMES_BY_COLUMN.items():
        if column == "measures":
            names += tuple(name for name in DURATION_FEATURES if name in features)
        rows[column] = np.stack([np.asarray(features[name]) for name in names], axis=1, dtype=np.float32)
    rows["nearby_venues"] = np.append(indices, np.int32(NO_VENUE))[neighbour_rows[:, : config.nearby]]
    rows["nearby_edges"] = np.nan_to_num(distances[:, : config.nearby].astype(np.float32), posinf=0)
    for neighbourhood, limit in (dict.fromkeys(DIRECTIONS, config.moves) | {"covisited": config.covisited}).items():
        rows |= _pad_edges(edges.get(neighbourhood, []), neighbourhood, venues, limit)
    rows |= {name: _round_to_bfloat16(rows[name]) for name in ROUNDED_COLUMNS}
    return pa.table(build_record_batch(rows)).append_column("state", candidates["state"].take(own_rows))


def _round_to_bfloat16(values: np.ndarray) -> np.ndarray:
    """Return float32 `values` with 8 significant bits: within 0.4%, and exact for integers up to 256."""
    return ((values.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)


def _read_records(blocks: pa.Table, kind: str, *sort_keys: str) -> Columns:
    """Return the records of one `kind` in sorted order, so that sums round alike in any order of the blocks."""
    major, minor, *others = (flatten_column(blocks[f"{kind}_{name}"]) for name in sort_keys)
    order = np.lexsort([*others, combine_keys(major, minor)])
    columns = ((name, flatten_column(blocks[f"{kind}_{name}"])) for name in RECORD_COLUMNS[kind])
    return {name: values[order] for name, values in columns if len(values) == len(order)}


def _compute_row_ids(venue_ids: pa.ChunkedArray) -> np.ndarray:
    """In `row_id` order the venues of one fold are contiguous, so scoring a fold reads few other rows."""
    return ((hash_to_uniform(hash_venue_ids(venue_ids), FOLD_SALT) - 0.5) * 2.0**64).astype(np.int64)


def _pad_edges(chunks: Iterable[Edges], neighbourhood: str, venues: np.ndarray, limit: int) -> Columns:
    """Return the neighbourhood's columns, of shapes (venues, limit) and (venues, limit * values per edge)."""
    targets = np.full(len(venues) * limit, NO_VENUE, np.int32)
    values = np.zeros((len(targets), len(EDGE_VALUES[neighbourhood])), np.float32)
    for edges in chunks:
        positions = np.searchsorted(venues, edges["source"]) * limit + edges["rank"]
        targets[positions] = edges["target"]
        values[positions] = np.stack([edges[name] for name in EDGE_VALUES[neighbourhood]], axis=1, dtype=np.float32)
    return {
        f"{neighbourhood}_venues": targets.reshape(len(venues), -1),
        f"{neighbourhood}_edges": values.reshape(len(venues), -1),
    }
