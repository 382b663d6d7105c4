import re
from dataclasses import replace

import numpy as np

from havana.config.settings import Config
from havana.data.views import Views
from tests.havana.report.helpers import (
    create_run,
    expand_html,
    extract_text,
    parse_embedded_json,
    parse_venues,
    render_run,
    train_and_create_run,
)
from tests.havana.view_copies import copy_views


def find_venue_ids(text):
    return set(re.findall(r"id:([a-z]+-\d+):", text))


def test_venue_with_few_visitors_is_counted_but_not_embedded(html, venues):
    visible, hidden = venues.query("users >= 3"), venues.query("users < 3")
    assert {2, 3} <= set(venues.users)
    assert find_venue_ids(expand_html(html)) == find_venue_ids("".join(visible.venue_id))
    assert f"hides {len(hidden):,} venues" in extract_text(html)
    assert f"Of {len(venues):,} venues" in extract_text(html)
    assert "--private-report" in extract_text(html)


def test_report_does_not_depend_on_hidden_locations_or_hours(run, html, markup_views, tmp_path, venues):
    def replace_hidden_hours(rows):
        night_histogram = np.eye(48, dtype=np.int32)[3]
        return [hours if users >= 3 else night_histogram for hours, users in zip(rows.hours, rows.users, strict=True)]

    views = Views.open(copy_views(markup_views, tmp_path / "views", hours=replace_hidden_hours))
    latitude = venues.latitude.where(venues.users >= 3, 60)
    predictions = run.predictions.drop_columns("latitude").append_column("latitude", [latitude])
    is_identical = render_run(replace(run, views=views, predictions=predictions), private=False) == html
    assert is_identical  # on failure, pytest would take minutes to diff the two strings


def test_category_of_hidden_venues_is_named_only_with_three_distinct_visitors(sample_views, tmp_path):
    visits = Views.open(sample_views).read_table("user_venues", "venue_id", "user").to_pandas()
    sole_visits = visits.drop_duplicates("venue_id", keep=False).sort_values("venue_id")
    is_first_user = sole_visits.user == sole_visits.user.mode()[0]
    assert is_first_user.sum() >= 3
    categories = dict.fromkeys(sole_visits.venue_id[is_first_user], "Flats of Ann")
    categories |= dict.fromkeys(sole_visits[~is_first_user].drop_duplicates("user").venue_id[:3], "Residence")
    views = copy_views(
        sample_views, tmp_path / "views", category=lambda rows: rows.venue_id.map(categories).fillna(rows.category)
    )
    run = train_and_create_run(views, Config(model="majority"))

    html = render_run(run, private=False)
    assert expand_html(html).count("Flats of Ann") == 0
    assert f"Hidden category 1 {is_first_user.sum()} 0" in extract_text(html)
    assert "Residence 3 0" in extract_text(html)
    assert "Flats of Ann" in extract_text(render_run(run, private=True))


def test_private_report_has_banner_and_all_venues(run, html, venues):
    private_html = render_run(run, private=True)
    assert set(parse_venues(private_html).venue_id) == set(venues.venue_id)
    assert extract_text(private_html).startswith("Private report")
    assert "Private report" not in extract_text(html)
    classes = parse_embedded_json(private_html, "report")["classes"]
    assert sum(entry["profile_venue_count"] for entry in classes) == len(venues)


def test_masked_report_has_no_finer_coordinates_or_distances(run, markup_views):
    masked_run = create_run(run.model, markup_views, mask_metres=100)
    html = render_run(masked_run, private=False)
    embedded = parse_venues(html)
    masked_points = set(masked_run.predictions.to_pandas()[["latitude", "longitude"]].itertuples(index=False))
    assert set(embedded[["latitude", "longitude"]].itertuples(index=False)) <= masked_points
    distances = {metres for values in embedded.edge_values for metres in values[0]}
    assert len(distances) > 1 and all(metres % 100 == 0 for metres in distances)
    assert html.count("--output DIR --mask-coordinates 100 --labels") == 2  # so that the next report is masked too


def test_report_has_names_of_visible_venues_only_and_no_kept_column(named_run):
    venues = named_run.views.read_venues("name", "users").to_pandas()
    html, name_pattern = expand_html(render_run(named_run, private=False)), r"Place #\d+#"
    assert set(re.findall(name_pattern, html)) == set(
        re.findall(name_pattern, " ".join(venues.query("users >= 3").name))
    )
    assert html.count("Kept Street") == 0
    assert "That includes 40 venues without check-ins." in extract_text(html)
    assert "Venues Total 1,418 With a name 1,418 Without check-ins 40" in extract_text(html)
