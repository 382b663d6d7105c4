"""Sharding, shuffling and batching of rows. Batches hold venue indices; features are gathered after these datasets."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from math import ceil

import numpy as np
from torch.utils.data import IterableDataset

from havana.data.readers import RowGroupDataset
from havana.data.rows import Rows, concatenate_rows, count_rows, pad_rows, take_rows
from havana.runtime.threads import prefetch

SHUFFLE_BUFFER_ROWS = 16_384  # mixes about 20 row groups, each of which may hold only one fold of one area


class ShardedDataset(IterableDataset[Rows]):
    """One rank's shard of the rows that contain a selected venue, in batches.

    An epoch concatenates the rows and gives each rank a contiguous shard of equal length, so all ranks take the same
    number of steps, however few or uneven the row groups are. Padding rows, which contain no venue and add nothing to
    the loss, fill the last shards.

    Args:
        source: The table. Its column `venues` lists each row's venue indices.
        venue_mask: Boolean array with shape (venues,).
        batch_size: Maximum number of rows per step, summed over all ranks.
        rank: The index of the shard.
        world_size: The number of shards.
    """

    def __init__(
        self, source: RowGroupDataset, venue_mask: np.ndarray, batch_size: int, rank: int = 0, world_size: int = 1
    ) -> None:
        self._source, self._rank = source, rank
        self._venue_mask = np.append(venue_mask, False)  # the last entry is for NO_VENUE
        rows_per_venue, rows_per_group = np.zeros(len(self._venue_mask), np.int32), []
        for rows in source.select_subset(source.row_groups, ["venues"]):
            np.add.at(rows_per_venue, rows["venues"], 1)
            rows_per_group.append(self._compute_row_mask(rows).sum())
        self._rows_per_group = np.array(rows_per_group, np.int64)
        self.rows_per_venue = rows_per_venue[:-1]  # over the whole table
        self.row_count = int(self._rows_per_group.sum())  # over all shards
        self._shard_size = ceil(self.row_count / world_size)
        self.steps_per_epoch = ceil(self._shard_size / ceil(batch_size / world_size))

    @property
    def max_batch_size(self) -> int:
        """The number of rows in this rank's largest batch."""
        return ceil(self._shard_size / self.steps_per_epoch)

    def __iter__(self) -> Iterator[Rows]:
        return self.iterate_epoch()

    def iterate_epoch(self, rng: np.random.Generator | None = None) -> Iterator[Rows]:
        """Yield one epoch's batches, shuffled if `rng` is given. It must be in the same state on every rank."""

        def create_order(length: int) -> np.ndarray:
            return rng.permutation(length) if rng else np.arange(length)

        buffers = prefetch(_fill_buffers(self._read_shard(create_order(len(self._source.row_groups)))))
        buffer, unread_indices = Rows(), np.empty(0, int)
        for step in range(self.steps_per_epoch):
            # Batch sizes differ by at most 1, because a small last batch would give a noisy gradient.
            batch_size = len(range(step, self._shard_size, self.steps_per_epoch))
            chunks: list[Rows] = []
            while missing_count := batch_size - sum(map(count_rows, chunks)):
                if not len(unread_indices):
                    buffer = next(buffers, {}) or self._create_padding_rows(batch_size)
                    unread_indices = create_order(count_rows(buffer))
                chunks.append(take_rows(buffer, unread_indices[:missing_count]))
                unread_indices = unread_indices[missing_count:]
            yield concatenate_rows(chunks)

    def _read_shard(self, group_order: np.ndarray) -> Iterator[Rows]:
        group_ends = np.cumsum(self._rows_per_group[group_order])
        group_starts = group_ends - self._rows_per_group[group_order]
        shard_start, shard_end = self._rank * self._shard_size, (self._rank + 1) * self._shard_size
        overlaps_shard = np.maximum(group_starts, shard_start) < np.minimum(group_ends, shard_end)
        row_groups = [self._source.row_groups[index] for index in group_order[overlaps_shard]]
        dataset = self._source.select_subset(row_groups, self._source.columns)
        for start, rows in zip(group_starts[overlaps_shard], dataset, strict=True):
            indices = np.flatnonzero(self._compute_row_mask(rows))
            yield take_rows(rows, indices[max(shard_start - start, 0) : shard_end - start])

    def _compute_row_mask(self, rows: Rows) -> np.ndarray:
        return self._venue_mask[rows["venues"]].max(axis=1)

    def _create_padding_rows(self, row_count: int) -> Rows:
        (template,) = self._source.select_subset(self._source.row_groups[:1], self._source.columns)
        return pad_rows(take_rows(template, np.empty(0, int)), row_count)


@dataclass(frozen=True)
class TrainingDataset(IterableDataset[Rows]):
    """The batches of steps `start_step` to `end_step` - 1, over as many shuffled epochs of `shard` as that takes.

    An epoch's order depends only on `seed` and its index, so a step number is all that a checkpoint needs.
    """

    shard: ShardedDataset
    seed: tuple[int, ...]
    start_step: int
    end_step: int

    def __iter__(self) -> Iterator[Rows]:
        first_epoch, offset = divmod(self.start_step, self.shard.steps_per_epoch)
        epochs = (self.shard.iterate_epoch(np.random.default_rng([*self.seed, epoch])) for epoch in count(first_epoch))
        return islice(chain.from_iterable(epochs), offset, offset + self.end_step - self.start_step)


def _fill_buffers(chunks: Iterable[Rows]) -> Iterator[Rows]:
    """Concatenate `chunks` into shuffle buffers. All but the last have at least SHUFFLE_BUFFER_ROWS rows."""
    pending: list[Rows] = []
    for chunk in chunks:
        pending.append(chunk)
        if sum(map(count_rows, pending)) >= SHUFFLE_BUFFER_ROWS:
            buffer, pending = concatenate_rows(pending), []  # release the chunks before yielding
            yield buffer
    if pending:
        yield concatenate_rows(pending)
