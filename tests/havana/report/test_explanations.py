import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod

from havana.config.settings import Config
from havana.errors import UserError
from havana.inference.review_lists import select_venues_to_label
from havana.report.attributions import Attributions
from havana.report.formatting import SOURCE_TITLES
from havana.report.reasons import format_reason
from havana.runtime.distributed import DistributedContext
from tests.havana.report.helpers import (
    SPECIAL_NAMES,
    attribute_run,
    create_format_1_run,
    explain_id,
    extract_text,
    parse_venues,
    render_run,
    train_and_create_run,
)
from tests.havana.view_copies import add_unvisited_venues, copy_views


@pytest.fixture(scope="module")
def embedded_venues(html):
    return parse_venues(html)


@pytest.fixture(scope="module")
def most_visited(embedded_venues):
    return embedded_venues.loc[embedded_venues.users.idxmax()]


def test_neighbours_match_a_loop_over_the_stored_lists(embedded_venues, venues, run):
    rows = pd.read_parquet(run.views.directory / "venue_rows")
    rows, records = rows.set_index(rows.venues.str[0]), list(venues.itertuples())
    by_id, evidence_count = {venue.venue_id: venue for venue in records}, 0
    for actual in embedded_venues[::7].itertuples():
        venue = by_id[actual.venue_id]
        row = rows.loc[venue.Index]
        for view_index, view in enumerate(["nearby", "previous", "next", "covisited", "nearby"]):
            neighbours = [records[index] for index in row[f"{view}_venues"] if index >= 0]
            labelled = [each for each in neighbours if pd.notna(each.category)]
            unlabelled = [each for each in neighbours if pd.isna(each.category)]
            agreeing = [each for each in labelled if each.category == venue.predicted_category]
            predicted = [each for each in unlabelled if each.predicted_category == venue.predicted_category]
            counts = [len(agreeing), len(labelled) - len(agreeing), len(predicted), len(unlabelled) - len(predicted)]
            counts.append(sum(each.users < 3 for each in neighbours))
            assert actual.neighbour_counts[view_index] == ([0] * 5 if view == "nearby" else counts)
            agreeing_indices = {each.Index for each in agreeing + predicted}
            agrees = [each.Index in agreeing_indices for each in neighbours[: None if view_index else 24]]
            assert actual.agreeing_tenths[view_index] == (round(10 * sum(agrees) / len(agrees)) if agrees else -1)
            if view_index < 4:
                evidence = [each.venue_id for each in agreeing + predicted if each.users >= 3][:1]
                others = [each.venue_id for each in labelled + unlabelled if each.users >= 3]
                expected = list(dict.fromkeys(evidence + others))[:3]
                listed = [
                    embedded_venues.venue_id[position] for position in actual.neighbours[view_index] if position >= 0
                ]
                assert listed == [each.venue_id for each in neighbours if each.venue_id in expected]
                evidence_count += expected != others[:3]
    assert evidence_count > 10


def test_edge_values_are_distances_and_shared_visitors(most_visited, embedded_venues, run):
    nearest = embedded_venues.loc[most_visited.neighbours[0]]
    origin = [np.full(3, degrees) for degrees in (most_visited.longitude, most_visited.latitude)]
    _, _, distances_m = Geod(ellps="WGS84").inv(*origin, nearest.longitude, nearest.latitude)
    assert most_visited.edge_values[0] == [round(metres, 0 if metres < 1000 else -2) for metres in distances_m]
    visitors = run.views.read_table("user_venues", "venue_id", "user").to_pandas().groupby("venue_id").user.agg(set)
    own_id, *other_ids = (
        embedded_venues.venue_id[[most_visited.name, *most_visited.neighbours[3]]].str.split(":").str[1]
    )
    assert most_visited.edge_values[3] == [len(visitors[own_id] & visitors[other_id]) for other_id in other_ids]


@pytest.mark.parametrize(
    ("influences", "expected"),
    [
        ([100, 10, 0, 0], "The model predicts Food mainly because of its name."),
        ([60, 100, 0, 0], "mainly because of the venues visited just after it (3 of 10 are Food), and of its name."),
        ([0, 0, 0, 9], "mainly because of the nearest venues (about 40% are Food)."),
        ([-5, 0, 9, 0], "mainly because of the wider area (few or none are Food, but their categories"),
        ([-5, 0, -1, 0], "No view favours Food."),
    ],
)
def test_reason_names_the_largest_influences(influences, expected):
    counts, agreeing_tenths = np.zeros((5, 5), int), np.array([4, -1, 3, -1, 0])
    counts[2] = 2, 4, 1, 3, 5
    assert expected in format_reason("Food", ["name", "next", "area", "nearby"], influences, counts, agreeing_tenths)


