"""A torchrun script: each rank takes its shard of one global batch, and saves that shard and its gradients."""

import sys
from pathlib import Path

import numpy as np
import torch

from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.models import find_model
from havana.models.stacking import stack_networks
from havana.runtime.distributed import init_distributed
from havana.training.batch_loader import BatchLoader
from havana.training.loop import compute_gradients

NETWORKS = ["havana-plus", "havana", "pgc-nn", "stpa"]


def create_network(views_directory, model_name, context):
    """Return a deterministic network in evaluation mode, its loader, and the labels."""
    config, model_type = Config(model=model_name), find_model(model_name)
    views = Views.open(views_directory, config.views)
    labels = read_labels(views)
    statistics = model_type.compute_statistics(views, config.training)
    torch.manual_seed(0)
    networks = [
        model_type.from_statistics(config.training, config.views, len(labels.classes), statistics) for _ in range(2)
    ]
    network = stack_networks(networks if model_type.is_stackable else networks[:1])
    for parameter in network.parameters():  # some are initialised to 0, which would zero the gradients of others
        parameter.data += 0.05 * torch.randn_like(parameter)
    return network.to(context.device).eval(), BatchLoader(model_type, statistics, views, "pyarrow", context), labels


def gather_batch(network, loader, labels, rows):
    """Return the inputs and the targets of `rows`, on the device."""
    targets = labels.mask_targets(labels.known)
    inputs = loader.gather_inputs(network, rows, loader.prepare_arrays(network, targets[:, None]))
    batch_targets = torch.from_numpy(targets[rows["venues"]]).long().expand(network.member_count, -1, -1)
    return inputs, batch_targets.contiguous().to(loader.context.device)


def collect_gradients(network, loader, labels, rows):
    compute_gradients(loader.context.wrap_ddp(network), *gather_batch(network, loader, labels, rows), loader.context)
    return {name: parameter.grad.cpu() for name, parameter in network.named_parameters()}


def main(views_directory, output_directory):
    with init_distributed() as context:
        for model_name in NETWORKS:
            network, loader, labels = create_network(views_directory, model_name, context)
            # Unlabelled venues are included, so that the ranks have different label counts.
            rows = next(loader.create_shard(np.ones_like(labels.known), 64).iterate_epoch(np.random.default_rng(0)))
            shard = {name: torch.tensor(values) for name, values in rows.items()}
            gradients = collect_gradients(network, loader, labels, rows)
            torch.save((shard, gradients), output_directory / f"{model_name}-{context.rank}.pt")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
