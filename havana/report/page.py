"""Renders report.html: one file that embeds its data, its scripts and Leaflet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson
from markupsafe import Markup

from havana.config.basemap import BasemapConfig
from havana.inference.prediction_run import PredictionRun
from havana.inference.review_lists import rank_suspect_labels
from havana.report.attributions import Attributions
from havana.report.cities import select_cities
from havana.report.corrections import count_corrections, list_corrections
from havana.report.embedding import compress_json, serialize_json
from havana.report.explanations import BATCH_SIZE, Explanations, explain_venues
from havana.report.input_summary import summarize_input
from havana.report.privacy import find_visible_venues, redact_class_names
from havana.report.scores import HeldOutPredictions, compute_report_metrics
from havana.report.script_data import build_script_data
from havana.report.template import ASSETS, load_template
from havana.report.totals import CLASS_COLOURS, count_venues, summarize_classes
from havana.report.venue_data import build_review_lists, build_venue_columns, select_venues
from havana.schema import OUTSIDE

MAX_DATA_BYTES = 28_000_000  # keeps the whole file under 30 MB


def render_report(
    run: PredictionRun, attributions: Attributions, label_next: np.ndarray, basemap: BasemapConfig, private: bool
) -> str:
    """Return the HTML of the report.

    Args:
        run: The predictions, with their views and model.
        attributions: The result of `compute_attributions`.
        label_next: The result of `select_venues_to_label`.
        basemap: The tile server that the reader may load a street map from.
        private: Whether to include the venues that `find_visible_venues` hides.
    """
    is_visible = find_visible_venues(run, private)
    class_names = redact_class_names(run, is_visible)
    classes = summarize_classes(run, class_names)
    suspects, corrections = rank_suspect_labels(run), list_corrections(run)
    venues = select_venues(run, is_visible, [suspects, label_next])
    review_lists = build_review_lists(run, venues, suspects, label_next, corrections)
    # Not compressed, so that a text search of the file shows which venues it holds.
    names_json = serialize_json(
        {"ids": run.predictions["venue_id"].take(venues).to_pylist(), "names": run.get_names(venues)}
    )
    venue_data = compress_json(
        {"venues": build_venue_columns(run, venues), "lists": review_lists} | _select_geography(run, venues)
    )
    explanation_batches = _compress_within_limit(
        explain_venues(run, attributions, venues, venues, class_names),
        MAX_DATA_BYTES - len(names_json.encode()) - len(venue_data),
    )
    held_out = HeldOutPredictions.from_run(run)
    metrics, checkin_bins = compute_report_metrics(run, held_out), held_out.score_by_checkin_count()
    script_data = build_script_data(run, attributions, classes, is_visible) | {
        "calibration": metrics.get("calibration"),
        "thresholds": metrics.get("share_at_precision") or {},
        "checkin_bins": checkin_bins,
        "omits_venues": len(venues) < run.views.venue_count,
        "basemap": basemap.model_dump(),
    }
    coloured_classes = classes[: len(CLASS_COLOURS)]
    return load_template().render(
        **_describe_model(run),
        private=private,
        has_names=run.views.has_names,
        has_private_places=run.views.has_private_places,
        mask_metres=run.mask_metres,
        basemap=basemap,
        metrics=metrics,
        totals=count_venues(run, metrics),
        correction_counts=count_corrections(corrections),
        review_lists=review_lists,
        visible_count=is_visible.sum(),
        embedded_count=len(venues),
        explained_count=min(len(venues), len(explanation_batches) * BATCH_SIZE),
        classes=classes,
        class_names=class_names,
        coloured_classes=coloured_classes,
        class_scores=held_out.score_by_class(),
        majority_baseline=held_out.score_majority_baseline(),
        confusion_matrix=held_out.compute_confusion_matrix([summary.class_index for summary in coloured_classes]),
        checkin_bins=checkin_bins,
        input=summarize_input(run.views.manifest),
        report_json=serialize_json(script_data),
        names_json=names_json,
        venue_data=venue_data,
        explanation_batches=explanation_batches,
    )


def _compress_within_limit(batches: Iterator[Explanations], max_bytes: int) -> list[Markup]:
    """Return the first of `batches` that together take up to `max_bytes`."""
    texts = []
    for batch in batches:
        text = compress_json(batch._asdict())
        if (max_bytes := max_bytes - len(text)) < 0:
            break
        texts.append(text)
    return texts


def _select_geography(run: PredictionRun, venues: np.ndarray) -> dict[str, Any]:
    """Return the cities around `venues`, and the state outlines if one of them is in the US."""
    locations = run.predictions.select(["state", "latitude", "longitude"]).take(venues)
    is_in_us = bool(set(locations["state"].unique().to_pylist()) - {OUTSIDE})
    return {
        "cities": select_cities(locations["latitude"].to_numpy(), locations["longitude"].to_numpy()),
        "outlines": orjson.Fragment((ASSETS / "geography" / "outlines.json").read_bytes()) if is_in_us else None,
    }


def _describe_model(run: PredictionRun) -> dict[str, Any]:
    """Return the template's variables about the model, and about how its training data relates to `run`."""
    return {
        "model_name": run.model.name,
        "is_calibrated": bool(run.model.calibration),
        "has_training_metrics": bool(run.metrics),
        "has_training_views": run.model.trained_on.get("views") == run.views.id,
        "has_untrained_corrections": run.model.labelling.corrections != run.labelling.corrections,
        "base_model": run.model.metrics.get("base_model"),
        "has_training_labels": run.model.has_seen_labels,
        "uses_names": run.model.uses_names,
        "possible_label_columns": [] if run.labels.given.any() else run.views.possible_label_columns,
    }
