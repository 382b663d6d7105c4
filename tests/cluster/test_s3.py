import io
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from zipfile import ZipFile

import pandas as pd
import pytest
import s3fs.core
from deltalake import write_deltalake

from havana.commands.predict import predict
from havana.commands.train import train
from havana.common.inputs.formats import delta, spreadsheet
from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.errors import TransientError, UserError
from havana.inference.prediction_run import PredictionRun
from havana.storage import locks
from havana.storage.output import OutputDirectory
from havana.storage.paths import list_files_recursively, parse_path
from spark_jobs.ingest.readers.tasks import prepare_for_executors
from tests.cluster.conftest import SECRET
from tests.commands import find_free_ports, run_command

pytestmark = pytest.mark.long

OLD_FILES = {"a/one": "old", "a/two": "old", "b/three": "old"}
NEW_FILES = {"a/one": "new", "c/four": "new"}


@pytest.fixture(autouse=True)
def shorten_lease(monkeypatch):
    monkeypatch.setattr(locks, "RENEWAL_INTERVAL_S", 0.1)
    monkeypatch.setattr(locks, "LEASE_DURATION_S", 2)


def commit_files(directory, files):
    output = OutputDirectory(directory, "manifest.json")
    with output.stage() as staging:
        for name, text in files.items():
            (staging / name).write_bytes(text.encode())
        output.commit({"kind": "test", "format_version": 1})


def read_files(directory):
    return {name: (directory / name).read_text() for name in list_files_recursively(directory) if name[0] in "abc"}


