"""The views do not depend on row order, partitioning, query plans, labels or the pseudonym key."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.compare_views import SORT_KEYS, compare_tables
from havana.common.pseudonym_key import load_pseudonym_key
from havana.config.settings import Config
from spark_jobs.views import partitioning, writer
from spark_jobs.views.build import override_sql_options
from tests import awkward
from tests.oracle import read_table

SHUFFLE_JOINS_WITH_AQE = {
    "spark.sql.shuffle.partitions": "3",
    "spark.sql.adaptive.enabled": "true",
    "spark.sql.autoBroadcastJoinThreshold": "-1",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "20",
}


def read_all_tables(views):
    return {name: read_table(views, name) for name in json.loads((views / "manifest.json").read_text())["tables"]}


def assert_bitwise_equal(actual, expected, name):
    """Compare representations, because pandas treats two lists that hold a NaN as different."""
    assert actual.dtypes.equals(expected.dtypes)
    for column in expected:
        np.testing.assert_array_equal(actual[column].map(repr), expected[column].map(repr), f"{name}.{column}")


def list_rows_by_user(table):
    return sorted(rows.drop(columns="user").to_csv(index=False) for _, rows in table.groupby("user"))


@pytest.mark.parametrize("name", SORT_KEYS)
def test_build_equals_the_stored_views(rebuilt_sample_views, sample_views, name):
    """This pins the column types, and the order and row groups of the training rows."""
    assert list(compare_tables(sample_views, rebuilt_sample_views, name)) == []


@pytest.mark.long
def test_row_order_partitioning_and_query_plan_change_nothing(build, spark, awkward_views, tmp_path, monkeypatch):
    monkeypatch.setattr(partitioning, "MAX_VISITS_PER_PARTITION", 500)
    monkeypatch.setattr(writer, "MAX_UNGROUPED_PARTITIONS", 2)
    rows = awkward.generate_checkins().sample(frac=1, random_state=1)
    rows[:700].to_csv(tmp_path / "a.csv.gz", index=False)
    rows[700:1500].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "b.csv", index=False, sep=";", decimal=",")
    (tmp_path / "more").mkdir()
    rows[1500:].to_parquet(tmp_path / "more" / "c.parquet")
    (tmp_path / "README.md").write_text("not check-ins")

    with override_sql_options(spark, SHUFFLE_JOINS_WITH_AQE):
        views = build(tmp_path)
    for name, table in read_all_tables(awkward_views).items():
        assert_bitwise_equal(read_table(views, name), table, name)
    # The trainer reads in file order. That of `venue_rows` follows MAX_VISITS_PER_PARTITION, which is a constant.
    assert pd.read_parquet(views / "user_graphs").row_id.equals(pd.read_parquet(awkward_views / "user_graphs").row_id)


@pytest.mark.slow
def test_coincident_venues_and_many_training_files_change_nothing(build, tmp_path, monkeypatch):
    rows = awkward.generate_checkins().assign(
        latitude="30.25", longitude="-97.75", time=lambda rows: 10**9 + 7200 * rows.index
    )
    rows.to_csv(tmp_path / "point.csv", index=False)
    config = Config(views={"nearby": 5})
    expected = read_all_tables(build(tmp_path / "point.csv", config=config))
    monkeypatch.setattr(partitioning, "MAX_VISITS_PER_PARTITION", 500)
    monkeypatch.setattr(partitioning, "MAX_GRAPH_BYTES", 200_000)
    views = build(tmp_path / "point.csv", config=config)

    for name, table in expected.items():
        assert_bitwise_equal(read_table(views, name), table, name)
    assert len(list(views.glob("user_graphs/*/*"))) > 1 < len(list(views.glob("venue_rows/*/*")))
    for row in expected["venue_rows"].itertuples():
        assert len(set(row.nearby_venues) - {-1, *row.venues}) == 5
        assert row.nearby_edges == [0] * 5


@pytest.mark.long
def test_labels_change_only_the_category_and_the_key_only_the_pseudonyms(build, awkward_views, tmp_path, monkeypatch):
    rows = awkward.generate_checkins()
    rows["category"] = np.random.default_rng(0).choice(["Bar", "bar ", "Park", "NA"], len(rows), p=[0.4, 0.1, 0.4, 0.1])
    rows.to_csv(tmp_path / "relabelled.csv", index=False)
    monkeypatch.setenv("HAVANA_KEY", "another key")
    changed = read_all_tables(build(tmp_path / "relabelled.csv"))

    assert set(changed["venues"].category.dropna()) == {"Bar", "Park"}
    for name, table in read_all_tables(awkward_views).items():
        if "user" in table:
            assert not set(table.user) & set(changed[name].user)
            assert list_rows_by_user(table) == list_rows_by_user(changed[name])
        else:
            columns = [column for column in table if (name, column) != ("venues", "category")]
            assert_bitwise_equal(changed[name][columns], table[columns], name)


def test_no_raw_user_id_or_key_is_stored(awkward_views):
    texts = [table.to_csv() for table in read_all_tables(awkward_views).values()]
    stored = "".join([(awkward_views / "manifest.json").read_text(), *texts])
    assert "secret-" not in stored
    assert load_pseudonym_key().decode() not in stored
    assert {path.suffix for path in awkward_views.rglob("*") if path.is_file()} <= {".parquet", ".json", ".lock"}


@pytest.mark.parametrize("variable", [None, ""])
def test_key_file_is_private_and_created_once(tmp_path, monkeypatch, variable):
    monkeypatch.delenv("HAVANA_KEY") if variable is None else monkeypatch.setenv("HAVANA_KEY", variable)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    key = load_pseudonym_key()
    assert len(key) == 64
    assert load_pseudonym_key() == key
    assert (tmp_path / "havana" / "key").stat().st_mode & 0o077 == 0
