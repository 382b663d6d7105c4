"""What is decided about the input before Spark starts."""

import gzip
import io
import random
import sqlite3
import tarfile
from dataclasses import replace
from zipfile import ZipFile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from havana.common.inputs.formats.delimited import check_encoding, read_numbered_rows
from havana.common.inputs.formats.dialect_scan import scan_dialect
from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.config.input import InputConfig
from havana.errors import UserError
from tests.commands import run_command

HEADER = "user_id,venue_id,time,latitude,longitude,category\n"
ROWS = [f"user{n % 3},venue{n % 4},2024-02-13T1{n}:10:00Z,30.267{n},-97.743{n},Food\n" for n in range(8)]
TEXT = HEADER + "".join(ROWS)


def create_plan(path, **settings):
    return plan_inputs(list_inputs([str(path)]), InputConfig(**settings))


def create_tar():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("checkins.csv"))
    return buffer.getvalue()


def create_zip(members):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def create_sqlite():
    (connection := sqlite3.connect(":memory:")).execute("create table checkins (user_id)")
    return connection.serialize()


UNSUPPORTED_FILES = {
    "a tar archive": create_tar(),
    "an SQLite database": create_sqlite(),
    "an Avro file": b"Obj\x01\x04\x14avro.codec",
    "an archive without a table": create_zip({"a.png": "x", "b.png": "x"}),
    "a binary file of an unknown format": random.Random(0).randbytes(5000),
}


@pytest.mark.parametrize("description", UNSUPPORTED_FILES)
def test_unsupported_format_is_refused_if_named_and_counted_if_found(tmp_path, description):
    (tmp_path / "a.csv").write_text(TEXT)
    (tmp_path / "export").write_bytes(UNSUPPORTED_FILES[description])
    assert create_plan(tmp_path).skipped == {description: 1}
    with pytest.raises(UserError, match=f"export is {description}") as error:
        create_plan(tmp_path / "export")
    assert not {"damaged", "UTF-8"} & set(str(error.value).split())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(TEXT.encode())[:-12], "damaged or cut off"),
        (create_zip({"a.csv": TEXT})[:-30], "damaged or cut off"),
        (pd.read_csv(io.StringIO(TEXT)).to_parquet()[:-30], "damaged or cut off"),
        (create_zip({"t/_delta_log/0.json": "{}", "t/a.csv": TEXT}), "table in the Delta format"),
        (pd.read_csv(io.StringIO(TEXT)).assign(time=[[1]] * 8).to_parquet(), "stores time as list"),
        (b'[{"user_id": "a", "time": "2024-02-13 10:00"},\n{"user_id', "not valid JSON"),
        (b'{"user_id": "a", "venue_id": "b", "lat": 1, "lon": 2}\n', "has no column time"),
    ],
    ids=["gzip", "zip", "parquet", "zipped delta", "type", "json", "json lines"],
)
def test_unreadable_data_stops_the_run_even_if_found(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(TEXT)
    (tmp_path / "export").write_bytes(content)
    with pytest.raises(UserError, match=message):
        create_plan(tmp_path)


@pytest.mark.parametrize(
    "members",
    [
        {"../export/a.csv": TEXT},
        {"a.dat": TEXT},
        {"a.pq": pd.read_csv(io.StringIO(TEXT)).to_parquet(), "notes.md": ""},
        {"a.csv.zstd": b"\x50\x2a\x4d\x18\0\0\0\0" + pa.compress(TEXT.encode(), "zstd", asbytes=True), "notes.md": ""},
    ],
    ids=["parent directory", "single file", "parquet", "pzstd"],
)
def test_reads_archive_member(tmp_path, members):
    (tmp_path / "a.zip").write_bytes(create_zip(members))
    assert [file.member for file in create_plan(tmp_path / "a.zip").checkins] == list(members)[:1]


def test_reads_archive_with_backslash_separators(tmp_path):
    members = {"export\\": "", "export\\category=Food\\a.csv": TEXT, "export\\_temporary\\a.csv": TEXT}
    (tmp_path / "a.zip").write_bytes(create_zip(members))
    plan = create_plan(tmp_path / "a.zip")
    assert [file.partition_values for file in plan.checkins] == [{"category": "Food"}]
    assert plan.skipped == {"a hidden or marker file": 1}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("VERSION", "1.2.0\n"),
        ("README", "Exported on 2024-02-01\n"),
        ("totals.csv", "Date,Food,Shop\n2024-02-01,3,4\n"),
        ("manifest.json", '{"created_at": "2024-02-01T10:00:00Z", "rows": 8}'),
    ],
)
def test_skips_export_notes_that_hold_dates(tmp_path, name, text):
    (tmp_path / "a.zip").write_bytes(create_zip({"a.csv": TEXT, name: text}))
    assert create_plan(tmp_path / "a.zip").skipped == {"a table or text with neither check-ins nor venues": 1}


