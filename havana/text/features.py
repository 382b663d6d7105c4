"""The features of the names in one set of views, under the vocabulary and the encoder of a model."""

import json
from dataclasses import asdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.text.embeddings import embed_names
from havana.text.encoder import TextEncoder
from havana.text.hashed_features import Vocabulary

EMBEDDING_NORM = 0.7  # see the norms in hashed_features.py
CHUNK_SIZE = 32_768  # venues

# The names of the arrays in a model's statistics.safetensors. The last two exist only with an encoder.
COLUMNS, INVERSE_FREQUENCIES, ENCODER, MEAN_EMBEDDING = (
    f"names.{key}" for key in ("columns", "inverse_frequencies", "encoder", "mean_embedding")
)


class FeatureMatrix(NamedTuple):
    """A matrix with one row per venue, in two blocks of columns."""

    sparse: sparse.csr_array
    dense: np.ndarray

    def take(self, rows: np.ndarray) -> "FeatureMatrix":
        """Return the `rows`, which are indices or a boolean mask."""
        return FeatureMatrix(self.sparse[rows], self.dense[rows])


def compute_name_statistics(
    views: Views, encoder: TextEncoder | None, context: DistributedContext
) -> dict[str, np.ndarray]:
    """Return the label-free arrays that `VenueNames` reads from a model's statistics. A collective call."""
    names = _read_names(views).drop_null()
    vocabulary = Vocabulary.fit(names.to_pylist())
    statistics = {COLUMNS: vocabulary.columns, INVERSE_FREQUENCIES: vocabulary.inverse_frequencies}
    if encoder is None:
        return statistics
    mean_embedding = _embed_distinct_names(views, encoder, context).mean(axis=0, dtype=np.float64)
    return statistics | record_encoder(encoder) | {MEAN_EMBEDDING: mean_embedding.astype(np.float32)}


def has_name_statistics(statistics: dict[str, np.ndarray]) -> bool:
    """Return whether the model with these `statistics` was trained with names."""
    return COLUMNS in statistics


def record_encoder(encoder: TextEncoder) -> dict[str, np.ndarray]:
    """Return the entry of a model's statistics that `get_encoder` reads."""
    return {ENCODER: np.frombuffer(json.dumps(asdict(encoder)).encode(), np.uint8)}


def get_encoder(statistics: dict[str, np.ndarray]) -> TextEncoder | None:
    """Return the encoder that a model's `statistics` record, if any."""
    return TextEncoder(**json.loads(statistics[ENCODER].tobytes())) if ENCODER in statistics else None


class VenueNames:
    """The names of the venues in `views`, which may have none. Creating it is a collective call.

    Args:
        views: The views to read.
        statistics: A model's statistics, which include the result of `compute_name_statistics`.
        context: The ranks that share the encoding.
    """

    def __init__(self, views: Views, statistics: dict[str, np.ndarray], context: DistributedContext) -> None:
        self.names = _read_names(views)
        self.has_name: np.ndarray = self.names.is_valid().to_numpy(zero_copy_only=False)
        self.vocabulary = Vocabulary(statistics[COLUMNS], statistics[INVERSE_FREQUENCIES])
        self._mean_embedding = statistics.get(MEAN_EMBEDDING, np.empty(0, np.float32))
        distinct_names = self.names.dictionary_encode()
        self._name_indices = distinct_names.indices.fill_null(0).to_numpy()
        self._encoder = get_encoder(statistics)
        if views.has_names and self._encoder:
            self._embeddings = _embed_distinct_names(views, self._encoder, context)
        else:
            self._embeddings = np.zeros((len(distinct_names.dictionary) + 1, len(self._mean_embedding)), np.float16)

    def compute_features(self, venues: np.ndarray) -> FeatureMatrix:
        """Return the hashed features and the embeddings of the indices `venues`. An unnamed venue has zeros."""
        embeddings = self._embeddings[self._name_indices[venues]]
        for start in range(0, len(venues), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            embeddings[chunk] = _normalize_embeddings(
                (embeddings[chunk] - self._mean_embedding) * self.has_name[venues[chunk], None]
            )
        return FeatureMatrix(self.vocabulary.transform(self.names.take(venues).fill_null("").to_pylist()), embeddings)

    def compute_phrase_features(self, phrases: list[str]) -> FeatureMatrix:
        """Return the same features for `phrases`. They are centred on their own mean, as they are not names."""
        embeddings = _embed_phrases(tuple(phrases), self._encoder) if self._encoder else np.zeros((len(phrases), 0))
        centred = embeddings - embeddings.mean(axis=0, dtype=np.float32)
        return FeatureMatrix(self.vocabulary.transform(phrases), _normalize_embeddings(centred))


def cache_embeddings(views: Views, encoder: TextEncoder, context: DistributedContext) -> None:
    """Encode the names of `views`, so that other processes find them in the cache. A collective call."""
    _embed_distinct_names(views, encoder, context)


def _normalize_embeddings(centred: np.ndarray) -> np.ndarray:
    return EMBEDDING_NORM * centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-3)


@lru_cache(1)  # each trial of an evaluation has the same phrases
def _embed_phrases(phrases: tuple[str, ...], encoder: TextEncoder) -> np.ndarray:
    return encoder.encode(list(phrases), torch.device("cpu"))


@lru_cache(1)  # training and prediction both need them, and read-only views have no cache
def _embed_distinct_names(views: Views, encoder: TextEncoder, context: DistributedContext) -> np.ndarray:
    return embed_names(views, _read_names(views).dictionary_encode().dictionary, encoder, context)


def _read_names(views: Views) -> pa.Array:
    if not views.has_names:
        return pa.nulls(views.venue_count, pa.string())
    return views.read_venues("name")["name"].combine_chunks()
