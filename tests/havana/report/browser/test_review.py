"""Reviewing labels in the page, and the runs that apply them."""

import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

from havana.api.results import Report
from havana.commands.review import write_private_review
from havana.config.settings import Config
from havana.data.corrections import read_corrections
from havana.data.labels import Labelling
from havana.errors import UserError
from havana.inference.review_lists import build_suspects_table
from tests.commands import run_command
from tests.havana.report.browser.helpers import (
    assert_accessible,
    assert_selected,
    choose_option,
    download_labels,
    read_table_rows,
    read_viewport,
    submit_search,
    wait_until_loaded,
)
from tests.havana.report.helpers import create_format_1_run, expand_html, parse_embedded_json, render_run

pytestmark = pytest.mark.long

SPECIAL_TEXTS = ["=1+1", "<b>", '@a,"b";c', "007", "7", "-x\\", "'quoted", "東京 카페", "+7", "7.00", 'a\\"b']


def test_keys_decide_rows_and_decisions_survive_a_reload(open_report, html, run, venues, tmp_path):
    suspects = build_suspects_table(run).to_pandas().assign(rank=lambda rows: rows.index + 1)
    listed = suspects[suspects.venue_id.isin(venues.query("users >= 3").venue_id)].reset_index()
    page, classes = open_report(html), parse_embedded_json(html, "report")
    expected = listed[["rank", "venue_id", "category", "suggested_category"]][:7].astype(str).to_numpy().tolist()
    assert [row[:4] for row in read_table_rows(page)] == expected
    expect(page.locator("#review")).to_contain_text(f"{len(suspects) - len(listed)} of its {len(suspects)} rows")

    page.locator("#review-table tbody tr").first.click()
    assert_selected(page, listed.venue_id[0])
    assert read_viewport(page)[1:] == pytest.approx(listed.loc[0, ["latitude", "longitude"]].tolist(), abs=1e-4)
    names = [classes["classes"][index]["name"] for index in classes["class_order"]]
    key_index = next(index for index, name in enumerate(names) if name != listed.category[3])
    page.keyboard.type(f"aks{key_index + 1}cNew class\nau")
    page.keyboard.press("Control+a")
    assert_selected(page, listed.venue_id[5])
    new_labels = [listed.suggested_category[0], names[key_index], "New class"]
    decisions = [f"→ {new_labels[0]}", "Kept", "Skipped", f"→ {new_labels[1]}", "→ New class", "", ""]
    assert [row[-1] for row in read_table_rows(page)] == decisions
    for _ in range(2):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#page-range")).to_contain_text("8 to 14 of")
    expect(page.locator("#review-table [aria-current] button")).to_be_focused()

    page.reload()
    assert_selected(wait_until_loaded(page), listed.venue_id[7])
    page.keyboard.press("s")
    assert read_table_rows(page)[0][-1] == "Skipped"
    page.get_by_label("Previous page").click()
    assert_selected(page, listed.venue_id[0])
    assert [row[-1] for row in read_table_rows(page)] == decisions
    path = download_labels(page, tmp_path)
    expect(page.locator("#commands")).to_contain_text(f"havana annotate INPUT --output DIR --labels {path.name}")
    assert read_corrections(str(path), run.views, None, {}) == dict(
        zip(listed.venue_id[[0, 3, 4]], new_labels, strict=True)
    )
    assert_accessible(page)

    for is_ascending in (True, False):
        page.get_by_role("button", name="Check-ins").click()
        expected = listed.checkins.sort_values(ascending=is_ascending)[:7].tolist()
        assert [int(row[5]) for row in read_table_rows(page)] == expected
    other_page = open_report(tmp_path / "report.html")
    other_page.locator("#review-table tbody tr").nth(6).click()
    other_page.keyboard.press("a")
    expect(page.locator("#download")).to_have_text("Download 4 labels")


