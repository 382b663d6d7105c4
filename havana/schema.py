"""The views' format: the one interface between the Spark job and the trainer. See docs/views.md."""

from typing import Any

from havana.errors import UserError

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
TABLES = ("venues", "user_venues", "transitions", "cooccurrence", "user_graphs", "venue_rows")
EMBEDDING_CACHE = ".embeddings"  # a directory in the views, which the trainer writes
HOUR_SLOTS = 48  # weekday hours 0-23, then weekend hours 0-23
HOUR_S, DAY_S = 3600, 86_400
SECOND_US = 10**6
EARTH_RADIUS_M = 6_371_000
NO_VENUE = -1  # pads a list of venue indices
OUTSIDE = "outside"  # the state of a venue that lies in none

# The number of features in each column of `venue_rows`. `havana.common.feature_names` defines them, and
# those that durations add to `measures`.
FEATURE_WIDTHS = {"rhythm": 75, "habits": 42, "measures": 78}
# Each neighbour list has the columns `<name>_venues` and `<name>_edges`, which holds these values for each neighbour.
_TRANSITION_VALUES = ("metres", "quick", "soon", "slow", "log_gap")
EDGE_VALUES = {
    "nearby": ("metres",),
    "previous": _TRANSITION_VALUES,
    "next": _TRANSITION_VALUES,
    "covisited": (
        "metres",
        "users",
        "plain",
        "alike",
        "hours_apart",
        "week_apart",
        "count_apart",
        "time_apart",
        "count",
    ),
}


def check_format(manifest: dict[str, Any], kind: str, version: int, where: object) -> None:
    """Raise `UserError` unless `manifest`, read from `where`, is of this `kind` and at most this format `version`."""
    if manifest.get("kind") != kind:
        raise UserError(f"{where} holds no {kind}. Check the path.")
    if manifest["format_version"] > version:
        raise UserError(
            f"{where} has format version {manifest['format_version']}, and this release reads up to {version}. "
            "Upgrade HAVANA."
        )
