"""Installs the package in an empty environment outside the checkout."""

import shlex
import shutil
import sys

import pandas as pd
import pytest

from havana.spark.environment import MIN_MAJOR_VERSIONS
from tests.commands import ROOT, run_command
from tests.test_docs import PAGES, run_examples, run_readme_commands

EXAMPLE_REQUIREMENTS = ["duckdb>=1.1", "geopandas>=1", "torch-geometric>=2.6"]  # which the examples import


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_annotates_sample(tmp_path, source):
    run_command(f"{sys.executable} -m venv env", tmp_path)
    isolated_variables = {"PATH": f"{tmp_path}/env/bin:/usr/bin:/bin", "PYTHONPATH": ""}
    if source == "wheel":
        run_command(f"pip wheel --no-deps --wheel-dir dist {ROOT}", tmp_path)
    run_command(
        "env/bin/pip install --no-compile " + {"wheel": "dist/*.whl", "git": f"git+file://{ROOT}"}[source], tmp_path
    )

    result = run_command(
        "havana sample checkins && havana annotate checkins --output out", tmp_path, **isolated_variables
    )
    assert "fetching org.apache.sedona" in result.stderr
    assert "Warning" not in result.stderr
    predictions = pd.read_csv(tmp_path / "out/predictions.csv")
    assert set(predictions.state) == {"FL", "CA", "TX"}
    assert predictions.predicted_category.notna().all()
    assert (
        predictions.venue_id[0]
        in run_command(f"havana explain {predictions.venue_id[0]}", tmp_path, **isolated_variables).stdout
    )
    shutil.rmtree(tmp_path / "env")  # several gigabytes, which pytest would otherwise keep


@pytest.mark.slow
@pytest.mark.parametrize("resolution", ["lowest-direct", "highest"])
def test_docs_examples_run_with_lowest_and_highest_versions(tmp_path, resolution):
    """Only the Petastorm environment may go below MIN_MAJOR_VERSIONS, and it builds no views."""
    run_command(f"{sys.executable} -m venv .venv && .venv/bin/pip install --quiet uv", tmp_path)
    requirements = [f"{name}>={version}" for name, version in MIN_MAJOR_VERSIONS.items()] + EXAMPLE_REQUIREMENTS
    install = f".venv/bin/uv pip install --quiet --python .venv --resolution {resolution}"
    run_command(f"{install} {shlex.join([str(ROOT), *requirements])}", tmp_path, UV_NATIVE_TLS="1")
    for name in ("havana/train.py", "spark_jobs/build_views.py"):  # the scripts, without their packages
        (tmp_path / name).parent.mkdir()
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "conf").symlink_to(ROOT / "conf")
    variables = {"PATH": f"{tmp_path}/.venv/bin:/usr/bin:/bin", "PYTHONPATH": ""}
    run_command("havana setup", tmp_path, **variables)
    run_readme_commands(tmp_path, **variables)
    for page in PAGES[1:]:
        run_examples(page, tmp_path, **variables)
    shutil.rmtree(tmp_path / ".venv")
