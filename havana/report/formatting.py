"""Text and number formats shared by the report and `havana explain`."""

# By the names in a network's `contribution_sources`, which include those of schema.EDGE_VALUES.
SOURCE_TITLES = {
    "own": "Own features",
    "nearby": "Nearest venues",
    "previous": "Visited just before",
    "next": "Visited just after",
    "covisited": "Same visitors",
    "area": "Wider area",
    "name": "Name",
    "base_model": "Base model",
}


def format_count(count: float, noun: str) -> str:
    """Return `count` followed by the singular `noun` or its plural: `1 venue`, `1,200 venues`."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def format_distance(metres: float) -> str:
    """Return `metres` as `120 m` or `1.2 km`."""
    return f"{metres:.0f} m" if metres < 1000 else f"{round(metres / 1000, 1):,g} km"
