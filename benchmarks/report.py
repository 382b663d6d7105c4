"""Measures report.html: its size, the CPU time to render it, and its response times in Chromium. See docs/report.md."""

import shutil
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median

import numpy as np
from playwright.sync_api import Page, sync_playwright

from havana.config.basemap import BasemapConfig
from havana.inference.prediction_run import PredictionRun
from havana.inference.review_lists import LABEL_NEXT_KEY
from havana.inference.stored_predictions import read_predictions_manifest
from havana.report.attributions import Attributions
from havana.report.page import render_report

REPEAT_COUNT = 5
WAIT_FOR_PAINT_SCRIPT = "() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)))"


def time_actions(page: Page, path: Path) -> dict[str, float]:
    """Return the seconds from each action until the page has painted its result."""

    def time_action(action: Callable[[], object], selector: str = "#count") -> float:
        start_time = time.perf_counter()
        action()
        page.wait_for_selector(selector)
        page.evaluate(WAIT_FOR_PAINT_SCRIPT)
        return time.perf_counter() - start_time

    seconds = {"open": time_action(lambda: page.goto(path.as_uri()), "section:not(:has(#loading)) > #explorer")}
    print(page.locator("#count").text_content())
    page.locator("#search").fill("a")
    return seconds | {
        "filter": time_action(lambda: page.locator("[value=given]").dispatch_event("click")),
        "zoom": time_action(lambda: page.locator("#zoom-densest").dispatch_event("click")),
        "first search": time_action(lambda: page.locator("#search").press("Enter")),
        "select a row": time_action(lambda: page.locator("tbody .link").first.dispatch_event("click"), "#reason"),
        "decide": time_action(lambda: page.keyboard.press("a"), "#reason"),
    }


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path, help="the --output of `havana annotate` or `havana predict`")
    parser.add_argument("--private", action="store_true", help="include the hidden venues")
    args = parser.parse_args()
    run, attributions = PredictionRun.open(args.output_directory), Attributions.read_file(args.output_directory)
    label_next = np.array(read_predictions_manifest(args.output_directory)[LABEL_NEXT_KEY], int)
    start_time = time.process_time()
    content = render_report(run, attributions, label_next, BasemapConfig(), args.private).encode()
    print(f"{len(content) / 1e6:.1f} MB, {time.process_time() - start_time:.1f} s of CPU time")
    with tempfile.TemporaryDirectory() as directory, sync_playwright() as playwright:
        (path := Path(directory) / "report.html").write_bytes(content)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        repeats = []
        for _ in range(REPEAT_COUNT):
            with browser.new_context(viewport={"width": 1280, "height": 1400}) as context:
                repeats.append(time_actions(context.new_page(), path))
    for action in repeats[0]:
        seconds = [repeat[action] for repeat in repeats]
        print(f"{action:14} median {median(seconds):.2f} s, maximum {max(seconds):.2f} s")


if __name__ == "__main__":
    main()
