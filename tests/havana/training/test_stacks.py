"""A stack of members computes what its members do alone, whether the rows are resident or streamed."""

import numpy as np
import pytest
import torch

from havana.config.models import HavanaConfig, HavanaPlusConfig
from havana.config.settings import Config
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.models.layers.stacked_noise import StackedDropout, StackedNoise
from havana.models.paper import Havana
from havana.models.plus.network import HavanaPlus
from havana.models.stacking import split_into_stacks, stack_networks
from havana.runtime.devices import CPU
from havana.runtime.distributed import DistributedContext
from havana.training.batch_loader import BatchLoader
from havana.training.loop import compute_gradients
from havana.training.step_budget import choose_batch_size, count_steps


@pytest.fixture(scope="module")
def views(sample_views):
    return Views.open(sample_views)


def create_loader(views):
    return BatchLoader(HavanaPlus, HavanaPlus.compute_statistics(views, None), views, "pyarrow", DistributedContext())


def create_members(loader, labels, heads=1):
    """Return three different networks, and their labels with shape (venues + 1, 3)."""
    torch.manual_seed(0)
    folds = (labels.hash_to_uniform("test") * 3).astype(int)
    targets = np.column_stack([labels.mask_targets(folds != index) for index in range(3)])
    networks = [
        HavanaPlus.from_statistics(
            HavanaPlusConfig(heads=heads), Config().views, len(labels.classes), loader.statistics
        )
        for _ in range(3)
    ]
    for network, own_targets in zip(networks, targets.T, strict=True):
        network.fit_closed_form(loader.features, own_targets)
        network.class_shares.copy_(torch.rand(len(labels.classes)).softmax(dim=0))
        for parameter in network.parameters():
            parameter.data += 0.05 * torch.randn_like(parameter)
    return networks, targets


@pytest.mark.parametrize("heads", [1, 2])
def test_stack_has_gradients_of_its_members(views, heads):
    loader, labels = create_loader(views), read_labels(views)
    networks, targets = create_members(loader, labels, heads)
    rows = next(iter(loader.create_shard(labels.known, 64)))

    def collect_gradients(network, visible_labels):
        inputs = loader.gather_inputs(network, rows, loader.prepare_arrays(network, visible_labels))
        batch_targets = torch.tensor(visible_labels[rows["venues"]]).long().movedim(2, 0)
        compute_gradients(network.eval(), inputs, batch_targets, loader.context)
        return {name: parameter.grad for name, parameter in network.named_parameters()}

    stacked = collect_gradients(stack_networks(networks), targets)
    for index, network in enumerate(networks):
        actual = {name: gradient[index] for name, gradient in stacked.items()}
        torch.testing.assert_close(actual, collect_gradients(network, targets[:, [index]]), rtol=1e-3, atol=1e-6)


def test_streamed_rows_give_predictions_of_resident_rows(views, monkeypatch):
    resident_loader, labels = create_loader(views), read_labels(views)
    monkeypatch.setattr("havana.training.batch_loader.MAX_HOST_TABLE_BYTES", 0)
    loaders = resident_loader, create_loader(views)
    assert [loader.is_streaming for loader in loaders] == [False, True]
    networks, targets = create_members(resident_loader, labels)
    stack = stack_networks(networks)
    torch.testing.assert_close(
        *(each.predict_log_probabilities(stack, labels.known, each.prepare_arrays(stack, targets)) for each in loaders)
    )


@pytest.mark.parametrize("layer", [StackedNoise(1), StackedDropout(0.5)])
def test_noise_is_independent_between_members_and_rows(layer):
    noise = layer(torch.ones(3, 4, 20_000)) - 1
    assert noise.mean().abs() < 0.02
    for samples in (noise[:, 0], noise[0]):
        torch.testing.assert_close(samples.cov(), torch.eye(len(samples)), atol=0.04, rtol=0)


@pytest.mark.parametrize(
    ("network_type", "class_count", "expected"),
    [(HavanaPlus, 7, [5, 5]), (HavanaPlus, 30, [4, 4, 2]), (HavanaPlus, 200, [1] * 10), (Havana, 7, [1] * 10)],
)
def test_stack_size_bounds_members_times_classes(network_type, class_count, expected):
    assert list(map(len, split_into_stacks(range(10), network_type, class_count, CPU))) == expected


@pytest.mark.parametrize(
    ("config", "row_count", "expected_rows", "expected_batch_size"),
    [
        (HavanaPlusConfig(), 500, 17_500, 256),
        (HavanaPlusConfig(), 6000, 66_000, 256),
        (HavanaPlusConfig(), 240_000, 256_000, 512),
        (HavanaPlusConfig(), 6_000_000, 6_000_000, 2560),
        (HavanaConfig(), 6_000_000, 2_560_000, 256),
    ],
)
def test_rows_and_batch_size_follow_the_data(config, row_count, expected_rows, expected_batch_size):
    assert choose_batch_size(config, row_count) == expected_batch_size
    steps_per_epoch = -(-row_count // expected_batch_size)
    trained_rows = count_steps(config, row_count, steps_per_epoch) * row_count / steps_per_epoch
    assert trained_rows == pytest.approx(expected_rows, rel=0.003)
