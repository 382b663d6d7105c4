"""The commands of the README, as users type them."""

import gzip
import json

import pandas as pd
import pytest

from tests.commands import ROOT, run_command


@pytest.mark.long
@pytest.mark.parametrize("rank_counts", [[1], pytest.param([1, 2], marks=pytest.mark.slow)])
def test_spark_submit_and_torchrun_lines_work_as_written(tmp_path, rank_counts):
    for directory in ("havana", "spark_jobs"):
        (tmp_path / directory).symlink_to(ROOT / directory)
    run_command("havana sample data/checkins", tmp_path)

    built = run_command("spark-submit spark_jobs/build_views.py --states FL,CA,TX", tmp_path)
    assert built.stdout == ""
    assert "venue_rows" in built.stderr
    assert len([line for line in built.stderr.splitlines() if "tasks in stage" not in line]) < 14

    scores = []
    for rank_count in rank_counts:
        flag = f"--nproc-per-node {rank_count}" if rank_count > 1 else ""
        run_command(f"torchrun {flag} havana/train.py", tmp_path)
        scores.append(json.loads((tmp_path / "data/model/metrics.json").read_text())["macro_f1"])
    assert min(scores) > 0.55
    assert max(scores) - min(scores) <= 0.04

    run_command("havana predict --views data/views --checkpoint data/model --output out", tmp_path)
    predictions = pd.read_csv(tmp_path / "out/predictions.csv")
    assert set(predictions.state) == {"FL", "CA", "TX"}
    assert predictions.predicted_category.notna().all()


@pytest.mark.long
def test_annotate_applies_input_flags_and_writes_all_outputs(awkward_file, tmp_path):
    (tmp_path / "quick.yaml").write_text("havana: {max_steps: 5}")
    rows = pd.read_csv(awkward_file, dtype=str)
    rows.drop(columns="category").rename(columns={"user_id": "who"}).to_csv(tmp_path / "in.csv", index=False)
    rows[["venue_id", "category"]].to_csv(tmp_path / "labels.csv", index=False)
    (tmp_path / "coarse.csv").write_text("name,category\nFood,Errand\nTravel,Trip\n")
    flags = "--columns user_id=who --venues labels.csv --taxonomy coarse.csv --since 2020-01-01 --model havana"
    result = run_command(f"havana annotate in.csv --output 'my results' {flags} --config quick.yaml", tmp_path)
    results = tmp_path / "my results"
    names = {path.name for path in results.glob("[!.]*")}
    assert names == {
        "attributions.parquet",
        "views",
        "model",
        "predictions.csv",
        "predictions.parquet",
        "metrics.json",
        "report.html",
        "suspect_labels.csv",
        "label_next.csv",
    }

    predictions = pd.read_csv(results / "predictions.csv")
    assert sorted(predictions.venue_id) == sorted(set(pd.read_csv(awkward_file).venue_id))
    assert predictions.predicted_category[predictions.category.isna()].notna().all()
    assert set(predictions.category.dropna()) == {"Errand", "Trip"}
    for expected in ("user_id=who", "ISO 8601, as local time", "Errand (", "count as unlabelled: Shopping ("):
        assert result.stderr.count(expected) == 1
    assert result.stdout == ""
    assert "secret-" not in result.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("havana annotate nothing.csv --output out", "nothing.csv does not exist"),
        ("havana annotate short.csv --output out", "has no column time"),
        ("havana annotate cut.csv.gz --output out", "cut.csv.gz is damaged or cut off"),
        ("havana annotate valid.csv --output out --states XX", "unknown state 'XX'"),
        ("havana annotate valid.csv --output out --labels short.csv", "needs a header with the columns"),
        ("havana annotate short.csv --output out --model bert", "model is 'bert'"),
        ("havana annotate short.csv --output out --taxonomy none.csv", "cannot use none.csv"),
        ("havana annotate short.csv --output out --until 03/04/2010", "write it as 2010-08-24"),
        ("havana annotate short.csv --output out --encoding ansi2", "no such encoding"),
        ("havana annotate short.csv --output out --config none.yaml", "none.yaml"),
        ("havana annotate short.csv --output .", "predictions.csv was not written by HAVANA"),
        ("JAVA_HOME=/nowhere havana annotate valid.csv --output out", "Spark needs Java"),
        ("JAVA_HOME=/nowhere havana setup", "Spark needs Java"),
        (f"JAVA_HOME=/nowhere spark-submit {ROOT}/spark_jobs/build_views.py", "Spark needs Java"),
        ("havana predict --views out --checkpoint out --output out", "there is no model in out"),
        (f"python {ROOT}/havana/train.py", "there are no views in data/views"),
    ],
    ids=lambda value: value.replace(str(ROOT), ""),
)
def test_user_error_prints_one_line_and_exits_with_2(sample_file, tmp_path, command, message):
    (tmp_path / "short.csv").write_text("user_id,venue_id,latitude,longitude\n")
    (tmp_path / "cut.csv.gz").write_bytes(gzip.compress(sample_file.read_bytes())[:-5000])
    (tmp_path / "valid.csv").symlink_to(sample_file)
    (tmp_path / "predictions.csv").write_text("mine")
    result = run_command(command, tmp_path, status=2)
    assert len([line for line in result.stderr.splitlines() if not line.startswith("spark  ")]) == 1
    assert message in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import havana.cli", "torch pyspark numpy"),
        ("import havana.api.functions, havana.train, havana.commands.predict", "pyspark spark_jobs"),
        ("import spark_jobs.build_views", "torch"),
    ],
)
def test_import_loads_no_unneeded_library(code, absent):
    loaded = run_command(f"python -c '{code}, sys; print(*sys.modules)'").stdout.split()
    assert "havana" in loaded
    assert not set(absent.split()) & set(loaded)
