"""Which ignored columns the manifest lists as possible labels."""

import json

import pandas as pd
import pytest

from havana.data.views import Views
from spark_jobs.ingest.summary import describe_inputs
from tests.havana.common.inputs.test_plan import create_plan

CHECKIN = {"user_id": "u", "venue_id": "v", "time": "2024-01-01T10:00:00Z", "latitude": 30.1, "longitude": -97.1}


def list_candidates(path, **settings):
    return Views(path, {"understood": describe_inputs(create_plan(path, **settings), {})}).possible_label_columns


@pytest.mark.parametrize("method", ["to_csv", "to_parquet", "to_excel"])
def test_lists_every_ignored_column_that_could_be_a_label(tmp_path, method):
    expected = ["kind", "kategori", "fine_category", "sector_id", "label", "業種", "naics2017"]
    others = ["category", "name", "checkin_id", "lat", "updatedAt", "photos_count", "GPS accuracy", "city"]
    frame = pd.DataFrame([CHECKIN | dict.fromkeys(others + expected, "x")], index=["a"])
    getattr(frame, method)(path := tmp_path / ("a.xlsx" if method == "to_excel" else "a"))
    assert list_candidates(path, keep_columns="fine_category") == expected


def test_lists_columns_of_all_files_once(tmp_path):
    (tmp_path / "sector=food/YWxpY2U=").mkdir(parents=True)
    pd.DataFrame([CHECKIN | {"type": "x"}]).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame([CHECKIN | {"type": "x"}]).to_csv(tmp_path / "sector=food/YWxpY2U=/b.csv", index=False)
    (tmp_path / "venues.csv").write_text("venue_id,name,type,amenity\nv,Joe's,x,cafe\n")
    assert list_candidates(tmp_path) == ["type", "sector", "amenity"]
    assert list_candidates(tmp_path, columns={"category": "type"}) == ["sector", "amenity"]


def test_lists_columns_of_headerless_file_by_number(tmp_path):
    pd.DataFrame([CHECKIN | {"kind": "cafe"}]).to_csv(path := tmp_path / "a.csv", index=False, header=False)
    columns = {name: str(number) for number, name in enumerate(CHECKIN, 1)}
    assert list_candidates(path, columns=columns) == ["6"]
    assert list_candidates(path, columns=columns | {"category": "6"}) == []


def test_redacts_json_keys_that_may_be_user_ids(tmp_path):
    nested = {"likes": {"alice": 1, "bob": {"type": 2}}, "tags": {"craft": "x"}, "venue": {"fans": {"alice": 1}}}
    (path := tmp_path / "a.jsonl").write_text(json.dumps(CHECKIN | nested | {"jenis": "x"}))
    assert list_candidates(path) == ["jenis", "likes.*", "tags.craft", "venue.fans.*"]


def test_views_without_the_key_list_none(sample_views, tmp_path):
    assert Views.open(sample_views).possible_label_columns == Views(tmp_path, {}).possible_label_columns == []
