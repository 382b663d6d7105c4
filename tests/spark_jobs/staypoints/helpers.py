"""Small traces around one point in Austin, in metres east and north of it."""

import numpy as np
import pandas as pd

from havana.common.sample_traces import SPHERE_DEGREE_M, simulate_traces

LATITUDE, LONGITUDE = 30.27, -97.74
MONDAY = pd.Timestamp("2024-02-05", tz="America/Chicago")


def convert_to_position(east_m, north_m=0):
    longitude = LONGITUDE + east_m / SPHERE_DEGREE_M / np.cos(np.radians(LATITUDE))
    return {"latitude": LATITUDE + north_m / SPHERE_DEGREE_M, "longitude": longitude}


def create_stays(*rows):
    """Return a stay for each (user id, local hours since MONDAY, duration in hours, metres east)."""
    stays = pd.DataFrame(rows, columns=["user_id", "hour", "hours", "east_m"])
    start = MONDAY + pd.to_timedelta(stays.hour, "h")
    times = {"started_at": start, "finished_at": start + pd.to_timedelta(stays.hours, "h")}
    return stays[["user_id"]].assign(**times, **convert_to_position(stays.east_m))


def simulate_random_traces(user_count=4, visit_count=120, seed=0, **options):
    rng = np.random.default_rng(seed)
    visits = pd.DataFrame(
        {
            "user_id": rng.choice([f"secret-{index}" for index in range(user_count)], visit_count),
            "time": MONDAY.tz_convert("UTC") + pd.to_timedelta(rng.integers(0, 3 * 86_400, visit_count), "s"),
            **convert_to_position(*400 * rng.integers(0, 4, (2, visit_count))),
            "dwell_s": rng.lognormal(7.5, 0.8, visit_count),
        }
    )
    return simulate_traces(visits, rng, **options).drop(columns="visit")
