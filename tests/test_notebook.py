"""Runs the example notebook, which contains the commands of docs/gps.md and compares each function with its command."""

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from havana.common.sample_gps import generate_visits_with_homes
from tests.commands import ROOT, build_environment
from tests.havana.report.helpers import expand_html, parse_venues
from tests.test_docs import find_code_blocks
from tests.test_privacy import read_contents

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def cells(directory):
    notebook = nbformat.read(ROOT / "examples/gps_to_places.ipynb", as_version=4)
    NotebookClient(notebook, timeout=900).execute(cwd=directory, env=build_environment())
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_notebook_runs_the_guide_and_shows_figures_and_report(cells):
    assert any(find_code_blocks("docs/gps.md", "sh")[0] in f"{cell.source}\n" for cell in cells)
    outputs = [output.data for cell in cells for output in cell.outputs if "data" in output]
    assert sum("image/png" in output for output in outputs) == 5
    assert sum(output.get("text/html", "").startswith("<iframe") for output in outputs) == 1


def test_planted_homes_with_guests_are_absent_from_the_report(cells, directory):
    homes = generate_visits_with_homes(seed=0).query("venue_id.isna()")[["latitude", "longitude"]].drop_duplicates()
    venues = pd.read_parquet(directory / "gps/out/views/venues").query("venue_id.str.startswith('place-')")
    pairs = venues.merge(homes, how="cross", suffixes=("", "_home"))
    is_near = ((pairs.latitude - pairs.latitude_home) ** 2 + (pairs.longitude - pairs.longitude_home) ** 2) < 2e-4**2
    home_venues = pairs[is_near]
    assert (home_venues.users >= 3).sum() > 0.8 * len(homes)

    report = expand_html((directory / "gps/out/report.html").read_text())
    assert len(parse_venues(report)) > 200
    assert "place-" in report
    assert not [venue_id for venue_id in home_venues.venue_id if venue_id in report]


def test_no_output_holds_a_user_id(cells, directory):
    paths = [directory / "gps/stays.parquet", *(path for path in directory.glob("gps/out/**/*") if path.is_file())]
    assert not any(b"austin-user" in content for path in paths for content in read_contents(path))
