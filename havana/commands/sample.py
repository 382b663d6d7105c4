"""`havana sample`: synthetic input for a first run."""

from pathlib import Path

from havana.common.sample_data import FILE_NAME, write_sample
from havana.common.sample_gps import POINTS_FILE, POIS_FILE, write_gps_sample
from havana.errors import log


def create_sample(directory: Path, seed: int, is_gps: bool) -> None:
    """Write the synthetic check-ins for `seed` to `directory`, or GPS points and POIs if `is_gps`."""
    if is_gps:
        count = f"{write_gps_sample(directory, seed):,}"
        log.info("Wrote %s synthetic GPS points to %s, and POIs to %s.", count, directory / POINTS_FILE, POIS_FILE)
    else:
        log.info("Wrote %s synthetic check-ins to %s.", f"{write_sample(directory, seed):,}", directory / FILE_NAME)
