"""A torchrun script: each rank reads one epoch of both training tables with each reader, and saves its rows."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import torch

from havana.data.datasets import open_dataset
from havana.data.rows import concatenate_rows
from havana.data.sharding import ShardedDataset
from havana.data.views import Views
from havana.models import find_model
from havana.runtime.distributed import init_distributed


def main(output_directory, *views_directories):
    with init_distributed() as context:
        for directory, name, reader in product(views_directories, ("havana", "havana-plus"), ("pyarrow", "petastorm")):
            views, model_type = Views.open(directory), find_model(name)
            dataset = open_dataset(views, model_type.table, ["row_id", *model_type.columns], reader)
            shard = ShardedDataset(dataset, np.ones(views.venue_count, bool), 96, context.rank, context.world_size)
            batches = []
            for rows in shard.iterate_epoch(np.random.default_rng(0)):
                context.all_reduce_sum(torch.ones(1))  # as in DDP, so that unequal step counts would hang
                batches.append(rows)
            path = output_directory / f"{directory.name}-{model_type.table}-{reader}-{context.rank}.npz"
            np.savez(path, **concatenate_rows(batches))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
