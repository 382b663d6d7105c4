"""Generates lexicon.parquet and lexicon.license from two unpacked npm packages of the OpenStreetMap community.

usage: python -m havana.text.make_lexicon ID_TAGGING_SCHEMA_DIRECTORY NAME_SUGGESTION_INDEX_DIRECTORY

Stored models depend on the lexicon, so a new version of it needs a new model format.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from havana.text.lexicon import LEXICON_PATH, MAX_PHRASE_WORDS
from havana.text.words import normalize_words

Entry = tuple[str, str, int]  # a phrase, its place type as `key/value`, and its number of votes

# The OpenStreetMap keys that describe a place that people visit.
VENUE_KEYS = {
    *("aerialway", "aeroway", "amenity", "attraction", "building", "club", "craft", "education", "healthcare"),
    *("highway", "historic", "landuse", "leisure", "man_made", "military", "natural", "office", "place"),
    *("public_transport", "railway", "shop", "tourism", "waterway"),
}
NAME_VOTES, SEARCH_TERM_VOTES = 3, 1
KEY_WEIGHT = 0.7  # of the key alone, which lets a rare `shop/*` share the labels of all shops
BRAND_TAG = re.compile(r"(name|brand|short_name)(:(?!wiki).*)?")


def list_preset_entries(package: Path) -> Iterator[Entry]:
    """Yield the names, aliases and search terms of each preset in every language."""
    for path in package.glob("dist/translations/*.min.json"):
        for translation in json.loads(path.read_bytes()).values():
            presets = translation.get("presets", {}).get("presets", {}) if isinstance(translation, dict) else {}
            for preset, texts in presets.items():
                names = re.split(r" / |\n", f"{texts.get('name', '')}\n{texts.get('aliases', '')}")
                yield from ((name, preset, NAME_VOTES) for name in names)
                yield from ((term, preset, SEARCH_TERM_VOTES) for term in texts.get("terms", "").split(","))


def list_brand_entries(package: Path) -> Iterator[Entry]:
    """Yield the spellings of each brand."""
    for path, category in json.loads((package / "dist/json/nsi.json").read_bytes())["nsi"].items():
        if path.startswith("brands/"):
            for brand in category["items"]:
                names = {value for tag, value in brand["tags"].items() if BRAND_TAG.fullmatch(tag)}
                for name in names.union(brand.get("matchNames", [])):
                    yield name, path.removeprefix("brands/"), NAME_VOTES


def build_lexicon(entries: list[Entry]) -> pd.DataFrame:
    """Return `phrase, place_type, percent`. A phrase's weights have unit norm over its types, and over their keys."""
    table = pd.DataFrame(
        (" ".join(words), "/".join(parts[:2]), parts[0], votes)
        for text, preset, votes in entries
        if (parts := preset.split("/"))[0] in VENUE_KEYS and 0 < len(words := normalize_words(text)) <= MAX_PHRASE_WORDS
    ).set_axis(["phrase", "place_type", "key", "votes"], axis=1)
    table = table[~table.phrase.str.fullmatch("[0-9a-z]")]

    def normalize_by_phrase(weights: pd.Series) -> pd.Series:
        return weights / np.sqrt((weights**2).groupby("phrase").transform("sum"))

    type_weights = normalize_by_phrase(np.sqrt(table.groupby(["phrase", "key", "place_type"]).votes.sum()))
    key_weights = KEY_WEIGHT * normalize_by_phrase(type_weights.groupby(["phrase", "key"]).sum())
    key_weights = key_weights.rename(lambda key: f"{key}/*", level="key").rename_axis(["phrase", "place_type"])
    weights = pd.concat([type_weights.droplevel("key"), key_weights]).sort_index()
    return (100 * weights).round().astype("uint8").rename("percent").reset_index()


def format_license(package: Path) -> str:
    metadata = json.loads((package / "package.json").read_bytes())
    return f"{metadata['name']} {metadata['version']}\n\n{(package / 'LICENSE.md').read_text().strip()}\n"


if __name__ == "__main__":
    schema, index = map(Path, sys.argv[1:])
    lexicon = build_lexicon([*list_preset_entries(schema), *list_brand_entries(index)])
    lexicon.to_parquet(
        LEXICON_PATH, index=False, compression="zstd", compression_level=19, use_dictionary=["place_type", "percent"]
    )
    LEXICON_PATH.with_suffix(".license").write_text("\n\n".join(map(format_license, (schema, index))))
