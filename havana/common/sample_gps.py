"""Generates synthetic GPS points and POIs from the sample check-ins of one city."""

from pathlib import Path

import numpy as np
import pandas as pd

from havana.common.sample_data import CITIES, generate_city_visits, stage_sample
from havana.common.sample_traces import SPHERE_DEGREE_M, simulate_traces
from havana.schema import HOUR_S

CITY = "austin"
POINTS_FILE, POIS_FILE = "gps.csv", "pois.csv"
INTERVAL_S = 240
LISTED_FRACTION = 0.9  # of the venues. The stays at the others have to be clustered
HOME_SPREAD_M, HOME_NIGHTS, NIGHT_HOURS = 4000, 4, 8
GUESTS_PER_HOME = 3


def write_gps_sample(directory: Path, seed: int) -> int:
    """Write POINTS_FILE and POIS_FILE to `directory`, and return the number of points."""
    visits, rng = generate_visits_with_homes(seed), np.random.default_rng(seed)
    points = simulate_traces(visits, rng, INTERVAL_S, noise_m=10).drop(columns="visit")
    pois = visits.dropna(subset="venue_id").drop_duplicates("venue_id").sample(frac=LISTED_FRACTION, random_state=rng)
    with stage_sample(directory, seed) as staging:
        points.to_csv(str(staging / POINTS_FILE), index=False)
        pois[["venue_id", "latitude", "longitude", "category"]].to_csv(str(staging / POIS_FILE), index=False)
    return len(points)


def generate_visits_with_homes(seed: int) -> pd.DataFrame:
    """Return the columns of `Visit`. Each user spends some nights at a home, which has guests and no `venue_id`."""
    rng, (latitude, longitude, zone) = np.random.default_rng(seed), CITIES[CITY]
    visits = pd.DataFrame(generate_city_visits(CITY, rng)).astype({"latitude": float, "longitude": float})
    user_ids, homes = visits["user_id"].unique(), []
    midnights = pd.date_range(visits["time"].min().date(), visits["time"].max().date(), tz=zone).tz_convert("UTC")
    for user_id in user_ids:
        north, east = rng.normal(0, HOME_SPREAD_M / SPHERE_DEGREE_M, 2)
        guests = rng.choice(user_ids[user_ids != user_id], GUESTS_PER_HOME, replace=False)
        is_guest = np.arange(HOME_NIGHTS + GUESTS_PER_HOME) >= HOME_NIGHTS
        days = midnights[rng.choice(len(midnights), len(is_guest), replace=False)]
        home = {
            "latitude": latitude + north,
            "longitude": longitude + east,
            "user_id": [*[user_id] * HOME_NIGHTS, *guests],
        }
        home |= {"time": days - pd.to_timedelta(np.where(is_guest, 5, 1), "h")}
        homes.append(pd.DataFrame(home).assign(dwell_s=np.where(is_guest, 1, NIGHT_HOURS) * HOUR_S))
    return pd.concat([visits, *homes], ignore_index=True)