def test_special_texts_stay_text_in_the_page_and_the_download(open_report, tmp_path):
    def assign_texts(rows):
        return rows.venue_index.map(dict(enumerate(SPECIAL_TEXTS))).fillna(rows.venue_id)

    columns = {"venue_id": assign_texts, "name": assign_texts, "category": lambda rows: rows.category.fillna("Food")}
    run = create_format_1_run("havana-plus", tmp_path, manifest_changes={"named_venues": 94}, **columns)
    page, expected = open_report(render_run(run, private=True)), {}
    for venue_id, category in zip(SPECIAL_TEXTS, [*SPECIAL_TEXTS[:3], *["unknown", "=A1"] * 4], strict=False):
        submit_search(page, venue_id)
        assert_selected(page, venue_id)
        page.locator("#other-category").fill(category)
        page.keyboard.press("Enter")
        expected[venue_id] = category.replace("unknown", "")
    choose_option(page, "review-tabs", "Decided")
    submit_search(page, "<b>")
    assert {("=1+1", "→ =1+1"), ("<b>", "→ <b>")} <= {(row[0], row[-1]) for row in read_table_rows(page)}
    assert page.locator("b").count() == 0

    path = download_labels(page, tmp_path)
    fields = pd.read_csv(path, dtype=str).stack()
    assert not fields.str.match(r"[=+\-@]").any() and fields.tolist().count("'=1+1") == 3
    assert read_corrections(str(path), run.views, None, {}) == expected


def test_download_names_a_class_that_the_taxonomy_maps_elsewhere(open_report, run, tmp_path):
    taxonomy = {name.lower(): name for name in run.model.classes} | {"travel": "Shopping", "hotel": "Travel"}
    page = open_report(render_run(replace(run, labelling=Labelling(taxonomy)), private=False))
    choose_option(page, "review-tabs", "Label next")
    page.locator("#review-table tbody tr").first.click()
    page.keyboard.type("cNot a class\n")
    expect(page.locator("#download")).to_have_text("Download 0 labels")
    page.locator("#other-category").fill("travel")
    page.keyboard.press("Enter")
    assert list(read_corrections(str(download_labels(page, tmp_path)), run.views, taxonomy, {}).values()) == ["hotel"]


def test_decision_applies_to_another_report_only_at_the_same_location(open_report, html, run):
    page = open_report(html)
    page.locator("#review-table tbody tr").first.click()
    page.keyboard.press("a")
    latitude = run.predictions["latitude"].to_numpy()
    for shift_degrees, expected in (0.0002, "Download 1 label"), (0.01, "Download 0 labels"):
        predictions = run.predictions.drop_columns("latitude").append_column("latitude", [latitude + shift_degrees])
        page = open_report(render_run(replace(run, predictions=predictions), private=True))
        expect(page.locator("#download")).to_have_text(expected)


def test_review_works_in_a_notebook_frame(open_report, html, tmp_path):
    page = open_report(f'<link rel="icon" href="data:,">{Report(html)._repr_html_()}')
    frame = page.frame_locator("iframe")
    frame.locator("#review-table tbody tr").first.click()
    page.keyboard.press("a")
    expect(frame.locator("#storage-warning")).to_be_visible()
    with page.expect_download() as download:
        frame.locator("#download").click()
    assert len(pd.read_csv(download.value.path())) == 1


