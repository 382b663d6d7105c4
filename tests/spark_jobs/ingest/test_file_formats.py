"""Containers, codecs and column types. Each test spreads the check-ins over many files, and reads them at once."""

import bz2
import csv
import gzip
import json
import lzma
import uuid
from datetime import datetime
from zipfile import ZIP_DEFLATED, ZipFile

import duckdb
import geopandas
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from deltalake import DeltaTable, write_deltalake
from openpyxl import Workbook

from havana.common.inputs.rejection_reasons import Reason
from havana.errors import UserError
from spark_jobs.ingest.readers import scanning
from tests.spark_jobs.ingest.forms import ZONE, add_geometry, create_checkins, extract_venues, format_csv, format_times

ROWS = create_checkins()


def write_parts(rows, directory, writers):
    """Call each of `writers`, by file name, with a part of `rows` and its path."""
    for index, (name, write) in enumerate(writers.items()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        write(rows[index :: len(writers)], directory / name)


def write_encoded(encode):
    return lambda rows, path: path.write_bytes(encode(format_csv(rows).encode()))


def write_zip(path, members):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_arrow(options=None, **converters):
    """Return a writer of Parquet in which `converters` replace columns."""

    def write(rows, path):
        table = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
        columns = dict(zip(table.column_names, table.columns, strict=True))
        pq.write_table(
            pa.table(columns | {name: convert(rows) for name, convert in converters.items()}), path, **options or {}
        )

    return write


def to_local_time(rows):
    return rows.time.dt.tz_convert(ZONE).dt.tz_localize(None)


def assert_checkins_equal(checkins, rows):
    columns = ["user_id", "venue_id", "instant", "latitude", "longitude", "category"]
    actual = checkins.frame.select(columns).toPandas().fillna({"category": ""})
    expected = rows.assign(instant=rows.time.dt.as_unit("us").astype("int64"))[columns]
    actual, expected = (frame.sort_values("instant", ignore_index=True) for frame in (actual, expected))
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=0, atol=1e-7)
    assert checkins.read == checkins.count == len(rows)


def test_reads_text_under_any_codec_and_name(read, tmp_path):
    def write_archive(rows, path):
        json_lines = format_times(rows[1::3]).to_json(orient="records", lines=True)
        members = {"a.csv": format_csv(rows[::3]), "in/b.jsonl": json_lines, "c.parquet": rows[2::3].to_parquet()}
        write_zip(path, members | {"__MACOSX/._a.csv": b"\0\5\26\7", "readme.md": "# Check-ins"})

    def write_with_stale_checksum(rows, path):
        path.write_text(format_csv(rows))
        path.with_name(f".{path.name}.crc").write_bytes(b"crc\0\0\0\2\0" + b"\1" * 400)

    writers = {
        "a.csv.zst": write_encoded(lambda content: pa.compress(content, "zstd", asbytes=True)),
        "b.csv.lz4": write_encoded(lambda content: pa.compress(content, "lz4", asbytes=True)),
        "c.csv.xz": write_encoded(lzma.compress),
        "d.csv.bz2": write_encoded(bz2.compress),
        "E.CSV.GZ": write_encoded(gzip.compress),
        "000000_0": write_encoded(gzip.compress),
        "decompressed.csv.gz": write_encoded(bytes),
        "10:00/f.csv": write_encoded(bytes),
        "g {1} 100%+#.csv": write_encoded(bytes),
        "20240201_bucket-00000": write_arrow(),
        "h.pq": write_arrow(),
        "part-00000.csv": write_with_stale_checksum,
        "archive.csv.zip": write_archive,
        "indented.json": lambda rows, path: format_times(rows).to_json(path, orient="records", indent=2),
    }
    write_parts(ROWS, tmp_path / "export [1]", writers)
    assert_checkins_equal(read(tmp_path / "export [1]"), ROWS)


