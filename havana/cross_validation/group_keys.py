"""The keys that assign venues to folds, in venue index order. Venues with equal keys share a fold."""

import unicodedata

from havana.data.views import Views

# Prefixes of Unicode categories: punctuation, spaces, control and format characters, and spacing accents.
IGNORED_CATEGORIES = ("P", "Z", "C", "Sk")


def read_id_keys(views: Views) -> list[str]:
    """Return the keys of the `venue` protocol: the venue ids."""
    return views.read_venues("venue_id")["venue_id"].to_pylist()


def read_name_keys(views: Views) -> list[str]:
    """Return the keys of the `name` protocol: `compute_name_key` of each name, and the id of a venue without one."""
    ids, names = views.read_venues("venue_id", "name").to_pydict().values()
    return [compute_name_key(name) if name else venue_id for venue_id, name in zip(ids, names, strict=True)]


def compute_name_key(name: str) -> str:
    """Return the key under which `Joe's Café` and `JOES CAFE` are equal. A name of only punctuation is its own key."""
    # `normalize_words` would move venues to other folds: it drops symbols such as `+`, and keeps non-Latin marks.
    characters = (
        character
        for character in unicodedata.normalize("NFKD", name).casefold()
        if not unicodedata.combining(character) and not unicodedata.category(character).startswith(IGNORED_CATEGORIES)
    )
    return "".join(characters) or name
