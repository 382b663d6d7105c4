import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score

from havana.config.settings import load_config
from havana.errors import UserError
from havana.report import explanations, page, venue_data
from havana.report.cities import select_cities
from tests.havana.report.helpers import decompress_elements, extract_text, parse_embedded_json, parse_venues, render_run


def test_summary_shows_counts_and_training_metrics(html, run, venues):
    unlabelled, metrics = venues[venues.category.isna()], run.metrics
    confident_count = (unlabelled.confidence >= metrics["share_at_precision"]["0.9"]["min_confidence"]).sum()
    summary = extract_text(html).split("Map and review")[0]
    assert f"{len(unlabelled)} venues without a category now have one" in summary
    assert f"About {metrics['expected_accuracy']:.0%} of these predictions are expected to be correct" in summary
    assert f"accuracy is {metrics['accuracy']:.0%}" in summary
    assert f"Macro F1 is {metrics['macro_f1']:.2f}" in summary
    assert f" {confident_count} of the {len(unlabelled)} can be accepted at 90% precision" in summary


def test_class_profile_is_mean_histogram_of_visible_venues(html, venues):
    visible = venues.query("users >= 3")
    histograms = np.stack(visible.hours[visible.category.fillna(visible.predicted_category) == "Nightlife"])
    expected = (histograms / histograms.sum(axis=1, keepdims=True)).mean(axis=0)
    profiles = {entry["name"]: entry["hourly_profile"] for entry in parse_embedded_json(html, "report")["classes"]}
    np.testing.assert_allclose(profiles["Nightlife"], expected, atol=1e-4)


def test_model_trained_on_other_data_is_scored_on_input_labels(run, venues):
    labelled = venues.dropna(subset="category")
    text = extract_text(render_run(replace(run, metrics=None, model=replace(run.model, trained_on={})), private=False))
    assert f"accuracy is {(labelled.category == labelled.predicted_category).mean():.0%}" in text
    assert "expected accuracy on the unlabelled venues" in text
    assert "measured on the labels in this input" in text


def test_summary_shows_majority_baseline(html, venues):
    labels = venues.category.dropna()
    predictions = [labels.mode()[0]] * len(labels)
    accuracy, macro_f1 = accuracy_score(labels, predictions), f1_score(labels, predictions, average="macro")
    assert f"the most common category, scores {accuracy:.0%} and {macro_f1:.2f}" in extract_text(html)


def test_map_is_sampled_above_the_limit_but_keeps_the_top_suspects(run, html, monkeypatch):
    monkeypatch.setattr(venue_data, "MAX_VENUES", 100)
    monkeypatch.setattr(venue_data, "MAX_PRIORITY_ROWS", 10)
    sampled_html = render_run(run, private=False)
    sample, all_venues = parse_venues(sampled_html), parse_venues(html)
    assert set(sample.venue_id.str.split("-").str[0]) == set(all_venues.venue_id.str.split("-").str[0])  # cities
    assert f"a sample: 100 of the {len(all_venues):,} venues" in extract_text(sampled_html)
    assert "a sample" not in extract_text(html)
    sampled_ranks, ranks = (decompress_elements(text)[0]["lists"]["suspects"]["ranks"] for text in (sampled_html, html))
    assert sampled_ranks[:10] == ranks[:10]


def test_explanations_end_at_the_size_limit_but_all_venues_stay(run, html, monkeypatch):
    monkeypatch.setattr(page, "BATCH_SIZE", 100)
    monkeypatch.setattr(explanations, "BATCH_SIZE", 100)
    embedded_bytes = len("".join(re.findall('id="(?:name|venue)-data">(.*?)</script>', html)))
    monkeypatch.setattr(page, "MAX_DATA_BYTES", embedded_bytes + 40_000)
    limited_html = render_run(run, private=False)
    actual, expected = parse_venues(limited_html), parse_venues(html)
    explained_count = actual.reasons.count()
    assert 100 <= explained_count < len(actual) == len(expected)
    assert actual[:explained_count].equals(expected[:explained_count])
    assert f"Only {explained_count} venues are explained" in extract_text(limited_html)


@given(st.integers(0, 10_000), st.integers(-2, 2))
def test_quantized_confidence_compares_as_the_csv_text(threshold_units, step_count):
    threshold = threshold_units / 10_000
    confidence = np.float32([threshold])
    confidence = (confidence + step_count * np.spacing(confidence)).clip(0, 1)
    csv_value = float(pa.array(confidence).cast("string")[0].as_py())
    assert (venue_data.quantize_confidence(confidence)[0] >= threshold_units) == (csv_value >= threshold)


def test_cities_are_those_around_the_venues():
    names = select_cities(np.array([35.68, -33.92]), np.array([139.69, 18.42]))["name"]
    assert {"Tokyo", "Cape Town"} <= set(names) and not {"Seoul", "Johannesburg"} & set(names)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "https://tiles.example/{z}/{x}/{y}.png"}, "attribution is required"),
        ({"url": "https://tiles.example/{z}/{x}.png", "attribution": "x"}, "write it as"),
        ({"url": "https://tiles.example/{z}/{x}/{y}?key={apikey}", "attribution": "x"}, "write it as"),
        ({"url": "https://a.example; script-src *;/{z}/{x}/{y}", "attribution": "x"}, "write it as"),
    ],
)
def test_invalid_basemap_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        load_config(basemap=settings)
