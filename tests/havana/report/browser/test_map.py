"""The map, its filters and its search."""

import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import numpy as np
import pytest
from matplotlib.image import imsave
from playwright.sync_api import expect

from havana.config.basemap import BasemapConfig
from havana.config.settings import Config
from tests.havana.report.browser.helpers import (
    assert_accessible,
    assert_drawn_count,
    assert_selected,
    choose_option,
    locate_pixel,
    read_painted_colour,
    read_table_rows,
    read_viewport,
    submit_search,
    wait_until_loaded,
)
from tests.havana.report.helpers import (
    MARKUP,
    SPECIAL_NAMES,
    create_format_1_run,
    create_run,
    parse_embedded_json,
    parse_venues,
    render_run,
    train_and_create_run,
)
from tests.havana.view_copies import copy_views

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def visible_venues(venues):
    return venues.query("users >= 3")


@pytest.mark.parametrize("width", [1280, 390])
def test_filters_select_venues_and_click_shows_explanation(open_report, html, visible_venues, width):
    page, disputed = (
        open_report(html, width),
        visible_venues.query("category.notna() and category != predicted_category"),
    )
    assert_drawn_count(page, len(visible_venues))
    choose_option(page, "label-filter", "Given")
    assert_drawn_count(page, visible_venues.category.count())
    choose_option(page, "label-filter", "Disputed")
    assert_drawn_count(page, len(disputed))
    page.locator("#legend").get_by_text(MARKUP).click()
    assert_drawn_count(page, len(disputed_in_category := disputed.query("category == @MARKUP")))

    venue, other = disputed_in_category.iloc[0], visible_venues.query("category.isna()").iloc[0]
    colours = {entry["name"]: entry["colour"] for entry in parse_embedded_json(html, "report")["classes"]}
    submit_search(page, f"{other.latitude}, {other.longitude}")
    assert read_painted_colour(page, other) is None
    submit_search(page, f"{venue.latitude + 0.0005:.5f}, {venue.longitude + 0.0005:.5f}")
    assert read_painted_colour(page, venue) == colours[MARKUP]
    page.mouse.click(*locate_pixel(page, venue))
    assert_selected(page, venue.venue_id)
    assert page.locator(".category-line").text_content() == f"Given as {MARKUP} the model disagrees"
    expect(page.locator("#reason")).to_contain_text(f"The model predicts {venue.predicted_category} mainly because")
    expect(page.locator(".probabilities")).to_contain_text(f"{venue.confidence:.0%}")
    expect(page.locator(".influences .signed-bar")).to_have_count(6)
    expect(page.locator("#venue")).to_contain_text(re.compile(r"\d+ venues, \d+ hidden\. .* is the label of \d+ of"))
    expect(page.locator("#calibration svg, #checkin-bins svg, #venue svg")).to_have_count(3)
    page.get_by_text("What the terms mean").click()
    assert_accessible(page)

    neighbour_link = page.locator(".neighbours button").first
    neighbour_id = neighbour_link.text_content()
    neighbour_link.press("Enter")
    assert_selected(page, neighbour_id)
    expect(page.locator("#venue h3")).to_be_focused()
    assert page.locator("b").count() == 0
    assert MARKUP in page.locator("#confusion th").all_text_contents()


def test_threshold_counts_equal_the_predictions(open_report, html, run, venues, visible_venues):
    page, confidence = open_report(html), venues.query("category.isna()").confidence.astype(str).astype(float)
    thresholds = {key: value["min_confidence"] for key, value in run.metrics["share_at_precision"].items() if value}
    assert len(thresholds) > 40

    def assert_kept(threshold):
        kept_count, drawn_count = (
            (confidence >= threshold).sum(),
            (confidence.reindex(visible_venues.index) >= threshold).sum(),
        )
        expected = f"keeps {kept_count} of {len(confidence)} new labels, {kept_count - drawn_count} of them not on"
        expect(page.locator("#kept-count")).to_contain_text(expected)
        expect(page.locator("#confidence")).to_have_value(f"{threshold:g}")
        assert_drawn_count(page, visible_venues.category.count() + drawn_count)  # no given label is filtered

    for precision in ("0.67", "0.85", "0.9"):
        page.locator("#precision").fill(str(list(thresholds).index(precision) + 1))
        expect(page.locator("#precision-value")).to_have_text(f"{float(precision):.0%}")
        assert_kept(thresholds[precision])
    for text in ("0.843", "84.3"):
        page.locator("#confidence").fill(text)
        page.keyboard.press("Enter")
        assert_kept(0.843)


