"""Keeps a published category until another class leads it by a margin. See docs/schedules.md."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from havana.data.labels import NO_LABEL, ClassTargets
from havana.errors import log
from havana.metrics.calibration import Calibration

TIE_BREAK_FACTOR = 1.001  # survives the calibration in float32
MAX_KEPT_FRACTION = 0.25  # of the unlabelled venues. Above it, no category is kept, so that the gate can refuse


def keep_published_categories(
    probabilities: np.ndarray,
    venues: pa.Table,
    published: pa.Table,
    classes: list[str],
    calibration: Calibration | None,
    margin: float,
) -> None:
    """Change `probabilities` in place, so that an unlabelled venue keeps its published prediction in a near tie.

    That class and all those above it get their mean, and it wins the tie. Its confidence is thus below the leader's.

    Args:
        probabilities: Uncalibrated, with shape (venues, classes). A row may be NaN.
        venues: The result of `read_venue_columns`.
        published: The predictions of the published run.
        classes: The name of each column of `probabilities`.
        calibration: Of the model, because `margin` applies to calibrated probabilities.
        margin: The lead in probability from which the most likely class replaces the published one.
    """
    published = published.filter(published["category"].is_null())  # a labelled venue's prediction was not in use
    published_rows = pc.index_in(venues["venue_id"], published["venue_id"].combine_chunks())
    previous = ClassTargets.from_categories(published["predicted_category"].take(published_rows), classes).targets
    is_shared = (previous != NO_LABEL) & venues["category"].is_null().to_numpy() & ~np.isnan(probabilities[:, 0])
    rows = np.flatnonzero(is_shared & (probabilities.argmax(axis=1) != previous))

    calibrated = probabilities[rows]
    if calibration:
        has_name = venues["name"].is_valid().to_numpy()[rows] if "name" in venues.column_names else None
        calibrated, _ = calibration.apply(calibrated, has_name)
    rows = rows[calibrated.max(axis=1) - calibrated[np.arange(len(rows)), previous[rows]] < margin]
    if len(rows) > MAX_KEPT_FRACTION * is_shared.sum():
        return
    is_tied = probabilities[rows] >= probabilities[rows, previous[rows], None]
    means = probabilities[rows].mean(axis=1, where=is_tied, keepdims=True)
    probabilities[rows] = np.where(is_tied, means, probabilities[rows])
    probabilities[rows, previous[rows]] *= TIE_BREAK_FACTOR
    probabilities[rows] /= probabilities[rows].sum(axis=1, keepdims=True)
    log.info("%s venues keep their published category in a near tie.", f"{len(rows):,}")