def test_reads_parquet_of_any_type_and_encoding(read, spark, tmp_path):
    def write_with_spark(rows, path):
        spark.createDataFrame(rows).write.parquet(str(path))
        assert "INT96" in {column.physical_type for column in pq.ParquetFile(next(path.glob("*.parquet"))).schema}

    def list_names(rows):
        return [[{"id": 1, "name": name}, {"id": 2, "name": "Other"}] if name else [] for name in rows.category]

    def to_local_date(rows):
        return pa.array(to_local_time(rows).dt.date)

    writers = {
        "brotli.parquet": write_arrow({"compression": "brotli", "row_group_size": 7}),
        "split.parquet": write_arrow({"use_dictionary": False, "use_byte_stream_split": ["latitude", "longitude"]}),
        "time.parquet": write_arrow(time=lambda rows: pa.array(to_local_time(rows).dt.time), date=to_local_date),
        "duration.parquet": write_arrow(
            time=lambda rows: pa.array(to_local_time(rows) - to_local_time(rows).dt.normalize()), date=to_local_date
        ),
        "numbers.parquet": write_arrow(
            user_id=lambda rows: pa.array(rows.user_id.astype("uint64")),
            latitude=lambda rows: pa.array(rows.latitude.astype(str)).cast(pa.decimal256(40, 6)),
            unused=lambda rows: pa.array([[("key", 1)]] * len(rows), pa.map_(pa.string(), pa.int8())),
        ),
        "floats.parquet": write_arrow(user_id=lambda rows: pa.array(rows.user_id.astype("float16"))),
        "bytes.parquet": write_arrow(
            venue_id=lambda rows: pa.array(rows.venue_id).cast(pa.large_binary()),
            category=lambda rows: pa.array(rows.category).dictionary_encode(),
        ),
        "lists.parquet": write_arrow(category=lambda rows: pa.array(list_names(rows))),
        "zoned_int96.parquet": write_arrow({"use_deprecated_int96_timestamps": True}),
        "from_spark": write_with_spark,
        "projected.parquet": lambda rows, path: add_geometry(rows).to_crs(3857).to_parquet(path),
        "projected_xy.parquet": lambda rows, path: (
            add_geometry(rows).to_crs(2277).to_parquet(path, geometry_encoding="geoarrow")
        ),
    }
    write_parts(ROWS, tmp_path, writers)
    assert_checkins_equal(read(tmp_path), ROWS)


@pytest.mark.long
def test_binary_ids_match_their_uuid_text(read, tmp_path):
    rows = ROWS.assign(
        **{name: [str(uuid.uuid5(uuid.NAMESPACE_OID, text)) for text in ROWS[name]] for name in ("user_id", "venue_id")}
    )

    def write_ids(data_type):
        return write_arrow(
            user_id=lambda rows: pa.array([uuid.UUID(text).bytes for text in rows.user_id], data_type),
            venue_id=lambda rows: pa.array([uuid.UUID(text).bytes for text in rows.venue_id], data_type),
        )

    writers = {"a.csv": write_encoded(bytes), "b.parquet": write_ids(pa.binary()), "c.parquet": write_ids(pa.uuid())}
    write_parts(rows, tmp_path, writers)
    assert_checkins_equal(read(tmp_path), rows)


@pytest.mark.long
@pytest.mark.parametrize("flag", ["utc", "local_time"])
def test_flag_settles_int96_without_a_known_writer(read, tmp_path, flag):
    clock = to_local_time if flag == "local_time" else lambda rows: rows.time.dt.tz_localize(None)
    write_arrow({"use_deprecated_int96_timestamps": True}, time=lambda rows: pa.array(clock(rows)))(
        ROWS, tmp_path / "a.parquet"
    )
    with pytest.raises(UserError, match=r"INT96.*--utc.*--local-time"):
        read(tmp_path)
    assert_checkins_equal(read(tmp_path, **{flag: True}), ROWS)


def test_reads_current_delta_snapshot_and_hive_partitions(read, tmp_path):
    rows = ROWS.assign(category=ROWS.category.replace("", None))
    deleted_user = rows[:20].assign(user_id="deleted")
    write_deltalake(tmp_path / "delta", pd.concat([rows[:100].assign(category="Old"), deleted_user], ignore_index=True))
    write_deltalake(tmp_path / "delta", pd.concat([rows[:100], deleted_user], ignore_index=True), mode="overwrite")
    DeltaTable(tmp_path / "delta").delete("user_id = 'deleted'")
    write_deltalake(tmp_path / "partitioned_delta", rows[100:150].reset_index(drop=True), partition_by="category")
    pq.write_to_dataset(pa.table(rows[150:250].reset_index(drop=True)), tmp_path / "hive", ["category"])
    duckdb.from_df(format_times(rows[250:])).to_csv(str(tmp_path / "hive_csv"), partition_by=["user_id"])
    assert_checkins_equal(read(tmp_path), ROWS)