def test_url_restores_filters_viewport_and_selection(open_report, html, visible_venues):
    page, (first_id, second_id) = open_report(html), visible_venues.venue_id[:2]
    choose_option(page, "label-filter", "Predicted")
    page.locator("#category").select_option(label="Shopping")
    page.locator("#precision").fill("35")
    choose_option(page, "review-tabs", "Label next")
    page.get_by_role("button", name="Check-ins").click()
    submit_search(page, first_id)
    expect(page.locator("#reason")).to_be_visible()
    expected = page.locator("#explorer").inner_text(), read_viewport(page)
    page.reload()
    expect(wait_until_loaded(page).locator("#reason")).to_be_visible()
    assert (page.locator("#explorer").inner_text(), read_viewport(page)) == expected

    page = open_report(html, fragment="#" + urlencode({"venue": second_id, "show": "x", "map": "", "sort": "-99"}))
    assert_selected(page, second_id)
    page.evaluate("location.hash = 'venue=absent'")
    expect(page.locator("#search-status")).to_contain_text("has the id or name “absent”")


def test_search_finds_id_prefixes_cities_and_coordinates(open_report, html, visible_venues, venues):
    page, (first_id, second_id) = open_report(html, 390), visible_venues.venue_id[:2]
    submit_search(page, first_id)
    page.locator("#review-table tbody tr").first.click()
    page.locator("#search").press("Enter")
    assert_selected(page, first_id)

    submit_search(page, venues.query("users < 3").venue_id.iloc[0])
    expect(page.locator("#search-status")).to_be_in_viewport(ratio=1)
    expect(page.locator("#search-status")).to_contain_text(re.compile("may be hidden.*--private-report"))
    expect(page.locator(".selection-ring, #venue-id")).to_have_count(0)
    submit_search(page, "ID:FRESNO-1")
    expect(page.locator("#venue")).to_contain_text(
        f"{visible_venues.venue_id.str.startswith('id:fresno-1').sum()} venues"
    )
    submit_search(page, second_id[:-3])
    expect(page.locator("#search-status")).to_contain_text("may be hidden")
    page.locator(".search-results button").click()
    assert_selected(page, second_id)
    expect(page.locator("#search-status")).to_be_hidden()

    for query in ("fresno", "Fresno, CA", "Фресно"):
        page.get_by_text("Whole area").click()
        submit_search(page, query)
        assert read_viewport(page) == pytest.approx((12, 36.748, -119.772), abs=0.01)
    expect(page.locator(".city-label").get_by_text("Fresno", exact=True)).to_be_visible()
    expect(page.locator("#nearest-city")).to_contain_text("from Fresno, CA")
    spellings = ["30.5, -97.25", "30,5; -97,25", "(-97.25 30.5)", "30.5n 97.25w", "30°30'N, 97°15'0\"W"]
    for query in spellings:
        page.get_by_text("Densest area").click()
        submit_search(page, query)
        assert read_viewport(page) == pytest.approx((17, 30.5, -97.25), abs=1e-4)
    assert_accessible(page)


