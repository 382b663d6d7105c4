"""Connects a model to the views: the rows that it reads, and the per-venue arrays that its inputs are gathered from.

Where the arrays fit on the GPU, the inputs are gathered there. Otherwise the same code gathers them on the host, from
memory-mapped files. The rows stay next to the arrays if they fit too, and else they stream from Parquet.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from havana.data.datasets import open_dataset
from havana.data.memory_map import create_mapped_array
from havana.data.readers import FilteredDataset, IndexCachingDataset, InMemoryDataset
from havana.data.resident_table import ResidentTable, measure_row_bytes
from havana.data.rows import Rows, concatenate_rows, take_rows
from havana.data.sharding import ShardedDataset
from havana.data.views import Views
from havana.models.base import Inputs, Statistics, VenueArrays, VenueNetwork
from havana.runtime.devices import CPU, copy_to_device
from havana.runtime.distributed import DistributedContext
from havana.runtime.threads import raise_if_cancelled
from havana.schema import NO_VENUE
from havana.text.features import VenueNames, has_name_statistics

SCORING_BATCH_SIZES = {"cpu": 512, "cuda": 4096}  # rows per rank
MAX_FULL_BATCH_CLASSES = 100  # more classes shrink those batches in proportion
CHUNK_SIZE = 16_384  # venues
MAX_HOST_TABLE_BYTES = 2**27
# For the features, and again for the rows. The labels and the copies take up to 3 times that.
GPU_MEMORY_FRACTION = 0.15


class BatchLoader:
    """Shared by training, validation and prediction. Every `venue_mask` is a boolean array with shape (venues,).

    Args:
        model_type: The model's class, which names the table and builds the venue features.
        statistics: The statistics of the training views.
        views: The views to read.
        reader: "pyarrow" or "petastorm".
        context: The ranks that the rows are sharded over.
    """

    def __init__(
        self,
        model_type: type[VenueNetwork],
        statistics: Statistics,
        views: Views,
        reader: str,
        context: DistributedContext,
    ) -> None:
        self.context, self.statistics = context, statistics
        self.features = model_type.build_venue_features(views, statistics, context)
        self.checkin_counts = views.read_checkin_counts()
        has_names = model_type.has_name_head and has_name_statistics(statistics)
        self.names = VenueNames(views, statistics, context) if has_names else None

        gpu_bytes = context.broadcast_object(GPU_MEMORY_FRACTION * context.get_gpu_memory_bytes())
        is_on_gpu = model_type.gathers_on_device and self.features.nbytes < gpu_bytes
        self.gather_device = context.device if is_on_gpu else CPU
        self._feature_tensor = torch.from_numpy(self.features).to(self.gather_device)
        self._dataset, self._table = open_dataset(views, model_type.table, model_type.columns, reader), None
        table_bytes = views.manifest["tables"][model_type.table] * measure_row_bytes(self._dataset)
        if 0 < table_bytes <= (gpu_bytes if is_on_gpu else MAX_HOST_TABLE_BYTES):
            self._table = ResidentTable(self._dataset, self.gather_device)
            self._dataset = self._table.index
        else:
            self._dataset = IndexCachingDataset(self._dataset.row_groups, self._dataset.columns, self._dataset)

    @property
    def is_streaming(self) -> bool:
        return self._table is None

    def append_features(self, columns: np.ndarray) -> Self:
        """Return a loader whose venue features end with `columns`, of shape (venues, n). A collective call."""
        loader, parts = copy(self), (self.features, columns)
        loader._feature_tensor = self._create_array(
            sum(part.shape[1] for part in parts),
            lambda venues: torch.from_numpy(np.hstack([part[venues] for part in parts])),
        )
        loader.features = loader._feature_tensor.cpu().numpy()
        return loader

    def filter_rows(self, predicate: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Return a loader for the rows that `predicate` selects. It maps `row_id` values to a boolean mask."""
        loader = copy(self)
        loader._dataset = FilteredDataset(self._dataset.row_groups, self._dataset.columns, self._dataset, predicate)
        return loader

    def preload_rows(self, venue_mask: np.ndarray) -> Self:
        """Return a loader for the rows that contain a selected venue, which are read now and kept in memory."""
        padded_mask, loader = np.append(venue_mask, False), copy(self)
        rows = concatenate_rows([take_rows(rows, padded_mask[rows["venues"]].max(axis=1)) for rows in self._dataset])
        loader._dataset = InMemoryDataset(self._dataset.row_groups[:1], self._dataset.columns, rows)
        return loader

    def create_shard(self, venue_mask: np.ndarray, batch_size: int) -> ShardedDataset:
        """Return this rank's shard of the rows that contain a selected venue. `batch_size` is over all ranks."""
        return ShardedDataset(self._dataset, venue_mask, batch_size, self.context.rank, self.context.world_size)

    def prepare_arrays(
        self,
        network: VenueNetwork,
        visible_labels: np.ndarray,
        adjust_priors: Callable[[Tensor, slice], Tensor] | None = None,
    ) -> VenueArrays:
        """Return the arrays from which `network`, on the context's device, gathers. A collective call.

        Args:
            network: The network to gather for.
            visible_labels: The results of `Labels.mask_targets`, with shape (venues + 1, 1 or members).
            adjust_priors: Maps the network's prior probabilities for a range of venues to those that it is to use.
        """
        labels = torch.from_numpy(visible_labels).to(self.gather_device).expand(-1, network.member_count)
        if not network.uses_prior_probabilities:
            return VenueArrays(self._feature_tensor, labels, torch.empty(0))

        def compute_chunk(venues: slice) -> Tensor:
            priors = network.compute_prior_probabilities(self._feature_tensor[venues].to(self.context.device))
            priors = adjust_priors(priors, venues) if adjust_priors else priors
            encoded_labels = network.encode_labels(labels[venues].to(priors.device), priors)
            return torch.cat([encoded_labels.flatten(1), priors.flatten(1)], dim=1).to(self.gather_device)

        widths = [network.member_count * width for width in (network.class_count + 1, network.class_count)]
        parts = self._create_array(sum(widths), compute_chunk).split(widths, dim=1)
        return VenueArrays(self._feature_tensor, *(part.unflatten(1, (network.member_count, -1)) for part in parts))

    def gather_inputs(self, network: VenueNetwork, rows: Rows, arrays: VenueArrays) -> Inputs:
        """Return the network's inputs on the context's device, for a batch of `create_shard`."""
        raise_if_cancelled()
        batch = {name: copy_to_device(torch.from_numpy(values), self.gather_device) for name, values in rows.items()}
        inputs = network.gather_inputs(self._table.look_up_rows(batch) if self._table else batch, arrays)
        return {name: copy_to_device(tensor, self.context.device) for name, tensor in inputs.items()}

    def iterate_inputs(
        self, network: VenueNetwork, venue_mask: np.ndarray, arrays: VenueArrays
    ) -> Iterator[tuple[np.ndarray, Inputs]]:
        """Yield the column `venues` and the inputs of each batch of this rank's rows that contain a selected venue."""
        batch_size = SCORING_BATCH_SIZES[self.context.device.type] // (
            1 + network.class_count // MAX_FULL_BATCH_CLASSES
        )
        shard = self.create_shard(venue_mask, batch_size * self.context.world_size)
        return iter(create_data_loader(shard, lambda rows: (rows["venues"], self.gather_inputs(network, rows, arrays))))

    @torch.no_grad()
    def predict_log_probabilities(self, network: VenueNetwork, venue_mask: np.ndarray, arrays: VenueArrays) -> Tensor:
        """Return shape (members, selected venues, classes), averaged over the rows with a venue, on all ranks."""
        output_indices = np.append(np.where(venue_mask, np.cumsum(venue_mask) - 1, NO_VENUE), NO_VENUE)
        totals = torch.zeros(network.member_count, int(venue_mask.sum()), network.class_count)
        row_counts = torch.zeros(totals.shape[1], 1)
        for venues, inputs in self.iterate_inputs(network.eval(), venue_mask, arrays):
            indices = torch.from_numpy(output_indices[venues.ravel()])
            logits = network.compute_logits(inputs).reshape(network.member_count, len(indices), -1)
            is_selected = indices != NO_VENUE
            totals.index_add_(1, indices[is_selected], logits.log_softmax(dim=2).cpu()[:, is_selected])
            row_counts.index_add_(0, indices[is_selected], torch.ones(int(is_selected.sum()), 1))
        return (self.context.all_reduce_sum(totals) / self.context.all_reduce_sum(row_counts)).log_softmax(dim=2)

    def _create_array(self, width: int, compute_chunk: Callable[[slice], Tensor]) -> Tensor:
        """Return shape (venues + 1, width) on the gathering device. The last row is 0."""
        venue_count = len(self.checkin_counts)
        if self.gather_device == CPU:
            ranges = self.context.take_local_shard(self._split_venues())
            chunks = ((venues, compute_chunk(venues).numpy()) for venues in ranges)
            return torch.from_numpy(create_mapped_array((venue_count, width), chunks, self.context))
        array = torch.zeros(venue_count + 1, width, device=self.gather_device)
        for venues in self._split_venues():
            array[venues] = compute_chunk(venues)
        return array

    def _split_venues(self) -> list[slice]:
        venue_count = len(self.checkin_counts)
        return [slice(start, min(start + CHUNK_SIZE, venue_count)) for start in range(0, venue_count, CHUNK_SIZE)]


def create_data_loader(dataset: IterableDataset[Rows], collate_batch: Callable[[Any], Any]) -> DataLoader[Any]:
    """Return a DataLoader that applies `collate_batch` to each batch of an already batched `dataset`."""
    # Without its own generator, a DataLoader draws from the global one while another thread initialises weights.
    return DataLoader(dataset, batch_size=None, collate_fn=collate_batch, generator=torch.Generator())
