"""Encodes each distinct name of the views once, over all ranks, and caches the result beside the views."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.numpy import load, save

from havana.common.venue_hashes import hash_venue_ids
from havana.data.views import Views
from havana.errors import UserError, log, translate_os_errors
from havana.runtime.distributed import DistributedContext
from havana.schema import EMBEDDING_CACHE
from havana.storage.paths import StoragePath, write_atomically
from havana.text.encoder import TextEncoder


def embed_names(views: Views, names: pa.Array, encoder: TextEncoder, context: DistributedContext) -> np.ndarray:
    """Return float16 embeddings with shape (names, width) for the distinct `names` of `views`. A collective call."""
    path = views.directory / EMBEDDING_CACHE / f"{encoder.sha256[:20]}.safetensors"
    keys = hash_venue_ids(names)
    cache = context.broadcast_object(_read_cache(path) if context.rank == 0 else None)
    _, indices, cached_indices = np.intersect1d(keys, cache["keys"] if cache else keys[:0], return_indices=True)
    parts = [(indices, cache["embeddings"][cached_indices])] if cache else []
    if len(missing := np.setdiff1d(np.arange(len(names)), indices)):
        log.info("encoding %s names with %s (%s)", f"{len(missing):,}", encoder.name, context.device.type)
        shard = missing[context.rank :: context.world_size]
        parts += context.all_gather_object((shard, encoder.encode(names.take(shard).to_pylist(), context.device)))

    embeddings = np.empty((len(names), parts[0][1].shape[1]), np.float16)
    for part_indices, part_embeddings in parts:
        embeddings[part_indices] = part_embeddings
    # Rewriting also drops the names that have left the views.
    if context.rank == 0 and not (cache and np.array_equal(keys, cache["keys"])):
        with suppress(OSError):  # the views may be read-only
            write_atomically(path, save({"keys": keys, "embeddings": embeddings}))
    return embeddings


def _read_cache(path: StoragePath) -> dict[str, np.ndarray] | None:
    with suppress(OSError, UserError, SafetensorError), translate_os_errors():  # raises on a transient error
        return load(path.read_bytes())
    return None
