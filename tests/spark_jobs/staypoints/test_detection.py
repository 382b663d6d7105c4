"""Stay points equal those of trackintel."""

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import trackintel

from havana.common.sample_traces import simulate_traces
from havana.config.input import InputConfig
from spark_jobs.staypoints.detection import POINT_COLUMNS, detect_partition_stays
from tests.spark_jobs.staypoints.helpers import simulate_random_traces

pytestmark = pytest.mark.filterwarnings("ignore:.*duplicates were dropped")
TRACKINTEL_ARGUMENTS = {
    "stay_distance_m": "dist_threshold",
    "stay_duration_minutes": "time_threshold",
    "stay_gap_minutes": "gap_threshold",
    "include_last_stay": "include_last",
}


def convert_to_positionfixes(points):
    geometry = geopandas.points_from_xy(points.longitude, points.latitude, crs=4326)
    frame = points[["user_id", "time"]].rename(columns={"time": "tracked_at"}).reset_index(drop=True)
    return trackintel.Positionfixes(frame.rename_axis("id"), geometry=geometry).rename_geometry("geom")


def assert_equal_to_trackintel(stays, points, **settings):
    arguments = {TRACKINTEL_ARGUMENTS[name]: value for name, value in settings.items()}
    _, expected = trackintel.preprocessing.generate_staypoints(convert_to_positionfixes(points), **arguments)
    expected = pd.DataFrame(expected.assign(latitude=expected.geometry.y, longitude=expected.geometry.x))
    stays, expected = (table.sort_values(["started_at", "latitude"]) for table in (stays, expected))
    assert len(stays) == len(expected) > 20
    for column in ("started_at", "finished_at"):
        assert stays[column].tolist() == expected[column].tolist()
    np.testing.assert_allclose(stays[["latitude", "longitude"]], expected[["latitude", "longitude"]], rtol=0, atol=1e-9)


def detect_stays(points, **settings):
    points = points.assign(instant=points.time.dt.as_unit("us").astype("int64")).sample(frac=1, random_state=0)
    batches = pa.Table.from_pandas(points[list(POINT_COLUMNS)], preserve_index=False).to_batches(1000)
    (users,) = detect_partition_stays(batches, InputConfig(**settings))
    stays = pa.Table.from_struct_array(users["stays"].flatten()).to_pandas()
    started_at = pd.to_datetime(stays.instant, unit="us", utc=True)
    return stays.assign(started_at=started_at, finished_at=started_at + pd.to_timedelta(stays.dwell_s, "s"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"stay_distance_m": 60, "stay_duration_minutes": 3, "stay_gap_minutes": 30}, {"include_last_stay": True}],
)
def test_equals_trackintel_in_any_row_order(settings):
    points = simulate_random_traces()
    points = points[points.groupby("user_id").cumcount(ascending=False) >= 8]  # each user's data ends during a stay
    assert_equal_to_trackintel(detect_stays(points, **settings), points, **settings)


def test_equals_trackintel_with_repeated_positions_and_duplicates_on_the_antimeridian():
    points = simulate_random_traces(noise_m=8).round({"latitude": 4, "longitude": 4})
    points = pd.concat([points, points[::7]]).assign(longitude=lambda rows: (rows.longitude + 97.74) % 360 - 180)
    assert points.longitude.min() < -179 < 179 < points.longitude.max()
    assert_equal_to_trackintel(detect_stays(points), points)


def test_equals_trackintel_on_traces_of_real_checkins(real_file):
    visits = pd.read_csv(real_file("gowalla_ca.csv.gz"), parse_dates=["time"], dtype={"user_id": str})
    visits = visits[visits.user_id.isin(visits.user_id.unique()[:40])].assign(dwell_s=1500)
    points = simulate_traces(visits, np.random.default_rng(0))
    assert_equal_to_trackintel(detect_stays(points), points)


def test_single_point_gives_no_stay():
    assert detect_stays(simulate_random_traces()[:1], include_last_stay=True).empty


@pytest.mark.long
def test_command_reads_local_times_and_writes_pseudonyms(run_staypoints, tmp_path):
    points = simulate_random_traces()
    local_points = points.assign(time=points.time.dt.tz_convert("America/Chicago").dt.tz_localize(None), accuracy=5)
    pd.concat([local_points, local_points[::9]]).to_csv(tmp_path / "gps.csv", sep=";", decimal=",", index=False)
    stays = run_staypoints(tmp_path / "gps.csv")
    assert list(stays) == ["user", "started_at", "finished_at", "latitude", "longitude", "venue_id"]
    assert stays.user.str.fullmatch("[0-9a-f]{32}").all() and stays.user.nunique() == 4
    assert_equal_to_trackintel(stays, points)


@pytest.mark.long
@pytest.mark.parametrize("level", ["user", "dataset"])
def test_locations_of_trackintel_are_shared_between_users(run_staypoints, tmp_path, level):
    _, stays = trackintel.preprocessing.generate_staypoints(convert_to_positionfixes(simulate_random_traces()))
    stays, _ = stays.generate_locations(agg_level=level)
    stays.to_csv(tmp_path / "staypoints.csv")
    result = run_staypoints(tmp_path / "staypoints.csv")
    assert len(result) == len(stays)
    assert (result.groupby("venue_id").user.transform("nunique") >= 3).mean() > 0.5
    assert (set(result.venue_id) == set(stays.location_id.astype(str))) == (level == "dataset")
