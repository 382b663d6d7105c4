"""Computes the explanations of predictions, for both the report and `havana explain`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from havana.data.labels import NO_LABEL
from havana.inference.stored_predictions import StoredPredictions
from havana.report.attributions import Attributions
from havana.report.neighbours import find_neighbours
from havana.report.reasons import format_reason
from havana.report.row_scan import scan_venue_rows
from havana.schema import HOUR_SLOTS, NO_VENUE

TOP_CLASS_COUNT = 3
BATCH_SIZE = 2048  # venues. The report decompresses one batch per click
MAX_PROBABILITY_ELEMENTS = 20_000_000  # venues times classes in memory


class Explanations(NamedTuple):
    """Each field has one row per venue. The report's scripts read them by name."""

    reasons: list[str | None]  # None without a prediction or without influences
    hourly_checkins: np.ndarray  # weekday hours 0-23, then weekend hours 0-23
    top_classes: np.ndarray  # followed by the label, if it is not among them. Padded with NO_LABEL
    top_percentages: np.ndarray  # the probability of each
    influences: list[list[int] | None]  # as in `Attributions`, as are the next two
    words: list[list[str]]
    word_influences: list[list[int]]
    neighbour_counts: np.ndarray  # as in `Neighbours`, as are the next three
    agreeing_tenths: np.ndarray
    neighbours: np.ndarray  # but positions in `visible_venues`
    edge_values: np.ndarray


def explain_venues(
    run: StoredPredictions,
    attributions: Attributions,
    venue_indices: np.ndarray,
    visible_venues: np.ndarray,
    class_names: list[str],
) -> Iterator[Explanations]:
    """Yield the explanations of `venue_indices` in that order, in batches of BATCH_SIZE.

    Args:
        run: The predictions, with their views.
        attributions: Those of the model that made them.
        venue_indices: Distinct venue indices, shape (n,).
        visible_venues: The indices of the venues that may be listed as neighbours.
        class_names: The name of each class in the reasons.
    """
    if not len(venue_indices):
        return
    positions = np.full(run.views.venue_count + 1, NO_VENUE)  # the last entry is for the padding
    positions[visible_venues] = range(len(visible_venues))
    neighbours = find_neighbours(run, venue_indices, positions[:-1] != NO_VENUE)
    hourly_checkins = np.zeros((len(venue_indices), HOUR_SLOTS), np.int32)
    for row_positions, rows in scan_venue_rows(run.views, "venues", ["venue_index", "hours"], venue_indices):
        hourly_checkins[row_positions] = rows["hours"]
    top_classes, top_percentages = _select_top_classes(run, venue_indices)
    attribution_rows = attributions.table.take(venue_indices)
    for start in range(0, len(venue_indices), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        influences, words, word_influences = attribution_rows[batch].to_pydict().values()
        classes, counts, tenths = top_classes[batch], neighbours.counts[batch], neighbours.agreeing_tenths[batch]
        reasons = [
            format_reason(class_names[class_index], attributions.sources, values, *evidence) if values else None
            for class_index, values, *evidence in zip(classes[:, 0], influences, counts, tenths, strict=True)
        ]
        yield Explanations(
            *(reasons, hourly_checkins[batch], classes, top_percentages[batch]),
            *(influences, words, word_influences),
            *(counts, tenths, positions[neighbours.venues[batch]], neighbours.edge_values[batch]),
        )


def _select_top_classes(run: StoredPredictions, venue_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `top_classes` and `top_percentages` of `Explanations` as arrays."""
    batch_size = MAX_PROBABILITY_ELEMENTS // len(run.labels.classes)
    class_batches, percentage_batches = [], []
    for venues in np.split(venue_indices, range(batch_size, len(venue_indices), batch_size)):
        probabilities, labels = run.get_probabilities(venues), run.labels.targets[venues, None]
        classes = np.argsort(-probabilities, axis=1, kind="stable")[:, :TOP_CLASS_COUNT]
        classes = np.hstack([classes, np.where((classes == labels).any(axis=1, keepdims=True), NO_LABEL, labels)])
        classes[np.isnan(probabilities[:, 0])] = NO_LABEL
        percentages = np.where(classes == NO_LABEL, 0, 100 * np.take_along_axis(probabilities, classes, axis=1))
        class_batches.append(classes)
        percentage_batches.append(percentages.round().astype(int))
    return np.vstack(class_batches), np.vstack(percentage_batches)
