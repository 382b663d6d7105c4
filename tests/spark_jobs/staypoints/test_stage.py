"""From positions to check-ins and views."""

import json
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from havana.common.feature_names import DURATION_FEATURES
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.errors import UserError
from havana.storage.schedule_root import ScheduleRoot
from spark_jobs.staypoints.stage import extract_stays
from tests.oracle import read_table
from tests.spark_jobs.staypoints.helpers import MONDAY, convert_to_position, create_stays, simulate_random_traces

pytestmark = pytest.mark.long
PLT_HEADER = (
    "Geolife trajectory\r\nWGS 84\r\nAltitude is in Feet\r\nReserved 3\r\n0,2,255,My Track,0,0,2,8421376\r\n0\r\n"
)


def format_gpx(points):
    times = (time.isoformat() for time in points.time.dt.tz_convert("Asia/Tokyo"))
    template = '<trkpt lat="{}" lon="{}"><time>{}</time></trkpt>'
    elements = "".join(map(template.format, points.latitude, points.longitude, times))
    root = '  <?xml version="1.0"?>\n<gpx xmlns="http://www.topografix.com/GPX/1/1"><wpt lat="1" lon="1"/>'
    return f"{root}<trk><trkseg>{elements}</trkseg></trk></gpx>"


def format_plt(points):
    lines = (f"{p.latitude},{p.longitude},0,492,0,{p.time:%Y-%m-%d,%H:%M:%S}\r\n" for p in points.itertuples())
    return PLT_HEADER + "".join(lines)


def list_user_tracks(frame):
    users = frame.groupby("user_id")[["instant", "latitude", "longitude"]]
    return sorted(sorted(map(tuple, points.to_numpy())) for _, points in users)


