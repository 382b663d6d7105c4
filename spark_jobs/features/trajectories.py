"""Converts between one row per check-in and one row per user trajectory."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from havana.schema import DAY_S, HOUR_S, NO_VENUE, SECOND_US
from spark_jobs.features.arrays import find_group_starts
from spark_jobs.features.arrow import build_list_array, flatten_column
from spark_jobs.ingest.time_zones import compute_utc_offsets

# The array columns of a trajectory, with their element types.
TRAJECTORY_COLUMNS = {
    "venue_index": "int",
    "venue_partition": "int",
    "venue_checkins": "long",
    "latitude": "double",
    "longitude": "double",
    "instant": "long",
    "local_s": "long",
    "dwell_s": "double",
}
SHIFTS = {"previous": 1, "next": -1}  # the `np.roll` that aligns each visit with the adjacent one


def group_into_trajectories(batches: Iterable[pa.RecordBatch], zones: list[str]) -> Iterator[pa.RecordBatch]:
    """Yield `user_index` and the `TRAJECTORY_COLUMNS`, ordered by `instant` and then `sort_key`.

    `batches` holds all check-ins of its users, with the position of the time zone in `zones` as `zone_index`.
    """
    if not (batches := list(batches)):
        return
    checkins = pa.Table.from_batches(batches)
    instants = checkins["instant"].to_numpy()
    local_micros = instants + compute_utc_offsets(instants, checkins["zone_index"].to_numpy(), zones)
    checkins = checkins.append_column("local_s", pa.array(local_micros // SECOND_US))
    order = pc.sort_indices(
        checkins, [(name, "ascending") for name in ("user_index", "instant", "sort_key")]
    ).to_numpy()
    users = checkins["user_index"].to_numpy()[order]
    starts = find_group_starts(users)
    arrays = {
        name: build_list_array(checkins[name].combine_chunks().take(order), starts) for name in TRAJECTORY_COLUMNS
    }
    yield pa.record_batch({"user_index": users[starts], **arrays})


def flatten_trajectories(trajectories: pa.RecordBatch) -> pd.DataFrame:
    """Return one row per visit to a kept venue, in trajectory order.

    It has the columns of `trajectories`, `time_s`, and for each direction the adjacent visit's `venue_*` and its
    `gap_*` in seconds. At the end of a trajectory these are NO_VENUE and NaN. An adjacent visit in an excluded state
    has a gap, and the venue NO_VENUE.
    """
    columns = {name: flatten_column(trajectories[name]) for name in trajectories.column_names if name != "user_index"}
    lengths = pc.list_value_length(trajectories["instant"]).to_numpy()
    columns["user_index"] = trajectories["user_index"].to_numpy().repeat(lengths)
    columns["time_s"] = columns["instant"] / 1e6
    boundaries = {"previous": lengths.cumsum() - lengths, "next": lengths.cumsum() - 1}
    for direction, shift in SHIFTS.items():
        venue = np.roll(columns["venue_index"], shift)
        gap = np.abs(columns["instant"] - np.roll(columns["instant"], shift)) / 1e6
        venue[boundaries[direction]], gap[boundaries[direction]] = NO_VENUE, np.nan
        columns |= {f"venue_{direction}": venue, f"gap_{direction}": gap}
    is_kept = columns["venue_index"] != NO_VENUE
    return pd.DataFrame({name: values[is_kept] for name, values in columns.items()}, copy=False)


def add_hour_slots(visits: pd.DataFrame) -> pd.DataFrame:
    """Add `hour_slot` to the result of `flatten_trajectories`: the local hour, plus 24 on Saturday and Sunday."""
    days, seconds = np.divmod(visits.local_s.to_numpy(), DAY_S)
    return visits.assign(hour_slot=seconds // HOUR_S + 24 * (compute_weekday(days) >= 5))


def compute_weekday(days_since_epoch: np.ndarray) -> np.ndarray:
    """Return 0 for Monday to 6 for Sunday. 1 January 1970 was a Thursday."""
    return (days_since_epoch + 3) % 7
