"""What the columns of a file without venue ids say about its rows, before Spark starts."""

import pandas as pd
import pytest

from havana.common.inputs.input_kind import detect_input_kind
from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.common.staypoints_file import check_staypoints_path
from havana.config.input import InputConfig
from havana.errors import UserError

GPX = '<gpx><trk><trkseg><trkpt lat="1" lon="2"><time>2024-02-01T10:00:00Z</time></trkpt></trkseg></trk></gpx>'


def plan_headers(directory, *headers, **settings):
    for index, header in enumerate(headers):
        (directory / f"{index}.csv").write_text(f"{header}\n{'2024-02-01 10:00,' * header.count(',')}1\n")
    return plan_inputs(list_inputs([str(directory)]), InputConfig(**settings))


@pytest.mark.parametrize(
    ("header", "settings", "expected"),
    [
        ("user_id,time,lat,lon,altitude,speed,heading,horizontal_accuracy", {}, None),
        ("id,user_id,tracked_at,geom,elevation,staypoint_id", {}, None),
        ("id,user_id,started_at,finished_at,geom,is_activity", {}, "staypoints"),
        ("uid,datetime,lat,lng,leaving_datetime", {}, "staypoints"),
        ("user_id,time,lat,lon,shop", {"input_kind": "GPS"}, "gps"),
        ("user_id,time,lat,lon,shop", {"input_kind": "check-ins"}, "checkins"),
    ],
)
def test_detects_kind(tmp_path, header, settings, expected):
    assert detect_input_kind(plan_headers(tmp_path, header, **settings).checkins, InputConfig(**settings)) == expected


@pytest.mark.parametrize("column", ["store_ref", "id", "name", "site"])
def test_column_that_could_be_a_venue_id_is_refused(tmp_path, column):
    with pytest.raises(UserError, match=f"{column} could be one.*--columns venue_id=NAME.*--input-kind"):
        plan_headers(tmp_path, f"user_id,time,lat,lon,{column}")


@pytest.mark.parametrize(
    ("headers", "settings", "message"),
    [
        (["user_id,time,lat,lon", "user_id,time,lat,lon,venue_id"], {}, "has no column venue_id.*--input-kind gps"),
        (["user_id,time,lat,lon", "user_id,time,lat,lon,end_time"], {}, "only some input files.*--input-kind"),
        (["user_id,time,lat,lon"], {"input_kind": "staypoints"}, "has no column end_time"),
        (["user_id,time,venue_id"], {"input_kind": "gps"}, "has no column latitude"),
    ],
)
def test_contradicting_columns_are_refused(tmp_path, headers, settings, message):
    with pytest.raises(UserError, match=message):
        plan_headers(tmp_path, *headers, **settings)


def test_leaving_out_the_venue_id_keeps_that_of_the_pois(tmp_path):
    (tmp_path / "pois.csv").write_text("id,lat,lon\n1,30,-97\n")
    plan = plan_headers(tmp_path, "user_id,venue_id,time,lat,lon", columns={"venue_id": ""})
    assert not plan.has_venue_ids
    assert [layout.columns["venue_id"] for layout in plan.venues.values()] == ["id"]


def test_track_beside_checkins_is_skipped_and_counted(tmp_path):
    (tmp_path / "run.gpx").write_text(GPX)
    plan = plan_headers(tmp_path, "user_id,venue_id,time,lat,lon")
    assert ([file.name for file in plan.checkins], plan.skipped.total()) == (["0.csv"], 1)


def test_staypoints_never_replace_a_foreign_file(tmp_path):
    pd.DataFrame({"user": ["a"]}).to_parquet(tmp_path / "mine.parquet")
    (tmp_path / "text.parquet").write_text("mine")
    for name, message in {
        "mine.parquet": "not written by",
        "text.parquet": "not written by",
        "a.csv": "must name",
    }.items():
        with pytest.raises(UserError, match=message):
            check_staypoints_path(tmp_path / name)
