"""Operates the page as a reader does."""

import math
from urllib.parse import parse_qs, urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

# Returns the CSS colour that the venue layer has painted at a point of the window.
GET_PAINTED_COLOUR_SCRIPT = """([x, y]) => {
  for (const canvas of document.querySelectorAll("canvas.leaflet-tile")) {
    const { left, top, right, bottom } = canvas.getBoundingClientRect();
    if (x < left || x >= right || y < top || y >= bottom) continue;
    const [red, green, blue, alpha] = canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data;
    return alpha ? `#${[red, green, blue].map((value) => value.toString(16).padStart(2, "0")).join("")}` : null;
  }
}"""


def wait_until_loaded(page):
    page.locator("#loading").wait_for(state="detached")
    return page


def assert_accessible(page):
    """Assert that axe-core finds no violation, and that nothing is wider than the window."""
    violations = Axe().run(page).response["violations"]
    assert [(each["id"], each["impact"], each["nodes"][0]["target"]) for each in violations] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def submit_search(page, query):
    page.locator("#search").fill(query)
    page.keyboard.press("Enter")


def assert_selected(page, venue_id):
    assert page.locator("#venue-id").text_content() == venue_id
    expect(page.locator(".selection-ring")).to_have_count(1)


def assert_drawn_count(page, count):
    expect(page.locator("#count")).to_contain_text(f"{count:,} of")
    assert page.locator("#count").text_content().startswith(f"{count:,} of")


def read_viewport(page):
    """Return the zoom, the latitude and the longitude in the page's URL."""
    return tuple(map(float, parse_qs(urlsplit(page.evaluate("location.href")).fragment)["map"][0].split("/")))


def locate_pixel(page, venue):
    """Return the window coordinates of `venue`, by the Web Mercator formula."""
    page.locator("#map").scroll_into_view_if_needed()
    (zoom, latitude, longitude), box = read_viewport(page), page.locator("#map").bounding_box()
    y, centre_y = (math.asinh(math.tan(math.radians(degrees))) for degrees in (venue.latitude, latitude))
    scale = 256 * 2**zoom / (2 * math.pi)
    x_offset, y_offset = scale * math.radians(venue.longitude - longitude), scale * (centre_y - y)
    return [box["x"] + box["width"] / 2 + x_offset, box["y"] + box["height"] / 2 + y_offset]


def read_painted_colour(page, venue):
    return page.evaluate(GET_PAINTED_COLOUR_SCRIPT, locate_pixel(page, venue))


def choose_option(page, group_id, title):
    page.locator(f"#{group_id}").get_by_text(title, exact=True).click()


def read_table_rows(page):
    """Return the cell texts of the review table's current page."""
    script = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return page.locator("#review-table tbody tr").evaluate_all(script)


def download_labels(page, directory):
    with page.expect_download() as download:
        page.locator("#download").click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path