def test_explain_matches_report_and_escapes_control_characters(most_visited, run):
    text = explain_id(run, most_visited.venue_id)
    assert text.replace("\n", "").isprintable()
    assert most_visited.venue_id.replace("\x1b", "\\x1b") in text
    assert most_visited.reasons.replace("\x1b", "\\x1b") in text
    assert f"{sum(most_visited.hourly_checkins)} check-ins by {most_visited.users} visitors" in text
    lines_without_bars = [" ".join(line.rstrip("+-").split()) for line in text.splitlines()]
    influences = zip(map(SOURCE_TITLES.get, attribute_run(run).sources), most_visited.influences, strict=True)
    assert lines_without_bars[-6:] == [f"{title} {value / 100:+.2f}" for title, value in influences]


def test_explain_accepts_venue_hidden_in_report(run, venues):
    assert "by 1 visitor," in explain_id(run, venues.query("users == 1").venue_id.iloc[0])


def test_explain_rejects_unknown_venue(run):
    with pytest.raises(UserError, match="no venue 'nowhere'"):
        explain_id(run, "nowhere")


def test_explain_reports_missing_prediction_and_influences(tmp_path):
    run = create_format_1_run("havana", tmp_path)
    text = explain_id(run, run.predictions.to_pandas().query("predicted_category.isna()").venue_id.iloc[0])
    assert "No prediction" in text
    assert "does not report the influence of each view" in text


def test_explain_shows_names_without_control_characters(named_run):
    venues = named_run.predictions.to_pandas().set_index("venue_id")
    text = explain_id(named_run, venues.index[venues.name == SPECIAL_NAMES[0]][0])
    assert text.replace("\n", "").isprintable()
    assert text.splitlines()[1].split(maxsplit=1) == ["Name", SPECIAL_NAMES[0].replace("\x1b", "\\x1b")]
    word_lines = text.split("Strongest words of the name\n")[1].splitlines()
    assert [line.split()[-1] in SPECIAL_NAMES[0] for line in word_lines] == [True] * 5
    neighbour_lines = text.split("Strongest neighbours\n")[1].split("\n\n")[0].replace("\\x1b", "\x1b").splitlines()
    assert len(neighbour_lines) == 12
    for line in neighbour_lines:
        assert [line.endswith(name) for venue_id, name in venues.name.items() if venue_id in line] == [True]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_explain_handles_venue_without_checkins(named_run):
    text = explain_id(named_run, "unvisited-1")
    assert text.startswith("Venue unvisited-1: no check-ins, at")
    assert "Predicted" in text
    assert "Check-ins by hour" not in text


def test_stored_attributions_equal_computed_ones(named_run, tmp_path):
    with pytest.raises(UserError, match="Run `havana predict` again"):
        Attributions.read_file(tmp_path)
    expected = attribute_run(named_run)
    expected.write_file(tmp_path)
    assert Attributions.read_file(tmp_path) == expected


def test_explain_command_loads_no_torch():
    code = "import sys, havana.cli, havana.commands.explain; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_model_on_user_graphs_reports_that_unvisited_venues_have_no_prediction(sample_views, tmp_path):
    views = add_unvisited_venues(copy_views(sample_views, tmp_path / "views"), 40)
    run = train_and_create_run(views, Config(model="majority"))
    assert "No prediction: model majority requires at least one check-in." in explain_id(run, "unvisited-1")
    unpredicted_count = len(run.predictions.to_pandas().query("checkins == 0 and category.isna()"))
    text = extract_text(render_run(run, private=False))
    assert "334 venues without a category now have one" in text
    assert f"It cannot predict {unpredicted_count} unlabelled venues without check-ins." in text
    loader = run.model.create_loader(run.views, "pyarrow", DistributedContext())
    assert 0 not in run.predictions["checkins"].take(select_venues_to_label(run, loader)).to_pylist()
