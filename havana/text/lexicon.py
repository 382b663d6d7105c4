"""The place types that the phrases of a name denote, such as `amenity/cafe` for "warung kopi" and "Starbucks".

make_lexicon.py derives lexicon.parquet from OpenStreetMap's lists of presets and brands. It contains no venue's label.
"""

import zlib
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy import sparse

LEXICON_PATH = Path(__file__).with_name("lexicon.parquet")
MAX_PHRASE_WORDS = 4
PLACE_TYPE_BUCKETS = 2**20


def match_place_types(names: list[list[str]]) -> sparse.csr_array:
    """Return weights with shape (names, PLACE_TYPE_BUCKETS), given the normalised words of each name.

    A phrase counts in proportion to its number of words, because a longer match is less likely to be accidental.
    """
    phrases, phrase_types = _read_lexicon()
    candidates = [_list_phrases(words) for words in names]
    texts = pa.array(chain.from_iterable(candidates), pa.string())
    phrase_indices = pc.index_in(texts, phrases).fill_null(-1).to_numpy()
    name_indices = np.repeat(np.arange(len(names)), list(map(len, candidates)))
    word_counts = pc.count_substring(texts, " ").to_numpy().astype(np.float32) + 1
    is_match = phrase_indices >= 0
    matches = word_counts[is_match], (name_indices[is_match], phrase_indices[is_match])
    return sparse.csr_array(matches, shape=(len(names), len(phrases))) @ phrase_types


def _list_phrases(words: list[str]) -> list[str]:
    lengths = range(1, MAX_PHRASE_WORDS + 1)
    return [" ".join(words[start : start + length]) for length in lengths for start in range(len(words) - length + 1)]


@cache
def _read_lexicon() -> tuple[pa.Array, sparse.csr_array]:
    """Return the distinct phrases, and their weights with shape (phrases, PLACE_TYPE_BUCKETS)."""
    table = pq.ParquetFile(LEXICON_PATH).read()
    phrases, types = (table[name].combine_chunks().dictionary_encode() for name in ("phrase", "place_type"))
    buckets = np.array([zlib.crc32(name.encode()) % PLACE_TYPE_BUCKETS for name in types.dictionary.to_pylist()])
    indices = phrases.indices.to_numpy(), buckets[types.indices.to_numpy()]
    weights = table["percent"].to_numpy().astype(np.float32) / 100
    return phrases.dictionary, sparse.csr_array((weights, indices), shape=(len(phrases.dictionary), PLACE_TYPE_BUCKETS))
