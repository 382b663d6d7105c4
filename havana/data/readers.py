"""Datasets that yield one dictionary of arrays per Parquet row group. Sharding and shuffling are in sharding.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from torch.utils.data import IterableDataset

from havana.data.rows import Rows, to_matrix
from havana.storage.parquet import open_parquet, read_metadata
from havana.storage.paths import StoragePath, map_concurrently


class RowGroup(NamedTuple):
    path: StoragePath
    index_in_file: int
    count_in_file: int


@dataclass(frozen=True)
class RowGroupDataset(IterableDataset[Rows], ABC):
    """Yields the `columns` of each of the `row_groups`, in order."""

    row_groups: Sequence[RowGroup]
    columns: Sequence[str]

    @abstractmethod
    def __iter__(self) -> Iterator[Rows]: ...

    def select_subset(self, row_groups: Sequence[RowGroup], columns: Sequence[str]) -> Self:
        """Return a dataset that reads these row groups and columns of the same table in the same way."""
        return replace(self, row_groups=row_groups, columns=columns)


class PyArrowDataset(RowGroupDataset):
    def __iter__(self) -> Iterator[Rows]:
        for row_group in self.row_groups:
            with open_parquet(row_group.path) as file:
                table = file.read_row_group(row_group.index_in_file, list(self.columns))
            yield {name: to_matrix(table[name].combine_chunks()) for name in self.columns}


@dataclass(frozen=True)
class IndexCachingDataset(RowGroupDataset):
    """Reads `source`, and keeps the results for the column `venues` alone, which every ShardedDataset scans."""

    source: RowGroupDataset
    cache: dict[RowGroup, Rows] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Rows]:
        if list(self.columns) != ["venues"]:
            return iter(self.source.select_subset(self.row_groups, self.columns))
        missing = [row_group for row_group in self.row_groups if row_group not in self.cache]
        self.cache.update(zip(missing, self.source.select_subset(missing, self.columns), strict=True))
        return map(self.cache.__getitem__, self.row_groups)


@dataclass(frozen=True)
class FilteredDataset(RowGroupDataset):
    """The rows of `source` that `predicate` selects. It maps an array of `row_id` values to a boolean mask."""

    source: RowGroupDataset
    predicate: Callable[[np.ndarray], np.ndarray]

    def __iter__(self) -> Iterator[Rows]:
        for rows in self.source.select_subset(self.row_groups, [*self.columns, "row_id"]):
            mask = self.predicate(rows["row_id"][:, 0])
            yield {name: rows[name][mask] for name in self.columns}


@dataclass(frozen=True)
class InMemoryDataset(RowGroupDataset):
    """Yields `rows` as the contents of its single row group."""

    rows: Rows

    def __iter__(self) -> Iterator[Rows]:
        return ({name: self.rows[name] for name in self.columns} for _ in self.row_groups)


def list_row_groups(files: list[StoragePath]) -> list[RowGroup]:
    counts = map_concurrently(lambda path: read_metadata(path).num_row_groups, files)
    return [RowGroup(path, index, count) for path, count in zip(files, counts, strict=True) for index in range(count)]
