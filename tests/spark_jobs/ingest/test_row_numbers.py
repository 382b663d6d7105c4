"""The `rejected` table gives the position of each row in its file."""

import json

import pandas as pd
import pytest
from deltalake import write_deltalake

from havana.common.inputs.formats import parquet
from havana.common.inputs.rejection_reasons import HINTS, Reason
from spark_jobs.ingest import readers

pytestmark = pytest.mark.long

ROW_COUNT, INVALID_INDICES = 400, [0, 7, 8, 250, 399]


def create_rows(user_prefix="user", invalid_indices=INVALID_INDICES):
    rows = pd.DataFrame({"user_id": [f"{user_prefix}{index}" for index in range(ROW_COUNT)], "venue_id": "café"})
    rows = rows.assign(time="2021-05-03T17:10:00Z", latitude=30.2, longitude=-97.7)
    rows.loc[invalid_indices, ["user_id", "time"]] = "equal-user", "soon"
    return rows


def list_row_numbers(checkins):
    return sorted((row.file.rpartition("/")[2], row.row_number) for row in checkins.read_rejected_rows().collect())


def test_every_reason_has_a_remedy():
    assert HINTS.keys() == set(Reason)


def test_numbers_match_each_format(read, spark, tmp_path, monkeypatch):
    rows, lines = create_rows(), create_rows().to_json(orient="records", lines=True)
    csv_text = rows.to_csv(index=False)
    (tmp_path / "plain.csv").write_text(csv_text.replace("\n", "\r\n\r\n \r\n", 1), "utf-8-sig")
    (tmp_path / "title.csv").write_text(f"An export\n\n{csv_text}", "utf-8")
    rows.to_csv(tmp_path / "compressed.csv.gz", index=False)
    (tmp_path / "lines.jsonl").write_text(lines.replace("\n", "\n\n", 1))
    (tmp_path / "lignes-é.jsonl").write_text(lines.replace("\n", "\n\n", 1))  # Python reads a file of such a name
    (tmp_path / "array.json").write_text(json.dumps(rows.to_dict("records"), indent=1))
    rows.to_parquet(tmp_path / "groups.parquet", row_group_size=30)
    rows.to_excel(tmp_path / "sheet.xlsx", index=False, startrow=3)
    monkeypatch.setattr(parquet, "ROWS_PER_SPLIT", 100)
    offsets = {"plain.csv": 4, "title.csv": 4, "compressed.csv.gz": 2, "array.json": 1, "groups.parquet": 1}
    expected = [(name, index + offset) for name, offset in offsets.items() for index in INVALID_INDICES]
    expected += [
        (name, index + 1 + bool(index)) for name in ("lines.jsonl", "lignes-é.jsonl") for index in INVALID_INDICES
    ]
    expected += [("sheet.xlsx", index + 5) for index in INVALID_INDICES]

    checkins = read(*tmp_path.iterdir())
    spark.conf.set("spark.sql.files.maxPartitionBytes", 5000)
    try:
        actual = [(name.split(" #")[0], number) for name, number in list_row_numbers(checkins)]
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert actual == sorted(expected)


def test_only_files_with_rejected_rows_are_numbered(read, tmp_path, monkeypatch):
    create_rows("a", []).assign(end_time="2021-05-03T18:00:00Z").to_csv(
        tmp_path / "a.csv", index=False, encoding="latin-1"
    )
    for name in "bc":
        create_rows(name, [ord(name)]).to_csv(tmp_path / f"{name}.csv", index=False, encoding="latin-1")
    write_deltalake(tmp_path / "delta", create_rows("d", [1]))
    checkins, numbered_names = read(*tmp_path.iterdir(), encoding="latin-1"), []
    read_tables = readers._read_tables

    def record_files(spark, entries, is_numbered):
        numbered_names.extend(file.path.name for _, file, _ in entries)
        return read_tables(spark, entries, is_numbered)

    monkeypatch.setattr(readers, "_read_tables", record_files)
    assert list_row_numbers(checkins) == [("b.csv", 100), ("c.csv", 101), ("delta #1", None)]
    assert numbered_names == ["b.csv", "c.csv"]


def test_distant_row_is_found_in_each_file_that_repeats_it(read, tmp_path):
    for name, index in ("a", 3), ("b", 9):
        rows = create_rows(name, [])
        rows.loc[index, ["user_id", "latitude"]] = "traveller", 40.0
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "venues.csv").write_text(
        "venue_id,latitude,longitude,category\ncafé,,,Food\nbar,north,1,Food\n", "utf-8"
    )
    checkins = read(tmp_path / "a.csv", tmp_path / "b.csv", venues=[tmp_path / "venues.csv"], max_rejected_share=0.6)
    assert list_row_numbers(checkins) == [("a.csv", 5), ("b.csv", 11), ("venues.csv", 3)]


def test_positions_without_venue_ids_are_numbered(read, tmp_path):
    create_rows().drop(columns="venue_id").to_csv(tmp_path / "gps.csv", index=False)
    checkins = read(tmp_path / "gps.csv", input_kind="gps")
    assert list_row_numbers(checkins) == [("gps.csv", index + 2) for index in INVALID_INDICES]
