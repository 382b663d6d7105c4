"""A dataset that reads its row groups with one Petastorm reader.

`make_batch_reader` accepts no list of row groups, and converts a list column row by row. So this module extends the
classes behind it, whose private methods are those of the pinned version.
"""

import warnings
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import IO, Any

import pyarrow.parquet as pq
from petastorm.arrow_reader_worker import ArrowReaderWorker
from petastorm.reader import Reader
from petastorm.workers_pool.dummy_pool import DummyPool
from pyarrow.filesystem import FileSystem

from havana.data.readers import RowGroupDataset
from havana.data.rows import Rows, to_matrix
from havana.storage.parquet import open_for_arrow
from havana.storage.paths import StoragePath

# Petastorm uses deprecated pyarrow APIs.
warnings.filterwarnings("ignore", category=FutureWarning, module="petastorm|pyarrow")


class _AliasFileSystem(FileSystem):
    """Serves files under plain names. Petastorm requires pyarrow's legacy file system API, which has no S3 support."""

    def __init__(self, paths_by_name: Mapping[str, StoragePath]) -> None:
        self._paths_by_name = paths_by_name

    def isdir(self, name: str) -> bool:
        return False

    def isfile(self, name: str) -> bool:
        return True

    def open(self, name: str, mode: str = "rb") -> IO[bytes]:
        return open_for_arrow(self._paths_by_name[name])


class _MatrixWorker(ArrowReaderWorker):
    def _load_rows(self, file: pq.ParquetFile, piece: Any, _: object) -> Rows:
        table = file.read_row_group(piece.row_group, list(self._schema.fields))
        return {name: to_matrix(table[name].combine_chunks()) for name in table.column_names}


class _OrderedReader(Reader):
    """Yields the row groups of `dataset` in its order."""

    def __init__(self, dataset: RowGroupDataset) -> None:
        group_counts = {group.path: group.count_in_file for group in dataset.row_groups}
        offsets = dict(zip(group_counts, accumulate(group_counts.values(), initial=0), strict=False))
        self._piece_indices = [offsets[group.path] + group.index_in_file for group in dataset.row_groups]
        paths = {f"/{index:09}.parquet": path for index, path in enumerate(group_counts)}
        super().__init__(
            _AliasFileSystem(paths),
            list(paths),
            schema_fields=list(dataset.columns),
            reader_pool=DummyPool(),  # ShardedDataset already prefetches
            worker_class=_MatrixWorker,
            is_batched_reader=True,
        )

    def _create_ventilator(self, *_: object) -> None:
        """Queue all work at once. A ventilator's thread would make the pool sleep whenever it falls behind."""
        for index in self._piece_indices:
            self._workers_pool.ventilate(index, worker_predicate=None, shuffle_row_drop_partition=(0, 1))


class PetastormDataset(RowGroupDataset):
    def __iter__(self) -> Iterator[Rows]:
        if self.row_groups:  # the pool has no thread to stop
            for batch in _OrderedReader(self):
                yield {name: getattr(batch, name) for name in self.columns}
