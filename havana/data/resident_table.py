"""A training table that is kept whole on a device, so that a batch is a list of positions instead of a copy."""

import numpy as np
import torch
from torch import Tensor

from havana.data.readers import InMemoryDataset, RowGroupDataset
from havana.data.rows import concatenate_rows, count_rows

POSITION = "position"


class ResidentTable:
    """Reads all of `source`. `index` then stands in for it, with the columns `venues` and POSITION."""

    def __init__(self, source: RowGroupDataset, device: torch.device) -> None:
        index_chunks, chunks = [], []
        for rows in source.select_subset(source.row_groups, [*source.columns, "row_id"]):
            index_chunks.append({"venues": rows.pop("venues"), "row_id": rows.pop("row_id")})
            chunks.append({name: torch.tensor(values, device=device) for name, values in rows.items()})
        self._columns = {name: torch.cat([chunk.pop(name) for chunk in chunks]) for name in list(chunks[0])}
        index = concatenate_rows(index_chunks)
        index[POSITION] = np.arange(count_rows(index))[:, None]
        self.index = InMemoryDataset(source.row_groups[:1], ["venues", POSITION], index)

    def look_up_rows(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return all columns of the source for a batch of `index`, which must be on the table's device."""
        positions = batch[POSITION][:, 0]
        return {"venues": batch["venues"]} | {
            name: column.index_select(0, positions) for name, column in self._columns.items()
        }


def measure_row_bytes(source: RowGroupDataset) -> int:
    """Return the size of one decoded row of `source`."""
    first_group = source.select_subset(source.row_groups[:1], source.columns)
    return sum(values[:1].nbytes for rows in first_group for values in rows.values())
