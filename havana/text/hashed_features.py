"""Sparse features of names. A column is a hash, so the model that stores the columns holds no name in clear text."""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise
from typing import Self

import numpy as np
from scipy import sparse

from havana.text.lexicon import PLACE_TYPE_BUCKETS, match_place_types
from havana.text.words import normalize_words

HASH_BUCKETS = 2**21  # for the character n-grams, and again for the words
CHARACTER_NGRAM_LENGTHS = (2, 3, 4, 5)
CHARACTER_NORM, WORD_NORM, PLACE_TYPE_NORM = 0.7, 0.7, 0.4  # of each block of a row
MIN_VENUES = 2  # a feature of one venue teaches nothing about the others, and could identify it
CHUNK_SIZE = 32_768  # names


@dataclass(frozen=True)
class Vocabulary:
    """The hashed columns that a model uses. Both arrays have shape (features,)."""

    columns: np.ndarray  # sorted
    inverse_frequencies: np.ndarray  # in (0, 1], where 1 is that of a column outside the vocabulary

    @classmethod
    def fit(cls, names: Sequence[str]) -> Self:
        """Return the columns that occur in at least MIN_VENUES of `names`, which has one entry per venue."""
        counts = np.zeros(2 * HASH_BUCKETS + PLACE_TYPE_BUCKETS, np.int64)
        for blocks in _count_terms(names):
            counts += np.concatenate([np.bincount(block.indices, minlength=block.shape[1]) for block in blocks])
        columns = np.flatnonzero(counts >= MIN_VENUES).astype(np.int32)
        inverse_frequencies = (1 + np.log(len(names) / counts[columns])) / (1 + np.log(max(len(names), 1)))
        return cls(columns, np.where(columns < 2 * HASH_BUCKETS, inverse_frequencies, 1).astype(np.float32))

    def transform(self, names: Sequence[str]) -> sparse.csr_array:
        """Return TF-IDF features with shape (names, features).

        Unknown columns count toward the norm of a row, so a name with mostly unknown words has small features.
        """
        column_weights = np.ones(2 * HASH_BUCKETS + PLACE_TYPE_BUCKETS, np.float32)
        column_weights[self.columns] = self.inverse_frequencies
        block_weights = np.split(column_weights, [HASH_BUCKETS, 2 * HASH_BUCKETS])
        chunks = [
            sparse.hstack(
                list(map(_normalize_rows, blocks, block_weights, (CHARACTER_NORM, WORD_NORM, PLACE_TYPE_NORM))), "csr"
            )[:, self.columns]
            for blocks in _count_terms(names)
        ]
        return sparse.csr_array(sparse.vstack(chunks, "csr"))


def _count_terms(names: Sequence[str]) -> Iterator[list[sparse.csr_array]]:
    """Yield the counts of character n-grams, of words and of place types, for at least one chunk of `names`."""
    for start in range(0, max(len(names), 1), CHUNK_SIZE):
        chunk = [normalize_words(name) for name in names[start : start + CHUNK_SIZE]]
        yield [_count_hashes(chunk, _hash_characters), _count_hashes(chunk, _hash_words), match_place_types(chunk)]


def _count_hashes(names: list[list[str]], hash_terms: Callable[[list[str]], list[int]]) -> sparse.csr_array:
    rows = list(map(hash_terms, names))
    columns = np.fromiter(chain.from_iterable(rows), np.int32)
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    counts = sparse.csr_array((np.ones(len(columns), np.float32), columns, offsets), shape=(len(rows), HASH_BUCKETS))
    counts.sum_duplicates()
    return counts.sqrt()


def _hash_characters(words: list[str]) -> list[int]:
    return list(chain.from_iterable(map(_hash_character_ngrams, words)))


@lru_cache(2**16)
def _hash_character_ngrams(word: str) -> list[int]:
    text = f" {word} "
    return _hash_terms(text[end - size : end] for size in CHARACTER_NGRAM_LENGTHS for end in range(size, len(text) + 1))


def _hash_words(words: list[str]) -> list[int]:
    """Hash the words and their pairs. The pairs mark the first and last word, which most often give the type."""
    return _hash_terms([*words, *map(" ".join, pairwise(["^", *words, "$"]))] if words else [])


def _hash_terms(terms: Iterable[str]) -> list[int]:
    return [zlib.crc32(term.encode()) % HASH_BUCKETS for term in terms]


def _normalize_rows(counts: sparse.csr_array, column_weights: np.ndarray, norm: float) -> sparse.csr_array:
    counts.data *= column_weights[counts.indices]
    row_norms = np.sqrt(counts.power(2).sum(axis=1))
    counts.data *= norm / np.repeat(row_norms, np.diff(counts.indptr))
    return counts
