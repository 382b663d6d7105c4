"""The report describes the input by format and counts, and holds no path, file name or user id."""

from dataclasses import replace

import pytest

from tests.havana.report.helpers import create_format_1_run, expand_html, explain_id, extract_text, render_run

MARKER = "leak_marker"


def create_file_group(file_count, holds="check-ins", **columns):
    """Return an entry of `understood` as older views store it, with the path of every file."""
    files = [f"/{MARKER}-directory/{MARKER}-user-{index}.csv" for index in range(file_count)]
    return {"files": files, "holds": holds, "format": "text, commas, utf-8", "columns": columns, "times": []}


@pytest.fixture(scope="module")
def patch_manifest(tmp_path_factory):
    """Return a function that gives a prediction run whose manifest has the given entries."""
    run = create_format_1_run("havana-plus", tmp_path_factory.mktemp(MARKER))
    return lambda **entries: replace(run, views=replace(run.views, manifest=run.views.manifest | entries))


@pytest.mark.parametrize("private", [False, True])
def test_report_omits_input_paths_and_file_names(patch_manifest, private):
    run = patch_manifest(
        understood=[create_file_group(4), create_file_group(1, holds="venues")],
        source={"inputs": [f"/{MARKER}-directory"], "states": None},
        input={"venues": [f"{MARKER}-venues.csv"]},
    )
    html = expand_html(render_run(run, private))
    assert html.count(MARKER) == 0
    assert "Check-ins: 4 files Format text, commas, utf-8" in extract_text(html)
    assert "Venues: 1 file Format" in extract_text(html)
    assert MARKER not in explain_id(run, run.predictions["venue_id"][0].as_py())


def test_report_omits_column_names_that_may_be_data(patch_manifest):
    group = create_file_group(1, user_id=f"{MARKER}-user-0", venue_id="Place ID", time="column 3", latitude="latitude")
    html = render_run(patch_manifest(understood=[group]), private=False)
    assert html.count(MARKER) == 0
    assert "user_id ← a custom column venue_id ← Place ID time ← column 3 latitude" in extract_text(html)


def test_report_omits_pseudonyms_and_key_fingerprint(patch_manifest):
    run = patch_manifest()
    html = expand_html(render_run(run, private=True))
    pseudonyms = run.views.read_table("user_venues", "user")["user"].unique().to_pylist()
    assert [secret for secret in [run.views.manifest["key_fingerprint"], *pseudonyms] if secret in html] == []


def test_report_counts_rejected_rows_and_skipped_or_unlisted_files(patch_manifest):
    run = patch_manifest(
        understood=[create_file_group(2)] * 13,
        rows={"read": 1434, "kept": 200, "rejected": 1234},
        rejected={"an unreadable time": 1234},
        rejected_in_venue_tables={"coordinates out of range": 5, "a reason of an earlier release": 2},
        skipped_files={"empty": 2, "no check-ins": 1000},
    )
    text = extract_text(render_run(run, private=False))
    assert "Read 1,434 Kept 200 Rejected 1,234 Rows with the same user, venue and instant are duplicates" in text
    assert "With an unreadable time Write times as" in text
    assert "With coordinates out of range, in a venue table Convert them to WGS84 degrees. 5 With a reason" in text
    assert "Skipped: 1,002 files no check-ins 1,000 empty 2" in text
    assert "Also read: 6 files" in text
    assert "Skipped" not in extract_text(render_run(patch_manifest(), private=False))