def test_reads_every_sheet_of_a_workbook(read, tmp_path):
    rows = ROWS[ROWS.venue_id.str.len() < 10].copy()
    rows.loc[rows.index[0], "time"] = pd.Timestamp("2010-03-02", tz=ZONE)  # the library gives midnight as a date
    workbook = Workbook()
    workbook.active.append(["Exported on", datetime(2010, 4, 1, 9)])
    for name, part in {"March": rows[::2], "April": rows[1::2], "Hidden": rows[:5].assign(user_id="99")}.items():
        sheet = workbook.create_sheet(name)
        sheet.sheet_state = "hidden" if name == "Hidden" else "visible"
        for row in [["Check-ins", datetime(2010, 4, 1, 9)], [], ["User ID", "Venue", "Time", "Lat", "Lon", "Category"]]:
            sheet.append(row)
        for row in part.assign(user_id=part.user_id.astype(int), time=to_local_time(part)).to_numpy().tolist():
            sheet.append(row)
    workbook.save(tmp_path / "a.xlsx")
    assert_checkins_equal(read(tmp_path / "a.xlsx"), rows)


@pytest.mark.long
def test_reads_venue_tables_in_geographic_formats(read, tmp_path):
    def write_geojson(venues, path):
        features = [
            {"type": "Feature", "id": venue_id, "properties": {"category": category or None}}
            | {"geometry": {"type": "Point", "coordinates": [longitude, latitude, 150]}}
            for venue_id, latitude, longitude, category in venues.to_numpy().tolist()
        ]
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}, indent=1))

    def write_geopackage(venues, path):
        frame = add_geometry(venues).to_crs(3857)
        frame.set_geometry([shapely.MultiPoint([point]) for point in frame.geometry], crs=3857).to_file(
            path, layer="venues"
        )
        geopandas.GeoDataFrame({"name": ["area"]}, geometry=[shapely.box(0, 0, 1, 1)], crs=4326).to_file(
            path, layer="areas"
        )

    def write_crs_without_id(venues, path):
        add_geometry(venues).to_parquet(path)
        table = pq.read_table(path)
        geo = json.loads(table.schema.metadata[b"geo"])
        del geo["columns"]["geometry"]["crs"]["id"]
        pq.write_table(table.replace_schema_metadata({"geo": json.dumps(geo)}), path)

    def write_overture(venues, path):
        categories = [{"primary": name or None, "alternate": ["Other"]} for name in venues.category]
        geometry = shapely.to_wkb(shapely.points(venues.longitude, venues.latitude))
        pq.write_table(pa.table({"id": venues.venue_id.tolist(), "geometry": geometry, "categories": categories}), path)

    def write_native_geometry(venues, path):
        points = "('POINT (' || longitude || ' ' || latitude || ')')::geometry as shape"
        relation = duckdb.from_df(venues).select(f"venue_id, category, {points}")
        duckdb.sql(f"copy ({relation.sql_query()}) to '{path}' (geoparquet_version 'V2')")

    writers = {
        "a.geojson": write_geojson,
        "b.geojson": lambda venues, path: add_geometry(venues).to_crs(3857).to_file(path),
        "c.gpkg": write_geopackage,
        "d.parquet": write_crs_without_id,
        "theme=places/type=place/e.parquet": write_overture,
        "f.parquet": write_native_geometry,
        "g.xlsx": lambda venues, path: venues.to_excel(path, index=False),
    }
    write_parts(extract_venues(ROWS), tmp_path / "venues", writers)
    (tmp_path / "a.csv").write_text(format_csv(ROWS.iloc[:, :3]))
    assert_checkins_equal(read(tmp_path / "a.csv", venues=[str(tmp_path / "venues")]), ROWS)


@pytest.mark.long
def test_reads_backslash_escapes_and_doubled_quotes(read, tmp_path, monkeypatch):
    monkeypatch.setattr(scanning, "MAX_DRIVER_SCAN_BYTES", 0)
    rows = ROWS.assign(category=ROWS.category.replace({"Food": 'Bar "Live", late', "Café": 'Pizza 12"'}))
    writers = {
        "quoted.csv": lambda rows, path: path.write_text(
            format_csv(rows, doublequote=False, escapechar="\\", quoting=csv.QUOTE_ALL)
        ),
        "unquoted.csv": lambda rows, path: path.write_text(
            format_csv(rows, escapechar="\\", quoting=csv.QUOTE_NONE).replace(",\n", ",\\N\n")
        ),
        "rfc.csv": lambda rows, path: path.write_text(
            format_csv(rows.assign(note='{"a": "b\\",c"}', path="C:\\a, b\\"))
        ),
    }
    write_parts(rows, tmp_path, writers)
    assert_checkins_equal(read(tmp_path), rows)


@pytest.mark.long
def test_rejects_truncated_last_row(read, tmp_path):
    (tmp_path / "a.csv").write_text(format_csv(ROWS) + "1,new,2010-03-15T18:00:00Z,30.2688,-9")
    checkins = read(tmp_path / "a.csv")
    assert (checkins.count, checkins.reasons) == (len(ROWS), {Reason.TRUNCATED_ROW: 1})
