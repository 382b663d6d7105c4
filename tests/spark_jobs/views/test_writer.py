import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from havana.errors import UserError
from spark_jobs.runtime.errors import translate_spark_errors
from spark_jobs.views import writer
from spark_jobs.views.parquet_files import TrainingFileWriter


@pytest.fixture
def table(spark):
    return spark.range(5).selectExpr("-id row_id", "'TX' state", "0 partition")


def write_public(table, directory):
    return writer.write_public_table(table, directory, 1, "TX")


def write_training(table, directory):
    def write_files(file_writer):
        return table.groupBy("partition").applyInArrow(lambda rows: file_writer.write_rows(rows, 0), "row_count long")

    return writer.write_training_table(write_files, directory)


@pytest.mark.parametrize("write", [write_public, write_training])
def test_writes_only_uniquely_named_parquet_files_below_special_characters(table, tmp_path, write):
    directories = [tmp_path / "a b#?%20:[1]{x}*é\\${user.name}" / name for name in ("first", "second")]
    directories[0].parent.mkdir()
    assert [write(table, directory) for directory in directories] == [5, 5]
    first, second = ([path for path in directory.rglob("*") if path.is_file()] for directory in directories)
    assert {path.suffix for path in first} == {".parquet"}
    assert not {path.name for path in first} & {path.name for path in second}
    assert sorted(pd.concat(pd.read_parquet(path) for path in first).row_id) == [-4, -3, -2, -1, 0]


@pytest.mark.parametrize("write", [write_public, write_training])
def test_fails_if_executors_write_to_another_directory(table, tmp_path, monkeypatch, write):
    monkeypatch.setattr(writer, "_format_hadoop_path", lambda _: str(tmp_path / "executor"))
    monkeypatch.setattr(writer, "to_executor_path", lambda _: tmp_path / "executor")
    with pytest.raises(UserError, match="wrote 5 rows of driver, but the driver finds 0"):
        write(table, tmp_path / "driver")


def test_fails_if_executors_lack_the_staging_directory(table, tmp_path):
    with pytest.raises(UserError, match="cannot access the output directory"), translate_spark_errors():
        write_training(table, tmp_path / "missing" / "table")


def test_row_groups_of_a_large_file_follow_the_ranges_of_row_id(tmp_path):
    row_ids = np.random.default_rng(0).integers(-(2**63), 2**63, 5000)
    TrainingFileWriter(tmp_path, "id").write_rows(pa.table({"row_id": row_ids, "state": ["TX"] * 5000}), 0, 4)
    file = pq.ParquetFile(next(tmp_path.glob("state=TX/*")))
    groups = [file.read_row_group(index)["row_id"].to_numpy() for index in range(file.num_row_groups)]
    assert [set(group >> 62) for group in groups] == [{-2}, {-1}, {0}, {1}]
    np.testing.assert_array_equal(np.concatenate(groups), np.sort(row_ids))


def test_empty_table_keeps_its_schema(table, tmp_path):
    assert write_public(table.where("row_id > 0"), tmp_path / "empty") == 0
    assert pd.read_parquet(tmp_path / "empty").columns.tolist() == ["row_id", "state"]
