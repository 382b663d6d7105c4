"""Generates synthetic check-ins by simulating users in three cities."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath


class CategoryProfile(NamedTuple):
    venue_fraction: float
    peak_hours: tuple[float, ...]
    weekend_weight: float
    dwell_hours: float
    revisit_weight: float  # multiplies the probability of a venue that the user has visited


class Visit(NamedTuple):
    user_id: str
    venue_id: str
    time: datetime
    latitude: str
    longitude: str
    category: str
    dwell_s: float  # a check-in does not record it


CATEGORY_PROFILES = {
    "Community": CategoryProfile(0.13, (9, 18), 0.4, 4.0, 60),
    "Entertainment": CategoryProfile(0.10, (15, 20), 2.0, 2.5, 2),
    "Food": CategoryProfile(0.30, (12.5, 19), 1.0, 1.0, 6),
    "Nightlife": CategoryProfile(0.08, (22.5,), 2.0, 2.0, 10),
    "Outdoors": CategoryProfile(0.09, (8, 16), 2.5, 1.5, 8),
    "Shopping": CategoryProfile(0.22, (11, 17), 1.5, 0.5, 5),
    "Travel": CategoryProfile(0.08, (7, 17.5), 0.7, 0.3, 25),
}
CITIES = {
    "orlando": (28.54, -81.38, "America/New_York"),
    "fresno": (36.74, -119.79, "America/Los_Angeles"),
    "austin": (30.27, -97.74, "America/Chicago"),
}
VENUE_COUNT, USER_COUNT, DISTRICT_COUNT, DAY_COUNT = 500, 70, 14, 90  # per city
UNLABELLED_FRACTION = 0.25
FIRST_DAY = datetime(2024, 2, 1)
KM_PER_DEGREE = 111
FILE_NAME = "checkins.csv"


def write_sample(directory: Path, seed: int) -> int:
    """Write FILE_NAME to `directory`, with content that depends only on `seed`. Return the number of check-ins."""
    rng = np.random.default_rng(seed)
    visits = [visit for city in CITIES for visit in generate_city_visits(city, rng)]
    with stage_sample(directory, seed) as staging, (staging / FILE_NAME).open("w", newline="") as file:
        writer = csv.DictWriter(file, Visit._fields[:-1], extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(visit._asdict() | {"time": f"{visit.time:%Y-%m-%dT%H:%M:%SZ}"} for visit in visits)
    return len(visits)


@contextmanager
def stage_sample(directory: Path, seed: int) -> Iterator[StoragePath]:
    """Yield a staging directory, whose files then replace any sample in `directory`."""
    output = OutputDirectory(directory, ".sample.json")
    with output.stage() as staging:
        yield staging
        output.commit({"kind": "sample", "format_version": 1, "seed": seed})


def generate_city_visits(city: str, rng: np.random.Generator) -> Iterator[Visit]:
    """Yield the visits of all users in `city`, a key of CITIES."""
    latitude, longitude, zone = CITIES[city]
    names, profiles = list(CATEGORY_PROFILES), list(CATEGORY_PROFILES.values())
    categories = rng.choice(len(profiles), VENUE_COUNT, p=[profile.venue_fraction for profile in profiles])
    # Each category has its own distribution over the districts, so nearby venues tend to have the same category.
    district_probabilities = rng.dirichlet(np.full(DISTRICT_COUNT, 0.5), len(profiles))
    districts = [rng.choice(DISTRICT_COUNT, p=district_probabilities[category]) for category in categories]
    offsets_km = rng.normal(0, 4, (DISTRICT_COUNT, 2))[districts] + rng.normal(0, 0.3, (VENUE_COUNT, 2))
    coordinates = [
        (f"{latitude + north / KM_PER_DEGREE:.6f}", f"{longitude + east / KM_PER_DEGREE:.6f}")
        for north, east in offsets_km
    ]
    labels = np.where(rng.random(VENUE_COUNT) < UNLABELLED_FRACTION, "", np.array(names)[categories])
    simulator = _TrajectorySimulator([profiles[category] for category in categories], offsets_km, rng)
    for user in range(USER_COUNT):
        for venue, local_time, dwell_hours in simulator.generate_trajectory():
            ids, time = (f"{city}-user-{user}", f"{city}-{venue}"), local_time.replace(tzinfo=ZoneInfo(zone))
            yield Visit(*ids, time.astimezone(UTC), *coordinates[venue], labels[venue], dwell_hours * 3600)


class _TrajectorySimulator:
    """Samples each next venue by its popularity at that hour, its distance, and the user's earlier visits."""

    def __init__(self, profiles: list[CategoryProfile], offsets_km: np.ndarray, rng: np.random.Generator) -> None:
        self._profiles, self._rng = profiles, rng
        self._distance_weights = np.exp(-np.linalg.norm(offsets_km[:, None] - offsets_km, axis=-1) / 3)
        self._weekend_weights = np.array([profile.weekend_weight for profile in profiles])
        peaks = np.array([rng.choice(profile.peak_hours) for profile in profiles]) + rng.normal(0, 1, len(profiles))
        popularity = rng.lognormal(0, 0.8, len(profiles))
        self._hour_weights = popularity * np.exp(3 * np.cos((np.arange(24)[:, None] - peaks) * np.pi / 12))

    def generate_trajectory(self) -> Iterator[tuple[int, datetime, float]]:
        """Yield the venue index, the local time and the duration in hours of each visit of a new user."""
        rng, revisit_weights = self._rng, np.ones(len(self._profiles))
        home_venue = int(rng.integers(len(revisit_weights)))
        for day in np.flatnonzero(rng.random(DAY_COUNT) < rng.uniform(0.1, 0.6)):
            venue, time = home_venue, FIRST_DAY + timedelta(days=int(day), hours=rng.uniform(7, 21))
            for _ in range(rng.integers(1, 5)):
                weights = self._hour_weights[time.hour] * self._distance_weights[venue] * revisit_weights
                weights = weights * self._weekend_weights if time.weekday() >= 5 else weights
                weights[venue] = 0
                venue = int(rng.choice(len(weights), p=weights / weights.sum()))
                dwell_hours = self._profiles[venue].dwell_hours * rng.lognormal(0, 0.5)
                yield venue, time, dwell_hours
                revisit_weights[venue] = self._profiles[venue].revisit_weight
                time += timedelta(hours=dwell_hours + 0.2)
