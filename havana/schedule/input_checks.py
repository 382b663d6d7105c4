"""The quality gate's checks of ids, labels, names and coordinates. Each returns a reason for refusal, or None.

Scores cannot replace them: with two classes swapped, a model scores as well as before on the swapped labels.
"""

import numpy as np

from havana.common.names import format_truncated_list
from havana.data.labels import NO_LABEL
from havana.data.venue_identity import EARTH_RADIUS_M
from havana.schedule.venue_pairs import NO_NAME, VenuePairs

MAX_MISSING_CHECKIN_FRACTION = 0.5
MAX_REMOVED_LABEL_FRACTION = 0.2
MAX_CHANGED_LABEL_FRACTION = 0.1
MAX_RELABELLED_CLASS_FRACTION = 0.8
MIN_CLASS_SIZE = 20  # venues. Ordinary corrections can empty a smaller class
MAX_REMOVED_NAME_FRACTION = 0.2
MAX_CHANGED_NAME_FRACTION = 0.2
MAX_EXEMPT_COUNT = 5  # labels or names that may always change. As many may be removed, up to half of all
MAX_MOVED_VENUE_FRACTION = 0.1
MIN_MOVE_M = 1000


def check_venue_ids(pairs: VenuePairs) -> str | None:
    """Refuse if the published venues, or the labelled ones, are missing. Rare venues turn over, so check-ins count."""
    published = pairs.published
    is_labelled, is_missing = published.labels != NO_LABEL, np.ones(len(published.labels), bool)
    is_missing[pairs.published_indices[pairs.is_shared]] = False
    subsets = {"venues": np.ones_like(is_labelled)}
    if is_labelled.sum() > MAX_EXEMPT_COUNT:
        subsets["labelled venues"] = is_labelled
    for subset, mask in subsets.items():
        total, missing = published.checkin_counts[mask].sum(), published.checkin_counts[mask & is_missing].sum()
        if missing > MAX_MISSING_CHECKIN_FRACTION * total:
            return (
                f"the venue ids have changed: the published {subset} that are missing had {missing / total:.0%} of "
                f"their check-ins, and the limit is {MAX_MISSING_CHECKIN_FRACTION:.0%}. Check the column venue_id"
            )
    return None


def check_labels(pairs: VenuePairs) -> str | None:
    """Refuse if too many labels of the shared venues, or those of a whole class, were removed or changed."""
    published, new = pairs.select_shared()
    before, after = (venues.labels[published.labels != NO_LABEL] for venues in (published, new))
    problems = _describe_excess_changes(
        "labels", before, after, NO_LABEL, MAX_REMOVED_LABEL_FRACTION, MAX_CHANGED_LABEL_FRACTION
    )
    if relabelled := _describe_relabelled_classes(before, after, pairs.classes):
        problems.append(f"whole classes were relabelled: {format_truncated_list(relabelled)}")
    if not problems:
        return None
    return f"{'; '.join(problems)}. Check the column category, its join, the taxonomy and the corrections"


def check_names(pairs: VenuePairs) -> str | None:
    """Refuse if too many shared venues lost their name, or have another one."""
    published, new = pairs.select_shared()
    problems = _describe_excess_changes(
        "venue names", published.names, new.names, NO_NAME, MAX_REMOVED_NAME_FRACTION, MAX_CHANGED_NAME_FRACTION
    )
    return f"{'; '.join(problems)}. Check the column name and its join" if problems else None


def check_coordinates(pairs: VenuePairs, mask_metres: float) -> str | None:
    """Refuse if too many shared venues moved. `mask_metres` is the sum of the two runs' grid widths."""
    published, new = pairs.select_shared()
    min_move_m = MIN_MOVE_M + mask_metres
    has_moved = EARTH_RADIUS_M * np.linalg.norm(new.points - published.points, axis=1) > min_move_m
    if has_moved.sum() <= MAX_MOVED_VENUE_FRACTION * len(has_moved):
        return None
    return (
        f"the coordinates of {has_moved.sum():,} of {len(has_moved):,} venues ({has_moved.mean():.0%}) moved by over "
        f"{min_move_m:,.0f} m, and the limit is {MAX_MOVED_VENUE_FRACTION:.0%}. Check the columns latitude, longitude "
        "and venue_id"
    )


def _describe_excess_changes(
    noun: str, before: np.ndarray, after: np.ndarray, missing: int, max_removed: float, max_changed: float
) -> list[str]:
    """Return a description for each limit that is exceeded.

    Args:
        noun: What the values are, in the plural.
        before: The published value of each shared venue.
        after: Its new value.
        missing: The value that stands for none.
        max_removed: The fraction of the published values that may be removed.
        max_changed: The fraction that may be replaced by another value.
    """
    before, after = before[before != missing], after[before != missing]
    removed_count = (after == missing).sum()
    changed_count = (after != before).sum() - removed_count
    return [
        f"{count:,} of {len(before):,} published {noun} ({count / len(before):.0%}) were {verb}, "
        f"and the limit is {limit:.0%}"
        for count, verb, limit, exempt_count in (
            (removed_count, "removed", max_removed, min(MAX_EXEMPT_COUNT, len(before) // 2)),
            (changed_count, "changed", max_changed, MAX_EXEMPT_COUNT),
        )
        if count > max(limit * len(before), exempt_count)
    ]


def _describe_relabelled_classes(before: np.ndarray, after: np.ndarray, classes: list[str]) -> list[str]:
    """Return "Food to Shop (12 of 13)" for each class whose venues nearly all got one other label, or none."""
    class_sizes, names = np.bincount(before), [*classes, "no label"]  # NO_LABEL is the last index
    changes, counts = np.unique(np.column_stack([before, after])[before != after], axis=0, return_counts=True)
    return [
        f"{names[source]} to {names[target]} ({count:,} of {class_sizes[source]:,})"
        for (source, target), count in zip(changes, counts, strict=True)
        if class_sizes[source] >= MIN_CLASS_SIZE and count > MAX_RELABELLED_CLASS_FRACTION * class_sizes[source]
    ]
