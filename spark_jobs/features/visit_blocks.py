"""Groups the visits by venue partition, for the aggregations of the public tables."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from havana.schema import NO_VENUE
from spark_jobs.features.arrays import combine_keys, split_keys
from spark_jobs.features.arrow import build_block_schema, flatten_column, group_into_blocks
from spark_jobs.features.trajectories import add_hour_slots, flatten_trajectories
from spark_jobs.features.transitions import aggregate_transitions, find_departures

# A block holds either visits, transitions or co-occurrences.
VISIT_BLOCK_SCHEMA = build_block_schema(
    {
        **dict.fromkeys(["venue_index", "user_index", "hour_slot"], "int32"),
        **dict.fromkeys(["dwell_s", "departure_gap_s"], "float64"),
        "is_first_visit": "bool",
        **dict.fromkeys(["traveler_index", "origin_index", "destination_index"], "int32"),
        **dict.fromkeys(["weekday_count", "weekend_count"], "int32"),
        "median_gap_s": "float64",
        **dict.fromkeys(["source_index", "target_index", "count"], "int32"),
    }
)

Records = tuple[dict[str, np.ndarray], np.ndarray]  # columns, and the target partition of each record


def generate_visit_blocks(batches: Iterable[pa.RecordBatch], window_size: int) -> Iterator[pa.RecordBatch]:
    """Yield `VISIT_BLOCK_SCHEMA` rows for batches of trajectories."""
    for trajectories in batches:
        visits = add_hour_slots(flatten_trajectories(trajectories))
        pair_indices, _ = pd.factorize(combine_keys(visits.user_index, visits.venue_index))
        for records in (
            _select_visits(visits, pair_indices),
            _count_transitions(visits, pair_indices),
            _count_window_pairs(trajectories, window_size),
        ):
            yield from group_into_blocks(*records, VISIT_BLOCK_SCHEMA)


def _select_visits(visits: pd.DataFrame, pair_indices: np.ndarray) -> Records:
    """`pair_indices` numbers each visit's pair of user and venue, in order of first appearance."""
    columns = {name: visits[name].to_numpy() for name in ("venue_index", "user_index", "hour_slot")}
    columns["is_first_visit"] = np.diff(np.maximum.accumulate(pair_indices), prepend=-1) > 0
    departures, columns["departure_gap_s"] = find_departures(visits), np.full(len(visits), np.nan)
    columns["departure_gap_s"][departures] = visits.gap_next.to_numpy()[departures]
    if visits.dwell_s.notna().any():
        columns["dwell_s"] = visits.dwell_s.to_numpy()
    return columns, visits.venue_partition.to_numpy()


def _count_transitions(visits: pd.DataFrame, pair_indices: np.ndarray) -> Records:
    departures = find_departures(visits)
    keys = combine_keys(pair_indices[departures], pair_indices[departures + 1])
    examples, columns = aggregate_transitions(visits, departures, keys)
    names = {"traveler_index": "user_index", "origin_index": "venue_index", "destination_index": "venue_next"}
    columns |= {name: visits[source].to_numpy()[examples] for name, source in names.items()}
    return columns, visits.venue_partition.to_numpy()[examples]


def _count_window_pairs(trajectories: pa.RecordBatch, window_size: int) -> Records:
    """Return the batch's count of each ordered pair of different kept venues, and its source's partition.

    Two check-ins of a user form a pair if they are at most `window_size` positions apart.
    """
    venues, partitions = (flatten_column(trajectories[name]) for name in ("venue_index", "venue_partition"))
    users = pc.list_parent_indices(trajectories["venue_index"]).to_numpy()
    keys = []
    for offset in range(1, window_size + 1):
        first, second = venues[:-offset], venues[offset:]
        is_pair = (users[:-offset] == users[offset:]) & (first != second) & (np.minimum(first, second) != NO_VENUE)
        keys += [combine_keys(first, second)[is_pair], combine_keys(second, first)[is_pair]]
    distinct_keys, counts = np.unique(np.concatenate(keys), return_counts=True)
    source, target = split_keys(distinct_keys)
    distinct_venues, first_rows = np.unique(venues, return_index=True)
    source_partitions = partitions[first_rows][np.searchsorted(distinct_venues, source)]
    return {"source_index": source, "target_index": target, "count": counts}, source_partitions
