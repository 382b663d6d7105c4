"""Which columns are a venue's name or are kept, as decided before Spark starts."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from havana.common.inputs.formats.arrow_columns import convert_batch
from havana.common.inputs.formats.dialect_scan import scan_dialect
from havana.common.inputs.kept_columns import check_kept_columns_allowed
from havana.errors import UserError
from tests.havana.common.inputs.test_plan import TEXT, create_plan


def write_checkins(directory, header):
    text = TEXT.replace("category", f"category,{header}").replace("Food", "Food" + ",Cafe 12" * len(header.split(",")))
    (directory / "a.csv").write_text(text)
    return directory / "a.csv"


@pytest.mark.parametrize(
    ("header", "columns", "expected"),
    [
        ("name,place_name,Venue Name", {}, "Venue Name"),
        ("name,Name", {}, "name"),
        ("title", {}, None),
        ("name,sign", {"name": "sign"}, "sign"),
        ("name", {"name": ""}, None),
        ("name", {"user_id": "name"}, None),
    ],
)
def test_selects_name_column(tmp_path, header, columns, expected):
    (layout,) = create_plan(write_checkins(tmp_path, header), columns=columns).checkins.values()
    assert layout.columns.get("name") == expected


def test_name_column_makes_no_other_table_an_input(tmp_path):
    write_checkins(tmp_path, "note")
    (tmp_path / "users.csv").write_text("id,name,joined\nuser0,Ann,2020-01-01\n")
    (tmp_path / "holidays.csv").write_text("date,name\n2024-01-01,New Year\n")
    (tmp_path / "export.json").write_text('{"created_at": "2024-02-01T10:00:00Z", "name": "export"}')
    (tmp_path / "venues.csv").write_text("venue_id,title\nvenue0,Cafe\n")
    plan = create_plan(tmp_path)
    assert plan.skipped.total() == 3
    assert [layout.columns for layout in plan.venues.values()] == [{"venue_id": "venue_id", "name": "title"}]


def test_last_name_without_line_break_is_no_truncated_row(tmp_path):
    path = write_checkins(tmp_path, "name")
    path.write_text(path.read_text().removesuffix(" 12\n"))
    assert not scan_dialect(*create_plan(path).checkins.popitem()).has_truncated_row


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pa.array([["Cafe", "Other"]]), "Cafe"),
        (pa.array([[("en", "Cafe"), ("primary", "Café")]], pa.map_(pa.string(), pa.string())), "Café"),
        (pa.array(["Cafe"]).dictionary_encode(), "Cafe"),
        (pa.array([b"Caf\xe9"]).view(pa.string()), "Caf\ufffd"),
        (pa.array([1849.0]), "1849"),
    ],
)
def test_reads_name_of_any_arrow_type(tmp_path, values, expected):
    table = pa.table({"id": ["venue0"], "name": values, "tags": [["é"]]})
    pq.write_table(table, tmp_path / "v.parquet")
    plan = create_plan(write_checkins(tmp_path, "note"), venues=[tmp_path / "v.parquet"], keep_columns="tags")
    rows = convert_batch(*plan.venues.popitem(), table).to_pylist()
    assert rows == [{"venue_id": "venue0", "name": expected, "kept_0": '["é"]'}]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("adress", "no input file has the column 'adress'"),
        ("member", "is a user id"),
        ("device_id", "is a user id"),
        ("latitude", "--mask-coordinates"),
        ("the_geom", "--mask-coordinates"),
    ],
)
def test_refuses_kept_column(tmp_path, name, message):
    path = write_checkins(tmp_path, "address,member,device_id,the_geom")
    with pytest.raises(UserError, match=message):
        plan = create_plan(path, keep_columns=["address", name], columns={"user_id": "member"})
        check_kept_columns_allowed(plan.checkins.values(), ["address", name], is_masked=True)