def test_search_finds_names_and_panel_shows_them_as_text(open_report, named_run):
    page = open_report(render_run(named_run, private=True))
    names = named_run.predictions.to_pandas().set_index("venue_id").name
    queries = ["markup", "JOES CAFE STRASSE", "مقهى", "lodz ωδοσ", "ラーメン"]
    for query, name in zip(queries, SPECIAL_NAMES, strict=True):
        submit_search(page, query)
        assert page.locator("#venue-name bdi").text_content() == name
    submit_search(page, "markup")
    expect(page.locator(".influences")).to_contain_text("Name")
    expect(page.locator(".words .signed-bar")).to_have_count(5)
    assert page.locator("b").count() == 0
    page.locator(".neighbours button").first.click()
    assert page.locator("#venue-name").text_content() == names[page.locator("#venue-id").text_content()]

    for _ in range(2):  # the same query opens the list again
        submit_search(page, "place 12")
        expect(page.locator("#venue")).to_contain_text(f"{names.str.contains('#12').sum()} venues")
        page.locator(".search-results button").first.click()
        expect(page.locator("#venue-name")).to_have_text("Place #12#")
    submit_search(page, "unvisited-1")
    expect(page.locator("#venue")).to_contain_text(re.compile("No check-ins.*Neighbours in each view"))
    expect(page.locator("#venue svg")).to_have_count(0)


def test_keyboard_pans_zooms_and_picks(open_report, html, visible_venues):
    page, venue = open_report(html), visible_venues.iloc[0]
    submit_search(page, f"{venue.latitude} {venue.longitude}")
    venue_map = page.get_by_role("application", name="Map of the venues")
    page.locator("#confidence").press("Tab")
    expect(venue_map).to_be_focused()
    assert venue_map.evaluate("(map) => getComputedStyle(map, '::before').borderTopWidth") == "3px"
    page.keyboard.press("Enter")
    assert_selected(page, venue.venue_id)
    page.keyboard.press("Enter")
    assert page.locator("#venue-id").text_content() != venue.venue_id
    page.keyboard.press("ArrowRight")
    page.wait_for_function("(longitude) => !location.hash.includes(longitude)", arg=f"{venue.longitude:.4f}"[:-1])
    assert read_viewport(page)[2] > venue.longitude
    page.keyboard.press("-")
    page.wait_for_url(re.compile("map=16/"))

    page.evaluate("location.hash = 'map=-5/0/0'")
    page.wait_for_url(re.compile("map=1/"))
    expect(page.get_by_role("button", name="Zoom out")).to_be_disabled()
    assert page.get_by_role("button", name="All", exact=True).count() == 0


def test_wheel_and_swipe_scroll_the_page_and_ctrl_zooms(open_report, html):
    page = open_report(html)
    page.locator("#map").hover()
    viewport, scroll_y = read_viewport(page), page.evaluate("scrollY")
    page.mouse.wheel(0, 60)
    page.wait_for_function(f"() => scrollY > {scroll_y}")
    assert read_viewport(page) == viewport
    page.keyboard.down("Control")
    page.mouse.wheel(0, -200)
    page.wait_for_function(f"() => !location.hash.includes('map={viewport[0]:g}/')")

    page = open_report(html, 390)
    page.locator("#map").scroll_into_view_if_needed()
    viewport, scroll_y, box = read_viewport(page), page.evaluate("scrollY"), page.locator("#map").bounding_box()
    session = page.context.new_cdp_session(page)
    for step, event_type in enumerate(["touchStart", *["touchMove"] * 6]):
        point = {"x": 200, "y": box["y"] + 250 - 20 * step}
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": [point]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {scroll_y} + 50")
    assert read_viewport(page) == viewport


