"""The Python API of docs/python.md."""

import json
import tempfile
import uuid

import geopandas
import pandas as pd
import pytest
import torch
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

import havana
import spark_jobs
from havana.api.frames import write_parquet_frame
from tests.havana.view_copies import add_unvisited_venues, copy_named_views
from tests.oracle import read_table

SMALL_ENSEMBLE = {"folds": 2, "members": 2, "max_steps": 5}


@pytest.mark.slow
def test_annotate_accepts_geodataframe_and_removes_temporary_files(sample_file, sample_views, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    rows = pd.read_csv(sample_file, parse_dates=["time"])
    points = geopandas.points_from_xy(rows.pop("longitude"), rows.pop("latitude"), crs=4326).to_crs(3857)
    predictions = havana.annotate(
        geopandas.GeoDataFrame(rows, geometry=points).set_index("time"), havana_plus=SMALL_ENSEMBLE
    )
    assert not list(tmp_path.glob("havana-*"))

    expected = pd.read_parquet(sample_views / "venues").sort_values("venue_index", ignore_index=True)
    columns = ["venue_id", "latitude", "longitude", "checkins", "category"]
    pd.testing.assert_frame_equal(predictions[columns], expected[columns], atol=1e-9, rtol=0)
    assert predictions.predicted_category.notna().all()
    assert predictions.metrics["held_out_venues"] == predictions.category.count()
    predictions.save_report(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text().lower().startswith("<!doctype html")


@pytest.mark.long
def test_dataframe_of_any_column_types_is_parsed_like_csv(read, sample_file, tmp_path):
    rows = pd.read_csv(sample_file)[:300].assign(user_id=lambda rows: rows.index % 7)
    rows.to_csv(tmp_path / "plain.csv", index=False)
    instants, zones = pd.to_datetime(rows.time, utc=True), ["Asia/Tokyo", "America/Denver"]
    geometry = geopandas.points_from_xy(rows.longitude, rows.latitude, crs=4326)
    variants = [
        geopandas.GeoDataFrame(rows.drop(columns=["latitude", "longitude"]), geometry=geometry),
        rows.assign(
            time=instants.dt.tz_convert(zones[0]), category=rows.category.astype("category"), note=[[1], "a"] * 150
        ),
        rows.assign(time=[time.tz_convert(zones[index % 2]) for index, time in enumerate(instants)]).set_index(
            ["user_id", "time"]
        ),
        rows.assign(
            user_id=[user if index % 2 else str(user) for index, user in enumerate(rows.user_id)]
        ).convert_dtypes(),
        rows.assign(
            user_id=rows.user_id.astype("category"),
            band=pd.cut(rows.latitude, 3),
            month=instants.dt.tz_localize(None).dt.to_period("M").astype("category"),
            flag=pd.arrays.SparseArray(rows.index % 2),
            huge=[2**70, uuid.uuid4()] * 150,
        ),
    ]
    expected = sorted(read(tmp_path / "plain.csv").frame.collect(), key=str)
    for index, frame in enumerate(variants):
        write_parquet_frame(frame, path := tmp_path / f"{index}.parquet")
        assert sorted(read(path).frame.collect(), key=str) == expected


@pytest.mark.long
def test_annotate_names_the_dataframe_in_errors():
    with pytest.raises(havana.UserError, match=r"^the DataFrame has no column time"):
        havana.annotate(pd.DataFrame({"user_id": ["u"], "venue_id": ["v"], "latitude": [1.0], "longitude": [1.0]}))


def test_annotate_rejects_invalid_arguments_without_quoting_rows():
    with pytest.raises(havana.UserError, match="neither paths nor") as raised:
        havana.annotate([{"user_id": "alice"}])
    assert "alice" not in str(raised.value)
    with pytest.raises(havana.UserError, match="unknown key colour"):
        havana.annotate("checkins.csv", colour="red")


@pytest.mark.long
def test_views_from_frame_equal_views_from_file_and_preserve_session(spark, awkward_file, awkward_views, tmp_path):
    user_session = spark.newSession()
    user_session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    user_session.conf.set("spark.sql.shuffle.partitions", "3")
    frame = user_session.read.csv(str(awkward_file), header=True).withColumnRenamed("user_id", "who")
    before = (
        user_session.conf.getAll,
        SparkSession.getActiveSession()._jsparkSession,
        user_session.catalog.listTables("global_temp"),
    )

    spark_jobs.views_from_frame(
        frame.withColumn("extra", F.expr("interval 1 year")), tmp_path, columns={"user_id": "who"}
    )
    assert (
        user_session.conf.getAll,
        SparkSession.getActiveSession()._jsparkSession,
        user_session.catalog.listTables("global_temp"),
    ) == before
    for table in ("venues", "user_venues", "transitions", "cooccurrence"):
        pd.testing.assert_frame_equal(read_table(tmp_path, table), read_table(awkward_views, table))


@pytest.mark.long
def test_views_from_frame_accepts_geometry_and_timestamp_columns(spark, tmp_path):
    point, time = F.expr("ST_Point(-97.74, 30.27)"), F.timestamp_seconds(1_700_000_000 + F.col("id") * 60)
    frame = spark.range(3).select(F.lit("u").alias("user_id"), F.col("id").alias("venue_id"), time.alias("time"))
    spark_jobs.views_from_frame(frame.withColumn("geometry", point), tmp_path, states={"TX"})
    venues = read_table(tmp_path, "venues")
    assert (venues.longitude.tolist(), venues.hours[0].index(1)) == ([-97.74] * 3, 16)  # a Tuesday, 22:13 UTC


def test_to_hetero_data_matches_the_tables(sample_views):
    graph, manifest = havana.to_hetero_data(sample_views), json.loads((sample_views / "manifest.json").read_text())
    assert graph.validate()
    venue, visits, transitions = graph["venue"], graph["user", "visits", "venue"], graph["venue", "moves_to", "venue"]
    assert venue.x.sum() == graph["user"].x.sum() == visits.edge_attr.sum() == manifest["rows"]["kept"]
    assert torch.equal(torch.bincount(visits.edge_index[1], visits.edge_attr[:, 0]), venue.x.sum(dim=1))

    labels = pd.read_parquet(sample_views / "venues").set_index("venue_id").category[venue.venue_id].fillna("")
    assert [graph.classes[index] if index >= 0 else "" for index in venue.y] == labels.tolist()
    pairs = pd.read_parquet(sample_views / "transitions").groupby(["source", "target"]).weekend_count.sum()
    edges = [tuple(venue.venue_id[index] for index in pair) for pair in transitions.edge_index.T.tolist()]
    assert dict(zip(edges, transitions.edge_attr[:, 1].tolist(), strict=True)) == pairs.to_dict()
    assert graph["venue", "cooccurs_with", "venue"].edge_attr.shape == (manifest["tables"]["cooccurrence"], 2)


def test_to_hetero_data_has_names_and_unvisited_venues(sample_views, tmp_path):
    views = add_unvisited_venues(copy_named_views(sample_views, tmp_path / "views"), 3)
    graph, names = havana.to_hetero_data(views), pd.read_parquet(views / "venues").set_index("venue_id").name
    assert graph.validate()
    assert graph["venue"].name == names[graph["venue"].venue_id].fillna("").tolist()
    assert (graph["venue"].x.sum(dim=1) == 0).sum() == 3