def test_labels_go_from_malformed_input_through_review_to_the_next_reports(open_report, sample_file, tmp_path):
    rows = pd.read_csv(sample_file).query("venue_id.str.startswith('fresno')", engine="python")
    rows = rows.assign(latitude=rows.latitude - 1.06, longitude=rows.longitude + 259.48)  # Tokyo
    rows = rows.assign(name="喫茶 <b>" + rows.venue_id.str.removeprefix("fresno-") + "号").reset_index(drop=True)
    rows.loc[[5, 6], "time"], rows.loc[40, ["latitude", "longitude"]] = "soon", 0
    pd.concat([rows, rows[100:103]]).to_csv(tmp_path / "in.csv", index=False)
    settings = "{transfer: false, folds: 2, members: 2, min_steps: 20, max_steps: 20}"
    (tmp_path / "small.yaml").write_text(f"text_encoder: none\nhavana_plus: {settings}")
    output_directory = tmp_path / "out"

    def run_shown_command(page, index, earlier_file=""):
        command = page.locator("#commands pre").nth(index).text_content().replace("EARLIER_FILE", earlier_file)
        run_command(command.replace("INPUT", "in.csv").replace("DIR", "out") + " --config small.yaml", tmp_path)
        return pd.read_csv(output_directory / "predictions.csv", index_col="venue_id").category

    def accept_rows(page, title, count, sort_column=None):
        """Return the suggestions that were accepted, by venue id."""
        choose_option(page, "review-tabs", title)
        if sort_column:
            page.get_by_role("button", name=sort_column).click()
        accepted = {f"fresno-{re.sub(r'[^0-9]', '', row[1])}": row[3] for row in read_table_rows(page)[:count]}
        page.locator("#review-table tbody tr").first.click()
        page.keyboard.type("a" * count)
        return accepted

    run_command("havana annotate in.csv --output out --config small.yaml", tmp_path)
    page = open_report(output_directory / "report.html", 390)
    expect(page.locator("#input")).to_contain_text(re.compile(r"Merged as duplicates\s*3"))
    expect(page.locator("#rejected")).to_contain_text(re.compile(r"unreadable time\s+Write times as [^\n]*\s+2"))
    expect(page.locator("#rejected")).to_contain_text(re.compile(r"at \(0, 0\)\s+Replace this placeholder"))
    shown_code = page.locator("#rejected pre").text_content().replace("DIR", str(output_directory))
    assert sorted(eval(shown_code, {"pandas": pd}).row_number) == [7, 8, 42]
    submit_search(page, "東京")
    expect(page.locator(".city-label").get_by_text("Tokyo")).to_be_visible()
    assert_accessible(page)

    # The owner reviews all rows in the private page, which leaves report.html as it is.
    shared_html = (output_directory / "report.html").read_text()
    write_private_review(output_directory, Config())
    page = open_report(output_directory / "private_review.html")
    suspects = pd.read_csv(output_directory / "suspect_labels.csv")
    expect(page.locator("#page-range")).to_have_text(f"1 to 7 of {len(suspects)}")
    assert [row[1] for row in read_table_rows(page)] == suspects.name[:7].tolist()
    corrections = accept_rows(page, "Suspect labels", 7) | accept_rows(page, "Label next", 2, "Check-ins")
    visitor_counts = rows.groupby("venue_id").user_id.nunique()
    hidden_ids = [venue_id for venue_id in corrections if visitor_counts[venue_id] < 3]
    assert 0 < len(hidden_ids) < len(corrections)
    assert (output_directory / "report.html").read_text() == shared_html
    first_file = download_labels(page, tmp_path).name
    assert run_shown_command(page, 0)[list(corrections)].to_dict() == corrections
    assert not (output_directory / "private_review.html").exists()

    page = open_report(output_directory / "report.html")
    expect(page.locator("#corrections")).to_contain_text("7 labels changed, 2 added and 0 removed")
    expect(page.locator("#download")).to_have_text("Download 0 labels")
    expect(page.locator("#absent-decisions")).to_be_hidden()
    choose_option(page, "review-tabs", "Corrected")
    assert len(read_table_rows(page)) == min(7, len(corrections) - len(hidden_ids))
    page.locator("#review-table tbody tr").first.click()
    expect(page.locator("#venue")).to_contain_text("Corrected by --labels. The input has")
    content = expand_html((output_directory / "report.html").read_text())
    assert [venue_id for venue_id in hidden_ids if f'"{venue_id}"' in content] == []
    assert_accessible(page)

    corrections |= accept_rows(page, "Label next", 1)
    assert len(pd.read_csv(download_labels(page, tmp_path))) == len(corrections) - len(hidden_ids)
    assert run_shown_command(page, 1, first_file)[list(corrections)].to_dict() == corrections
    page = open_report(output_directory / "report.html")
    expect(page.locator("#corrections")).to_contain_text(re.compile("3 added.*not trained on the latest", re.DOTALL))
    expect(page.locator("#summary")).not_to_contain_text("other data")

    (output_directory / "private_review.html").write_text("my notes")
    with pytest.raises(UserError, match="Rename or delete it"):
        write_private_review(output_directory, Config())
