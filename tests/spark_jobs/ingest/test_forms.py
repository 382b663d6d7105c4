"""However the check-ins were saved, the same ones are read."""

import json

import pandas as pd
import pytest

from havana.config.settings import Config
from tests.oracle import KEYS, read_table
from tests.spark_jobs.ingest.forms import FORMS, ZONE, create_checkins, format_staypoints, format_times, write_text_file

pytestmark = pytest.mark.long


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_checkins(read, tmp_path, name):
    rows = create_checkins()
    checkins = read(tmp_path / ".." / tmp_path.name, **FORMS[name](rows, tmp_path) or {})
    expected = [
        (user, venue, int(time.timestamp()) * 10**6, latitude, longitude, category or None, None)
        for user, venue, time, latitude, longitude, category in rows.itertuples(index=False)
    ]
    assert sorted(map(tuple, checkins.frame.collect())) == sorted(expected)
    assert checkins.read == checkins.count == len(rows)


@pytest.mark.slow
def test_finds_gowalla_companion_files(build, tmp_path):
    """The spots and the tree of categories lie beside them."""
    rows = create_checkins()
    FORMS["clean_csv"](rows, tmp_path / "clean")
    FORMS["gowalla_dump"](rows, tmp_path)
    clean, dump = build(tmp_path / "clean"), build(tmp_path / "gowalla_checkins.csv")
    for name in KEYS:
        tables = (read_table(views, name).drop(columns="name", errors="ignore") for views in (dump, clean))
        pd.testing.assert_frame_equal(*tables)

    venues = read_table(dump, "venues").set_index("venue_id")
    assert {"007", "7", "1234567890123456789", "1234567890123456788"} <= set(venues.index)
    assert set(venues.index[venues.category.isna()]) == set(rows.venue_id[rows.category == ""]) != set()
    assert set(read_table(dump, "transitions").source) & set(rows.venue_id[rows.category == ""])
    manifest = json.loads((dump / "manifest.json").read_text())
    assert manifest["named_venues"] == venues.name.count() > 0
    assert manifest["taxonomy"]["café"] == "Food"
    assert [part["holds"] for part in manifest["understood"]] == ["check-ins", "venues", "venues"]


def test_end_times_give_dwell_within_period(build, tmp_path):
    rows = create_checkins()
    minutes = pd.Series(rows.index * 7 % 1000).where(rows.venue_id != "7")
    ends = format_times(rows.assign(time=rows.time + pd.to_timedelta(minutes, "min")), "%d %b %Y %H:%M", ZONE).time
    path = write_text_file(tmp_path / "stays.csv", format_staypoints(rows, ends))
    views = build(path, config=Config(input={"since": "2010-03-03", "until": "2010-03-28"}))

    inside = rows.time.dt.tz_convert(ZONE).dt.strftime("%m-%d").between("03-03", "03-28")
    expected = (60 * minutes)[inside].groupby(rows.venue_id).median()
    found = read_table(views, "venues").set_index("venue_id").median_dwell_s
    assert found.drop("7").to_dict() == expected.drop("7").to_dict()
    assert found["7"] <= 12 * 3600  # with no ends of its own, it keeps the estimate
    counts = json.loads((views / "manifest.json").read_text())["rows"]
    assert (counts["kept"], counts["other_times"]) == (inside.sum(), (~inside).sum())


def test_end_time_after_midnight_is_next_day(read, tmp_path):
    lines = "user,venue,lat,lon,date,time,end_time\nu,v,30,-97,24 Aug 2010,23:30,0:45\nu,v,30,-97,2010-08-20,9:00,9:01"
    assert sorted(row.dwell_s for row in read(write_text_file(tmp_path / "a.csv", lines)).frame.collect()) == [
        60,
        75 * 60,
    ]


def test_venue_table_overrides_only_filled_values(read, tmp_path):
    lines = [
        f"u,{venue},2010-03-01T12:00Z,{place},Old"
        for venue, place in {"a": "0,0", "b": "30,-97", "c": "30,-97"}.items()
    ]
    checkins = write_text_file(tmp_path / "a.csv", "user,venue,time,lat,lon,category\n" + "\n".join(lines))
    venues = write_text_file(
        tmp_path / "v.csv", "id;lat;lon;label\na;31;-98;\nb;;;New\nb;;;new\nb;;;Other\nz;1;1;Unseen\n"
    )
    found = read(checkins, venues=[str(venues)]).frame.select("venue_id", "latitude", "category").collect()
    assert sorted(map(tuple, found)) == [("a", 31, "Old"), ("b", 30, "New"), ("c", 30, "Old")]


def test_skips_output_directory_inside_input(read, tmp_path):
    FORMS["clean_csv"](create_checkins(), tmp_path)
    write_text_file(tmp_path / "out" / ".manifest.lock", "")
    write_text_file(tmp_path / "out" / "venues" / "part.csv", "venue_id,category\n7,Stale\n")
    assert read(tmp_path).frame.where("category = 'Stale'").isEmpty()
