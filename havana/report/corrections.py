"""What --labels has changed, for the report."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.inference.prediction_run import PredictionRun


class Correction(NamedTuple):
    """Under a taxonomy, the categories are the fine ones. An empty one means no label."""

    venue_index: int
    input_category: str
    category: str


class CorrectionCounts(NamedTuple):
    changed: int
    added: int
    removed: int


def list_corrections(run: PredictionRun) -> list[Correction]:
    """Return the corrections of the venues in `run`, including those that repeat the input's label."""
    if not (corrections := run.labelling.corrections):
        return []
    venue_ids = run.predictions["venue_id"]
    venues = np.flatnonzero(pc.is_in(venue_ids, pa.array(list(corrections))))
    input_categories = run.views.read_venues("category")["category"].take(venues).fill_null("").to_pylist()
    categories = (corrections[venue_id] for venue_id in venue_ids.take(venues).to_pylist())
    return list(map(Correction, venues.tolist(), input_categories, categories))


def count_corrections(corrections: list[Correction]) -> CorrectionCounts:
    changes = [correction for correction in corrections if correction.category != correction.input_category]
    added_count = sum(not correction.input_category for correction in changes)
    removed_count = sum(not correction.category for correction in changes)
    return CorrectionCounts(len(changes) - added_count - removed_count, added_count, removed_count)
