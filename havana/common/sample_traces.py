"""Simulates the GPS points that a phone records along given visits."""

import numpy as np
import pandas as pd

from havana.schema import EARTH_RADIUS_M

SPHERE_DEGREE_M = np.radians(EARTH_RADIUS_M)
TRAVEL_SPEED_M_S = 5
MAX_LEG_INTERVALS = 5  # of a longer trip, only the start and the end are recorded
MAX_DWELL_FRACTION = 0.8  # of the time until the next visit
DROPOUT_PROBABILITY, DROPOUT_S = 0.05, 20 * 60  # of a signal loss during a visit


def simulate_traces(
    visits: pd.DataFrame, rng: np.random.Generator, interval_s: int = 60, noise_m: float = 20, bias_m: float = 0
) -> pd.DataFrame:
    """Return `user_id, time, latitude, longitude`, and the index label in `visits` of each point's `visit`.

    Args:
        visits: `user_id`, `time` (in UTC), `latitude`, `longitude` and `dwell_s`, which the next visit may shorten.
        rng: The source of all randomness.
        interval_s: The time between two points.
        noise_m: The standard deviation of each point's error on each axis.
        bias_m: The same for an error that all points of a visit share, as they do indoors.
    """
    visits = visits.sort_values(["user_id", "time"], kind="stable")
    arrivals = visits["time"].dt.as_unit("s").astype("int64").to_numpy()
    is_last = (visits["user_id"] != visits["user_id"].shift(-1)).to_numpy(bool, na_value=True)
    available_s = np.where(is_last, np.inf, np.roll(arrivals, -1) - arrivals)
    dwell_s = np.minimum(visits["dwell_s"].to_numpy(), MAX_DWELL_FRACTION * available_s)

    # Positions and steps are complex numbers: east + i * north.
    positions = visits["longitude"].to_numpy() + 1j * visits["latitude"].to_numpy()
    max_leg_s = MAX_LEG_INTERVALS * interval_s
    leg_s = np.minimum((available_s - dwell_s) / 2, max_leg_s)
    detours = _convert_to_degrees(TRAVEL_SPEED_M_S * leg_s * np.exp(2j * np.pi * rng.random(len(visits))), positions)
    steps = np.where(leg_s < max_leg_s, (np.roll(positions, -1) - positions) / 2, detours)
    approach_s, approach_steps = np.roll(leg_s, 1), -np.roll(steps, 1)

    point_counts = np.ceil((approach_s + dwell_s + leg_s) / interval_s).astype(int)
    rows = np.arange(len(visits)).repeat(point_counts)
    elapsed_s = (np.arange(len(rows)) - (point_counts.cumsum() - point_counts)[rows]) * interval_s - approach_s[rows]
    points = positions[rows] + approach_steps[rows] * (-elapsed_s).clip(min=0) / approach_s[rows].clip(min=1)
    points += steps[rows] * (elapsed_s - dwell_s[rows]).clip(min=0) / leg_s[rows].clip(min=1)
    errors_m = noise_m * _sample_normal(rng, len(rows)) + bias_m * _sample_normal(rng, len(visits))[rows]
    points += _convert_to_degrees(errors_m, points)

    has_dropout = rng.random(len(visits)) < DROPOUT_PROBABILITY
    dropout_starts = np.where(has_dropout, rng.random(len(visits)) * dwell_s, np.inf)[rows]
    traces = {
        "user_id": visits["user_id"].array[rows],
        "time": pd.to_datetime(arrivals[rows] + elapsed_s.astype(int), unit="s", utc=True),
        "latitude": points.imag.round(6),
        "longitude": points.real.round(6),
        "visit": visits.index[rows],
    }
    is_recorded = (elapsed_s < dropout_starts) | (elapsed_s > dropout_starts + DROPOUT_S)
    return pd.DataFrame(traces)[is_recorded].reset_index(drop=True)


def _sample_normal(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.normal(size=size) + 1j * rng.normal(size=size)


def _convert_to_degrees(offsets_m: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return (offsets_m.real / np.cos(np.radians(positions.imag)) + 1j * offsets_m.imag) / SPHERE_DEGREE_M
