"""Per-venue arrays in memory-mapped temporary files, shared by the ranks of a node."""

import os
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from havana.runtime.distributed import DistributedContext

Chunks = Iterable[tuple[np.ndarray | slice, np.ndarray]]  # n venue indices, and their rows with shape (n, width)


def create_mapped_array(shape: tuple[int, int], chunks: Chunks, context: DistributedContext) -> np.ndarray:
    """Return a float32 array with one more row than `shape`: zeros for the padding index, -1.

    This is a collective call. The `chunks` of all ranks of a node fill it: see `take_local_shard`.
    """
    name = f"havana-{context.broadcast_object(secrets.token_hex(16))}-{context.node_rank}"
    path, padded_shape = Path(tempfile.gettempdir(), name), (shape[0] + 1, shape[1])
    try:
        if context.local_rank == 0:
            path.touch(mode=0o600, exist_ok=False)
            _allocate_file(path, padded_shape[0] * padded_shape[1] * np.dtype(np.float32).itemsize)
        context.barrier()
        array = np.asarray(np.memmap(path, np.float32, "r+", shape=padded_shape))
        context.barrier()
    finally:
        path.unlink(missing_ok=True)  # the mapping stays valid, and a killed process leaves no file
    for indices, rows in chunks:
        array[indices] = rows
    context.barrier()
    return array


def _allocate_file(path: Path, byte_count: int) -> None:
    """Reserve the blocks now. On a full disk, a write to a sparse mapping kills the process with SIGBUS."""
    with path.open("rb+") as file:
        file.truncate(byte_count)
        if hasattr(os, "posix_fallocate"):  # not on macOS
            os.posix_fallocate(file.fileno(), 0, byte_count)
