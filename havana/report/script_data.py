"""The classes, titles and units with which the report's scripts display the venues."""

from typing import Any

import numpy as np

from havana.common.hashing import hash_values
from havana.common.names import normalize_category
from havana.common.taxonomy import Taxonomy
from havana.data.label_rows import select_reformattable_ids
from havana.inference.prediction_run import PredictionRun
from havana.report.attributions import UNITS_PER_LOG_ODDS, Attributions
from havana.report.categories import compute_hourly_profiles
from havana.report.explanations import BATCH_SIZE
from havana.report.formatting import SOURCE_TITLES
from havana.report.neighbours import EDGE_UNITS, NEIGHBOUR_VIEWS
from havana.report.totals import DEFAULT_COLOUR, ClassSummary
from havana.report.venue_data import CONFIDENCE_UNITS, COORDINATE_UNITS


def build_script_data(
    run: PredictionRun, attributions: Attributions, classes: list[ClassSummary], is_visible: np.ndarray
) -> dict[str, Any]:
    """Return the object `report` of data.js, for the venues of the mask `is_visible`."""
    # Only visible venues: otherwise, subtracting them from a small class's profile would reveal a hidden one's hours.
    profiles, venue_counts = compute_hourly_profiles(run, is_visible)
    manifest = run.views.manifest
    return {
        "classes": [
            summary._asdict()
            | {"hourly_profile": profile.round(4).tolist(), "profile_venue_count": int(venue_count)}
            | {"label_text": _find_label_text(name, run.labelling.taxonomy) if summary.name == name else None}
            for summary, name, profile, venue_count in zip(
                sorted(classes), run.labels.classes, profiles, venue_counts, strict=True
            )
        ],
        "class_order": [summary.class_index for summary in classes],
        "default_colour": DEFAULT_COLOUR,
        # The fingerprint, which the report does not hold, keeps the paths from being guessed.
        "data_set_id": hash_values(manifest["source"]["inputs"], manifest["key_fingerprint"]),
        "allows_new_categories": not run.labelling.taxonomy,
        "has_reformattable_ids": bool(len(select_reformattable_ids(run.predictions["venue_id"]))),
        "mask_metres": run.mask_metres,
        "units": {"degree": COORDINATE_UNITS, "confidence": CONFIDENCE_UNITS, "log_odds": UNITS_PER_LOG_ODDS},
        "batch_size": BATCH_SIZE,
        "neighbour_views": [{"title": SOURCE_TITLES[view], "unit": EDGE_UNITS.get(view)} for view in NEIGHBOUR_VIEWS],
        "source_titles": [SOURCE_TITLES[source] for source in attributions.sources],
        "no_influence_message": attributions.no_influence_message,
        "no_prediction_message": attributions.no_prediction_message,
        "unvisited_no_prediction_message": attributions.unvisited_no_prediction_message,
    }


def _find_label_text(class_name: str, taxonomy: Taxonomy | None) -> str:
    """Return a text that --labels reads as `class_name`. A taxonomy may map that name itself to another class."""
    if not taxonomy or taxonomy.get(normalize_category(class_name)) == class_name:
        return class_name
    return next((name for name, mapped_class in taxonomy.items() if mapped_class == class_name), class_name)
