"""Decides which venues and class names a report may show."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from havana.common.venue_attributes import PRIVATE_PLACE
from havana.inference.stored_predictions import StoredPredictions

MIN_VISITORS = 3  # a venue with fewer may be a home


def find_visible_venues(run: StoredPredictions, private: bool) -> np.ndarray:
    """Return which venues the report may show, shape (venue_count,). A `private` report shows all."""
    is_public = run.views.read_venues("users")["users"].to_numpy() >= MIN_VISITORS
    if run.views.has_private_places:
        is_public &= run.views.read_venues(PRIVATE_PLACE)[PRIVATE_PLACE].is_null().to_numpy()
    return is_public | private


def redact_class_names(run: StoredPredictions, is_visible: np.ndarray) -> list[str]:
    """Return the class names, with a placeholder for each that could identify a hidden venue.

    A category is free text, such as "Ann's flat". Its name is replaced if only hidden venues are labelled with it,
    and they have fewer than MIN_VISITORS distinct visitors together.

    Args:
        run: The predictions, with their views.
        is_visible: The result of `find_visible_venues`.
    """
    names, targets = list(run.labels.classes), run.labels.targets
    is_in_hidden_class = run.labels.known & ~np.isin(targets, targets[is_visible])
    if is_in_hidden_class.any():
        visitor_counts = _count_visitors_by_class(run, is_in_hidden_class)
        for placeholder_number, class_index in enumerate(visitor_counts.index[visitor_counts < MIN_VISITORS], 1):
            names[class_index] = f"Hidden category {placeholder_number}"
    return names


def _count_visitors_by_class(run: StoredPredictions, is_included: np.ndarray) -> pd.Series:
    venue_ids = run.predictions["venue_id"].filter(is_included).combine_chunks()
    venues = pd.DataFrame({"venue_id": venue_ids.to_pandas(), "class_index": run.labels.targets[is_included]})
    visits = pd.concat(
        batch.filter(pc.is_in(batch["venue_id"], venue_ids)).to_pandas()
        for batch in run.views.scan_table("user_venues", ["venue_id", "user"])
    )
    return venues.merge(visits, how="left", on="venue_id").groupby("class_index")["user"].nunique()
