"""Opens reports in headless Chromium, without a GPU."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.havana.report.browser.helpers import wait_until_loaded


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def open_report(browser, tmp_path):
    """Return a function that opens HTML or a file. A console error or an unexpected request fails the test."""
    errors, contexts = [], {}

    def open_page(source, width=1280, fragment="", allowed_origin="data:"):
        if isinstance(source, str):
            (tmp_path / "report.html").write_text(source, "utf-8")
            source = tmp_path / "report.html"
        if width not in contexts:
            viewport = {"width": width, "height": 1000 if width > 400 else 700}
            contexts[width] = browser.new_context(viewport=viewport, has_touch=width <= 400)
        page, expected_urls = contexts[width].new_page(), (source.as_uri(), allowed_origin, "blob:")

        def check_message(message):
            is_missing_tile = message.location["url"].startswith(allowed_origin) and "status of 404" in message.text
            if message.type in ("error", "warning") and not is_missing_tile:
                errors.append(message.text)

        page.on("console", check_message)
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: request.url.startswith(expected_urls) or errors.append(request.url))
        page.goto(source.as_uri() + fragment)
        return wait_until_loaded(page)

    yield open_page
    for context in contexts.values():
        context.close()
    assert errors == []