@pytest.mark.slow
def test_disconnect_at_any_request_leaves_old_or_new_files(s3, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_DURATION_S", 0.3)
    send_request, outcomes = s3fs.core._error_wrapper, []  # every request passes through it
    for request_limit in itertools.count():
        directory, write_counter = s3 / str(request_limit), itertools.count()

        async def send_until_limit(request, write_counter=write_counter, request_limit=request_limit, **options):
            if request.__name__.startswith(("put", "copy", "delete")) and next(write_counter) >= request_limit:
                raise ConnectionAbortedError
            return await send_request(request, **options)

        commit_files(directory, OLD_FILES)
        with monkeypatch.context() as patch, suppress(ConnectionAbortedError):
            patch.setattr(s3fs.core, "_error_wrapper", send_until_limit)
            commit_files(directory, NEW_FILES)
        if (directory / "manifest.json").exists():
            assert read_files(directory) in (OLD_FILES, NEW_FILES)
        assert OutputDirectory(directory, "manifest.json").read_manifest()["files"] == sorted(read_files(directory))
        outcomes.append(read_files(directory))
        commit_files(directory, NEW_FILES)
        assert list_files_recursively(directory) == [".manifest.lock", *NEW_FILES, "manifest.json"]
        if next(write_counter) <= request_limit:
            break
    assert outcomes.count(OLD_FILES) > 3 < outcomes.count(NEW_FILES)
    assert outcomes.count(OLD_FILES) + outcomes.count(NEW_FILES) == len(outcomes)


def test_only_one_concurrent_writer_acquires_the_lease(s3):
    barrier, others_ended = threading.Barrier(4), threading.Semaphore(0)

    def try_to_write(_):
        barrier.wait()
        try:
            with OutputDirectory(s3, "manifest.json").stage():
                return all(others_ended.acquire(timeout=20) for _ in range(3))
        except TransientError as error:
            others_ended.release()
            return str(error).startswith("another run") and "refused"

    with ThreadPoolExecutor(4) as pool:
        assert sorted(map(str, pool.map(try_to_write, range(4)))) == ["True", "refused", "refused", "refused"]


def test_writer_with_expired_lease_commits_nothing(s3, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(locks, "RENEWAL_INTERVAL_S", 3600)
        stalled = OutputDirectory(s3, "manifest.json")
        with stalled.stage() as staging:
            patch.undo()
            commit_files(s3, NEW_FILES)
            (staging / "a/one").write_bytes(b"late")
            with pytest.raises(TransientError, match="stalled"):
                stalled.commit({"kind": "test", "format_version": 1})
    assert read_files(s3) == NEW_FILES


def test_model_and_predictions_on_s3_equal_local_ones(s3, sample_views, tmp_path):
    for name in list_files_recursively(sample_views):
        if name[0] != ".":
            (s3 / "views" / name).write_bytes((sample_views / name).read_bytes())
    config = Config(havana_plus={"folds": 2, "members": 2, "min_steps": 5, "max_steps": 5})
    for views, directory in ((s3 / "views", s3), (sample_views, tmp_path)):
        train(views, directory / "model", config)
        predict(views, directory / "model", directory, config)
    for name in ("predictions.csv", "suspect_labels.csv", "metrics.json", "model/member-1.safetensors"):
        assert (s3 / name).read_bytes() == (tmp_path / name).read_bytes()
    predictions = PredictionRun.open(s3).predictions.to_pandas()
    pd.testing.assert_frame_equal(
        predictions, pd.read_parquet(tmp_path / "predictions.parquet").drop(columns="geometry")
    )


def test_list_inputs_expands_directories_and_globs(s3_server):
    def list_paths(text):
        return [file.path for file in list_inputs([text]).files]

    directory = parse_path("s3://tests/globs")
    for name in ("a.csv", "deep/b.csv.gz", "notes.md", "_tmp/c.csv", "out/.model.lock", "out/metrics.json"):
        (directory / name).write_bytes(b"x")
    parse_path("s3://tests/globs-too/d.csv").write_bytes(b"x")
    assert list_paths(f"{directory}/") == [directory / "a.csv", directory / "deep/b.csv.gz"]
    assert list_paths("s3a://tests/globs/*.csv") == [directory / "a.csv"]


@pytest.mark.parametrize(
    ("views", "variables", "message"),
    [
        ("s3://tests/none", {}, "there are no views in s3://tests/none"),
        ("s3://tests/none --config s3://tests/none.yaml", {}, "cannot find a file: tests/none.yaml"),
        ("s3://absent/views", {}, "there is no bucket absent"),
        (f"s3://me:{SECRET}@tests/views", {}, "Credentials belong in"),
        ("s3://tests/views", {"AWS_SECRET_ACCESS_KEY": f"{SECRET}-2"}, "refuses these AWS credentials"),
        ("s3://tests/views", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials"),
        ("s3://tests/views", {"AWS_ENDPOINT_URL": "closed", "AWS_MAX_ATTEMPTS": "1"}, "S3 does not answer"),
        ("gs://tests/views", {}, "gs:// addresses are not supported"),
    ],
)
def test_invalid_address_or_setting_gives_one_message(s3_server, tmp_path, views, variables, message):
    if "AWS_ENDPOINT_URL" in variables:
        variables = variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{find_free_ports(1)[0]}"}
    (tmp_path / "c.yaml").write_text("views: {moves: 8}")
    line = f"havana predict --config c.yaml --checkpoint model --output out --views {views}"
    stderr = run_command(
        line, tmp_path, 75 if "AWS_ENDPOINT_URL" in variables else 2, HOME=str(tmp_path), **variables
    ).stderr
    assert message in stderr
    assert stderr.count("\n") == 1
    assert SECRET not in stderr


def test_reads_delta_snapshot_and_zipped_workbook(s3_server, sample_file, tmp_path):
    rows = pd.read_csv(sample_file)[:200]
    write_deltalake(tmp_path / "table", rows)
    write_deltalake(tmp_path / "table", rows[:50], mode="overwrite")
    with ZipFile(tmp_path / "export.zip", "w") as archive, archive.open("a.xlsx", "w") as member:
        rows[:30].to_excel(workbook := io.BytesIO(), index=False)
        member.write(workbook.getvalue())
    for name in list_files_recursively(tmp_path):
        parse_path(f"s3://tests/formats/{name}").write_bytes((tmp_path / name).read_bytes())

    plan = plan_inputs(list_inputs(["s3://tests/formats"]), InputConfig())
    sheet, table = (entry[1:] for entry in prepare_for_executors([(0, *item) for item in plan.checkins.items()]))
    assert len(list(spreadsheet.read_numbered_rows(*sheet))) == 1 + 30
    assert sum(map(len, delta.read_batches(*table))) == 50
    with pytest.raises(UserError, match="part of the Delta table"):
        list_inputs(["s3://tests/formats/table/*.parquet"])
