"""States in one sentence why a venue got its prediction."""

from collections.abc import Sequence

import numpy as np

from havana.report.neighbours import NEIGHBOUR_VIEWS, NeighbourCounts

# By the names in a network's `contribution_sources`.
SOURCE_PHRASES = {
    "own": "its own check-ins and surroundings",
    "nearby": "the nearest venues",
    "previous": "the venues visited just before it",
    "next": "the venues visited just after it",
    "covisited": "the venues with the same visitors",
    "area": "the wider area",
    "name": "its name",
    "base_model": "the base model's reading of its check-ins",
}
MIN_SECOND_FRACTION = 0.5  # of the largest influence, for the second largest to be named too


def format_reason(
    class_name: str, sources: Sequence[str], influences: Sequence[int], counts: np.ndarray, agreeing_tenths: np.ndarray
) -> str:
    """Return the sentence that names the one or two largest influences for the predicted `class_name`.

    Args:
        class_name: The predicted class.
        sources: The keys of SOURCE_PHRASES that the model has.
        influences: One per entry of `sources`.
        counts: The venue's row of this field of `Neighbours`.
        agreeing_tenths: Likewise.
    """
    largest = sorted(zip(influences, sources, strict=True), reverse=True)[:2]
    if largest[0][0] <= 0:
        return f"No view favours {class_name}. It is predicted because of the categories' frequencies and weights."
    phrases = [
        SOURCE_PHRASES[source] + _format_evidence(class_name, source, counts, agreeing_tenths)
        for influence, source in largest
        if influence >= MIN_SECOND_FRACTION * largest[0][0]
    ]
    return f"The model predicts {class_name} mainly because of {', and of '.join(phrases)}."


def _format_evidence(class_name: str, source: str, view_counts: np.ndarray, agreeing_tenths: np.ndarray) -> str:
    if source not in NEIGHBOUR_VIEWS:
        return ""
    view_index = NEIGHBOUR_VIEWS.index(source)
    counts = NeighbourCounts(*view_counts[view_index].tolist())
    if agreeing_count := counts.labelled_agreeing + counts.unlabelled_agreeing:
        total = agreeing_count + counts.labelled_other + counts.unlabelled_other
        return f" ({agreeing_count} of {total} {'is' if agreeing_count == 1 else 'are'} {class_name})"
    if agreeing_tenths[view_index] > 0:
        return f" (about {10 * agreeing_tenths[view_index]}% are {class_name})"
    return f" (few or none are {class_name}, but their categories and hours point to it)"