def test_basemap_loads_only_after_a_click(open_report, run, tmp_path):
    requested_paths, is_available = [], True
    imsave(tmp_path / "tile.png", np.ones((256, 256, 3)))

    class TileHandler(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            requested_paths.append(path)
            return str(tmp_path / ("tile.png" if is_available else "absent"))

    with ThreadingHTTPServer(("127.0.0.1", 0), TileHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        basemap = BasemapConfig(url=origin + "/{z}/{x}/{y}.png?key=a&b", attribution="<b>Tiles</b> © OpenStreetMap")
        page = open_report(render_run(run, False, basemap), fragment="#map=12/36.748/-119.772", allowed_origin=origin)
        assert requested_paths == []
        page.get_by_role("button", name="Street map").click()
        page.wait_for_function("() => document.querySelector('.basemap img.leaflet-tile-loaded')?.naturalWidth === 256")
        page.wait_for_function("() => !document.querySelector('.basemap img:not(.leaflet-tile-loaded)')")
        assert "/12/685/1597.png?key=a&b" in requested_paths
        expect(page.locator(".leaflet-control-attribution")).to_contain_text(basemap.attribution)
        expect(page.locator("#basemap-error")).to_be_hidden()
        assert_accessible(page)

        is_available = False
        page.get_by_role("button", name="Zoom in").click()
        expect(page.locator("#basemap-error")).to_contain_text(f"did not load from {origin}")
        page.reload()
        expect(wait_until_loaded(page).locator(".basemap")).to_have_count(0)
        server.shutdown()


def test_clicks_cycle_through_masked_venues(open_report, run, markup_views):
    html = render_run(create_run(run.model, markup_views, mask_metres=100_000), False, BasemapConfig(url=None))
    page, venue, selected_ids = open_report(html), parse_venues(html).iloc[0], set()
    for _ in range(3):
        page.mouse.click(*locate_pixel(page, venue))
        selected_ids.add(page.locator("#venue-id").text_content())
    assert len(selected_ids) == 3
    expect(page.locator(".neighbours").first).to_contain_text("about 100 km")
    expect(page.locator("#map-note")).to_contain_text("coarsened to 100 km")
    expect(page.locator("#basemap")).to_have_count(0)
    assert_accessible(page)


@pytest.mark.parametrize(
    ("model_name", "get_labels"),
    [("havana", lambda rows: rows.category), ("havana-plus", lambda rows: [None] * len(rows))],
)
def test_page_works_with_few_or_no_labels(open_report, tmp_path, model_name, get_labels):
    html = render_run(create_format_1_run(model_name, tmp_path, category=get_labels), private=True)
    page = open_report(html, 390)
    expect(page.locator("h1")).to_contain_text(re.compile("too few labels|correct is unknown"))
    expect(page.get_by_text("No threshold has a known precision.")).to_be_visible()
    for venue_id in parse_venues(html).venue_id[::12]:
        submit_search(page, venue_id)
        assert_selected(page, venue_id)
        expect(page.locator("#venue")).to_contain_text("Neighbours in each view")
    choose_option(page, "review-tabs", "Label next")
    page.locator("#review-table tbody tr").first.tap()
    page.get_by_text("Accept suggestion").tap()
    expect(page.locator("#download")).to_have_text("Download 1 label")
    assert_accessible(page)


def test_map_is_omitted_when_all_venues_are_hidden(open_report, tmp_path):
    run = create_format_1_run("havana-plus", tmp_path, users=lambda rows: [2] * len(rows))
    page = open_report(render_run(run, private=False))
    expect(page.locator("#map-note")).to_contain_text(re.compile("hides 94 venues.*havana review", re.DOTALL))
    expect(page.locator("#map")).to_have_count(0)


def test_page_works_with_200_categories(open_report, sample_views, tmp_path):
    views = copy_views(
        sample_views, tmp_path / "views", category=lambda rows: "Class " + (rows.venue_index % 200).astype(str)
    )
    run = train_and_create_run(views, Config(model="majority"))
    page, visitor_counts = open_report(render_run(run, private=False), 390), run.views.read_venues("users")["users"]
    expect(page.locator("#classes tr")).to_have_count(201)
    expect(page.locator("#confusion tr")).to_have_count(12)
    page.get_by_text("Show more categories").click()
    expect(page.locator("#profiles .card")).to_have_count(24)
    page.locator("#review-table tbody button").first.click()
    page.keyboard.type("cclass 199\n")
    assert read_table_rows(page)[0][-1] == "→ Class 199"
    page.locator("#category").select_option(label="Class 199")
    assert_drawn_count(page, (visitor_counts.to_numpy()[199::200] >= 3).sum())
    assert_accessible(page)
