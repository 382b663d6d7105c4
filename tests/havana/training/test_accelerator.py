"""The requirements of the CUDA path. The file uses no fixture, so `pytest --noconftest` runs it without Spark."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from havana.config.settings import Config
from havana.data.rows import pad_rows
from havana.runtime.cuda_graphs import capture_cuda_graphs
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.runtime.random_state import seed_thread
from havana.training.loop import compute_gradients
from havana.training.member import train_members
from havana.training.predictor import EnsemblePredictor
from tests.havana.training.rank_gradients import NETWORKS, create_network, gather_batch

SAMPLE_VIEWS = Path(__file__).parents[2] / "data" / "sample_views"
requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def prepare_first_step(model_name, context):
    network, loader, labels = create_network(SAMPLE_VIEWS, model_name, context)
    rows = next(loader.create_shard(labels.known, 64).iterate_epoch(np.random.default_rng(0)))
    return network, *gather_batch(network, loader, labels, rows)


@pytest.mark.parametrize("model_name", NETWORKS)
def test_step_reads_no_tensor_value(model_name):
    """Meta tensors have no values, so any operation that would synchronise with a GPU fails on them."""
    network, inputs, targets = prepare_first_step(model_name, DistributedContext())
    inputs = {name: tensor.to("meta") for name, tensor in inputs.items()}
    compute_gradients(network.to("meta").train(), inputs, targets.to("meta"), DistributedContext())
    assert all(parameter.grad.is_meta for parameter in network.parameters())


@requires_gpu
@pytest.mark.parametrize("model_name", NETWORKS)
def test_cuda_graph_gives_gradients_of_eager_step_for_a_new_batch(model_name):
    context = DistributedContext(device=select_device())
    network, loader, labels = create_network(SAMPLE_VIEWS, model_name, context)
    shard = loader.create_shard(labels.known, 64)
    first, second = (
        gather_batch(network, loader, labels, pad_rows(rows, shard.max_batch_size)) for rows in islice(shard, 2)
    )

    def collect_gradients(seed):
        network.zero_grad()
        torch.manual_seed(seed)
        compute_gradients(network.train(), *second, context)
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    with seed_thread(0, context.device), capture_cuda_graphs(network, first):
        replayed, other_noise = collect_gradients(1), collect_gradients(2)
    torch.testing.assert_close(replayed, collect_gradients(1), rtol=1e-3, atol=1e-5)
    assert not torch.allclose(replayed, other_noise, rtol=1e-3, atol=1e-5)


@requires_gpu
@pytest.mark.parametrize("model_name", NETWORKS)
def test_step_does_not_synchronise_with_gpu(model_name):
    context = DistributedContext(device=select_device())
    network, inputs, targets = prepare_first_step(model_name, context)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = compute_gradients(network.train(), inputs, targets, context)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@requires_gpu
@pytest.mark.parametrize("model_name", ["havana-plus", "havana"])
@pytest.mark.parametrize("fits_on_gpu", [True, False])
def test_member_trained_on_gpu_learns_and_predicts_as_on_cpu(model_name, fits_on_gpu, monkeypatch):
    if not fits_on_gpu:
        monkeypatch.setattr("havana.training.batch_loader.GPU_MEMORY_FRACTION", 0)
        monkeypatch.setattr("havana.training.batch_loader.MAX_HOST_TABLE_BYTES", 0)
    _, gpu_loader, labels = create_network(SAMPLE_VIEWS, model_name, DistributedContext(device=select_device()))
    _, cpu_loader, _ = create_network(SAMPLE_VIEWS, model_name, DistributedContext())
    held_out = labels.known & (labels.hash_to_uniform("test") < 0.3)
    config = Config(model=model_name).with_training({"min_steps": 150, "max_steps": 150})
    label_masks = dict.fromkeys(range(1 + (model_name == "havana-plus")), labels.known & ~held_out)
    members = train_members(gpu_loader, labels, label_masks, config)

    def predict_held_out(predictor):
        return predictor.predict(held_out, predictor.compute_first_pass(np.ones_like(held_out)))

    predictor = EnsemblePredictor(members, gpu_loader, labels, labels.keys, label_scarcity=0.5)
    on_gpu, on_cpu = predict_held_out(predictor), predict_held_out(replace(predictor, loader=cpu_loader))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-3)
    majority_fraction = np.bincount(labels.targets[held_out]).max() / held_out.sum()
    assert (on_gpu.argmax(axis=1) == labels.targets[held_out]).mean() > majority_fraction