def test_track_files_give_the_points_and_users_of_a_table(read, tmp_path):
    points = simulate_random_traces(user_count=6, visit_count=90)
    points["longitude"] += points.user_id.str[-1].astype(int) / 10
    users = [rows for _, rows in points.groupby("user_id")]
    files = {f"study/{index}.gpx": format_gpx(users[index]) for index in (0, 1, 2)}  # simultaneous, so one user each
    files |= {f"phone/{day}.gpx": format_gpx(rows) for day, rows in users[3].groupby(users[3].time.dt.day)}
    for index in (4, 5):
        files[f"Data/00{index}/labels.txt"] = (
            "Start Time\tEnd Time\tMode\n2008/04/02 11:24:21\t2008/04/02 11:50:45\tbus\n"
        )
        for day, rows in users[index].groupby(users[index].time.dt.day):
            files[f"Data/00{index}/Trajectory/{day}.plt"] = format_plt(rows)
    files["phone/route.gpx"] = '<gpx><trk><trkseg><trkpt lat="1" lon="1"/></trkseg></trk></gpx>'
    with ZipFile(tmp_path / "tracks.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    expected = points.assign(instant=points.time.dt.as_unit("us").astype("int64"))
    assert list_user_tracks(read(tmp_path / "tracks.zip").frame.toPandas()) == list_user_tracks(expected)


def test_one_user_may_have_track_files_in_several_directories(read, tmp_path):
    points = simulate_random_traces(user_count=1, visit_count=30)
    for day, rows in points.groupby(points.time.dt.day):
        (tmp_path / str(day)).mkdir()
        (tmp_path / f"{day}/run.gpx").write_text(format_gpx(rows))
    assert read(tmp_path).frame.groupBy("user_id").count().collect()[0]["count"] == len(points)


def test_masked_staypoints_hold_no_exact_position_or_hash_of_one(run_staypoints, tmp_path):
    create_stays(("a", 12, 1, 0)).to_csv(tmp_path / "a.csv", index=False)
    exact, masked = (run_staypoints(tmp_path / "a.csv", mask_metres=metres).iloc[0] for metres in (None, 500))
    assert 0 < abs(masked.latitude - exact.latitude) < 0.005
    assert exact.venue_id not in masked.venue_id


@pytest.mark.parametrize(
    ("gaps_minutes", "expected"),
    [([200], "checkins"), ([1, 1, 200], "fits both GPS points and check-ins.*--input-kind"), ([1], "hold no stay")],
)
def test_kind_follows_the_gaps_between_rows(read, tmp_path, gaps_minutes, expected):
    times = MONDAY + pd.to_timedelta(np.resize(gaps_minutes, 60).cumsum(), "min")
    rows = pd.DataFrame({"user_id": "a", "time": times, **convert_to_position(500 * np.arange(60))})
    rows.to_csv(tmp_path / "a.csv", index=False)
    positions = read(tmp_path / "a.csv")
    if expected == "checkins":
        assert extract_stays(positions, None, InputConfig())[1:3] == (60, "checkins")
    else:
        with pytest.raises(UserError, match=expected):
            extract_stays(positions, None, InputConfig())


def test_views_of_gps_points_count_visits_and_hold_their_durations(build, tmp_path):
    stays = create_stays(("a", 10, 1, 0), ("a", 13, 0.5, 2000), ("a", 21, 9, 0), ("b", 10, 2, 0))
    tracks = []
    for stay in stays.itertuples():
        track = pd.DataFrame({"time": pd.date_range(stay.started_at, stay.finished_at, freq="min")})
        north_m = 500.0 * track.index.isin([15, len(track) - 1])  # an outlier that splits the stay, and the departure
        latitude = convert_to_position(0, north_m)["latitude"]
        tracks.append(track.assign(user_id=stay.user_id, latitude=latitude, longitude=stay.longitude, label="walk"))
    points = pd.concat([*tracks, tracks[0][:3]])
    points.to_parquet(tmp_path / "gps.parquet", index=False)
    views = build(tmp_path / "gps.parquet")

    counts = json.loads((views / "manifest.json").read_text())["rows"]
    assert (counts["read"], counts["kept"], counts["duplicates"], counts["merged"]) == (
        len(points),
        4,
        3,
        len(points) - 7,
    )
    venues = read_table(views, "venues").sort_values("checkins")
    assert venues.median_dwell_s.tolist() == [1800, 7200]
    assert venues.category.isna().all()

    rows = read_table(views, "venue_rows")
    (measures,) = rows.measures[rows.venues.str[0] == venues.venue_index.iloc[1]]
    log_dwell, weights = np.log1p([60, 540, 120]), [2**-0.5, 2**-0.5, 1]
    expected = [np.average(log_dwell, weights=weights)]
    expected += [
        np.average(np.exp(-0.5 * ((log_dwell - centre) / 0.6) ** 2), weights=weights) for centre in range(2, 7)
    ]
    expected += [log_dwell.std(ddof=1), log_dwell.min(), log_dwell.max()]
    expected += [np.average(values, weights=weights) for values in ([7, 26, 8], [0, 1, 0])]
    np.testing.assert_allclose(measures[-len(DURATION_FEATURES) :], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
def test_clusters_keep_their_ids_in_a_schedule_with_a_rolling_window(build, tmp_path):
    points = simulate_random_traces(user_count=6, visit_count=400)
    points.to_csv(tmp_path / "gps.csv", index=False)
    root, today = ScheduleRoot(tmp_path), points.time.max().date()
    root.write_plan("runs/2", today, "runs/1")
    first = read_table(build(tmp_path / "gps.csv", output=tmp_path / "runs/1/views"), "venues")
    window = Config(input={"since": points.time.quantile(0.5).isoformat()})
    scheduled, fresh = (
        read_table(build(tmp_path / "gps.csv", output=tmp_path / name, config=window), "venues")
        for name in ("runs/2/views", "fresh")
    )
    assert scheduled.venue_id.isin(first.venue_id).mean() > max(0.95, fresh.venue_id.isin(first.venue_id).mean())