def test_skips_sheet_of_daily_totals(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.read_csv(io.StringIO(TEXT)).to_excel(writer, sheet_name="data")
        pd.DataFrame({"Date": pd.date_range("2024-02-01", periods=3), "Food": 3}).to_excel(writer, sheet_name="totals")
    assert [file.sheet for file in create_plan(tmp_path / "a.xlsx").checkins] == ["data"]


def test_stored_column_precedes_partition_key(tmp_path):
    (directory := tmp_path / "category=Other" / "ts=1").mkdir(parents=True)
    (directory / "a.csv").write_text(TEXT.replace(",time,", ",created_at,"))
    (layout,) = create_plan(tmp_path).checkins.values()
    assert layout.stored_indices.keys() == layout.columns.keys()


@pytest.mark.parametrize("partition", ["z=10/x=23/y=42", "y=2024/m=2", "_loaded=2024"])
def test_partition_gives_no_coordinates(tmp_path, partition):
    (tmp_path / partition).mkdir(parents=True)
    (tmp_path / partition / "a.csv").write_text("user_id,venue_id,time,geometry\na,b,2024-02-13 10:00,POINT (1 2)\n")
    (layout,) = create_plan(tmp_path).checkins.values()
    assert list(layout.columns) == ["user_id", "venue_id", "time", "point"]


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        (r"Pizza 12\"", 'Pizza 12"'),
        (r'"12\", large"', '12", large'),
        (r'"12\" "', '12" '),
        (r'"C:\"', "C:\\"),
        ('"Bar, Pub\nC:\\"', "Bar, Pub\nC:\\"),
    ],
)
def test_distinguishes_escaped_quote_from_final_backslash(tmp_path, field, expected):
    (tmp_path / "a.csv").write_text(TEXT.replace("Food", field))
    file, layout = create_plan(tmp_path).checkins.popitem()
    _, *rows = dict(read_numbered_rows(file, replace(layout, dialect=scan_dialect(file, layout)))).values()
    assert [row[5:] for row in rows] == [[expected]] * len(ROWS)


@pytest.mark.parametrize(
    ("last_row", "is_truncated"),
    [
        ("user1,new,2024-02-14T10:10:00Z,30.2688,-9", True),
        ("user1,new,2024-02-14T10:10:00Z,30.2688,-97.74,Fo", True),
        ('user1,new,2024-02-14T10:10:00Z,30.2688,-97.74,"Bar, P', True),
        ("user1,ne", True),
        ("user1,venue0,2024-02-14T10:10:00Z,30.2670", True),
        ("user1,venue0,2024-02-14T10:10:00Z,30.2670,", True),
        ("user1,new,2024-02-14T10:10:00Z,30.2688,-97.74,Park", False),
        ("user1,new,2024-02-14T10:10:00Z,30.2688,-97.74,", False),
        ("user1,new,2024-02-14T10:10:00Z,,,", False),
        ("user1,venue0,2024-02-14T10:10:00Z,30.2670,-97.7430", False),
        ("user1,new,2024-02-14T10:10:00Z,30.2688,-97.74\n", False),
    ],
)
def test_detects_truncated_last_row(tmp_path, last_row, is_truncated):
    (tmp_path / "a.csv").write_text(TEXT + last_row)
    assert scan_dialect(*create_plan(tmp_path).checkins.popitem()).has_truncated_row == is_truncated


def test_cut_inside_a_character_is_no_encoding_error(tmp_path):
    (tmp_path / "a.csv").write_bytes((TEXT + ROWS[0].replace("Food\n", "Café")).encode()[:-1])
    file, layout = create_plan(tmp_path).checkins.popitem()
    assert scan_dialect(file, layout).has_truncated_row
    check_encoding(file, "utf-8")


@pytest.mark.parametrize(("longitude", "is_truncated"), [("13", True), ("139.7", True), ("139.70123", False)])
def test_few_short_coordinates_do_not_hide_a_cut(tmp_path, longitude, is_truncated):
    longitudes = ["0", "139.5", *(f"139.{number}" for number in range(500_000, 500_200)), longitude]
    rows = [f"a,b,2024-02-14T10:10:00Z,35.6,{value}" for value in longitudes]
    (tmp_path / "a.csv").write_text(HEADER.replace(",category", "") + "\n".join(rows))
    assert scan_dialect(*create_plan(tmp_path).checkins.popitem()).has_truncated_row == is_truncated


@given(st.permutations(range(6)), st.integers(2, 20))
def test_last_field_is_truncated_only_if_cut(tmp_path_factory, order, cut_count):
    lines = [[line.strip().split(",")[index] for index in order] for line in [HEADER, *ROWS]]
    text, path = "\n".join(map(",".join, lines)), tmp_path_factory.mktemp("cut") / "a.csv"
    for content, is_truncated in ((text, False), (text[: -min(cut_count, len(lines[-1][-1]) - 1)], True)):
        path.write_text(content)
        assert scan_dialect(*create_plan(path).checkins.popitem()).has_truncated_row == is_truncated


def test_annotate_reports_missing_column_without_java(tmp_path):
    (tmp_path / "a.csv").write_text(TEXT.replace(",time,", ",moment,"))
    assert (
        "has no column time" in run_command("JAVA_HOME=/nowhere havana annotate a.csv --output out", tmp_path, 2).stderr
    )
