import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

from havana.storage.paths import list_files_recursively
from tests.commands import ROOT, run_command

PETASTORM_BIN = ROOT / ".venv-petastorm" / "bin"
TABLES = ("user_graphs", "venue_rows")
pytestmark = pytest.mark.skipif(not (PETASTORM_BIN / "torchrun").exists(), reason="`make petastorm` has not been run")


@pytest.fixture(scope="module")
def irregular_views(sample_views, tmp_path_factory):
    """Two builds: one whose files have many row groups, few rows and one row, and one with a single row group."""
    directory = tmp_path_factory.mktemp("special #1 é")
    uneven, single = (shutil.copytree(sample_views, directory / name) for name in ("uneven", "single"))
    manifest = json.loads((single / "manifest.json").read_text())
    for table in TABLES:
        for path, row_count in zip(sorted(uneven.glob(f"{table}/*/*")), (450, 33, 1), strict=True):
            pq.write_table(pq.ParquetFile(path).read()[:row_count], path, row_group_size=100, store_schema=False)
        for path in sorted(single.glob(f"{table}/*/*"))[1:]:
            manifest["files"].remove(path.relative_to(single).as_posix())
            path.unlink()
    (single / "manifest.json").write_text(json.dumps(manifest))
    return uneven, single


@pytest.mark.parametrize(
    "world_size", [pytest.param(3, marks=pytest.mark.long), *(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2))]
)
def test_both_readers_yield_every_row_once(irregular_views, tmp_path, world_size):
    directories = " ".join(f"'{directory}'" for directory in irregular_views)
    launcher = f"{PETASTORM_BIN}/torchrun --standalone --nproc-per-node {world_size}"
    run_command(f"{launcher} tests/cluster/rank_rows.py {tmp_path} {directories}")
    for directory in irregular_views:
        for table in TABLES:
            row_ids = []
            for rank in range(world_size):
                expected, actual = (
                    dict(np.load(tmp_path / f"{directory.name}-{table}-{reader}-{rank}.npz"))
                    for reader in ("pyarrow", "petastorm")
                )
                for name, values in expected.items():
                    np.testing.assert_array_equal(actual[name], values, strict=True)
                row_ids += actual["row_id"][actual["venues"][:, 0] >= 0, 0].tolist()
            assert sorted(row_ids) == sorted(pq.read_table(directory / table)["row_id"].to_pylist())
    assert sum(pq.read_metadata(path).num_row_groups for path in irregular_views[1].glob("venue_rows/*/*")) == 1


@pytest.mark.parametrize(
    "model", [pytest.param("havana-plus", marks=pytest.mark.long), pytest.param("havana", marks=pytest.mark.slow)]
)
def test_ddp_trains_through_petastorm_from_s3(sample_views, s3, tmp_path, model):
    for name in list_files_recursively(sample_views):
        if name[0] != ".":
            (s3 / name).write_bytes((sample_views / name).read_bytes())
    (tmp_path / "config.yaml").write_text(
        "havana: {max_steps: 150, folds: 4}\nhavana_plus: {transfer: false, members: 1, folds: 4}"
    )
    flags = f"--views '{s3}' --output {tmp_path} --config {tmp_path}/config.yaml --model {model} --reader petastorm"
    stderr = run_command(f"{PETASTORM_BIN}/torchrun --standalone --nproc-per-node 2 havana/train.py {flags}").stderr
    assert "FutureWarning" not in stderr
    assert json.loads((tmp_path / "metrics.json").read_text())["macro_f1"] > 0.25


@pytest.mark.long
def test_petastorm_environment_refuses_to_build_views(sample_file, tmp_path):
    assert (
        "build in the main environment"
        in run_command(f"{PETASTORM_BIN}/havana annotate {sample_file} --output {tmp_path}", status=2).stderr
    )
