import numpy as np
import pytest
import torch
from torch_geometric.nn import ARMAConv, GATConv

from havana.config.models import HavanaConfig
from havana.config.settings import ViewsConfig
from havana.models import find_model
from havana.models.base import VenueArrays
from havana.models.layers.arma_conv import ArmaConv
from havana.models.layers.gat_conv import GatConv
from havana.models.paper import Havana


def apply_reference_arma(layer, view, x, edge_index, edge_weights):
    reference = ARMAConv(x.shape[1], 4, act=None)
    reference.init_weight.data[0] = layer.neighbours.weights[view]
    reference.root_weight.data[0, 0] = layer.root.weights[view]
    reference.bias.data[:] = layer.bias[view]
    return reference(x, edge_index, edge_weights)


def apply_reference_gat(layer, view, x, edge_index, edge_weights):
    reference = GATConv(x.shape[1], 4)
    reference.lin.weight.data, reference.bias.data = layer.linear.weights[view].T, layer.bias[view].flatten()
    reference.att_dst.data[0, 0], reference.att_src.data[0, 0] = layer.attention[view].T
    return reference(x, edge_index)


@pytest.mark.parametrize(
    ("conv_type", "apply_reference"), [(ArmaConv, apply_reference_arma), (GatConv, apply_reference_gat)]
)
def test_dense_layer_equals_pytorch_geometric(conv_type, apply_reference):
    torch.manual_seed(0)
    layer, features = conv_type([5, 2], 4), [torch.randn(8, 3, 5), torch.randn(8, 3, 2)]
    torch.nn.init.normal_(layer.bias)
    directed = torch.randint(0, 3, (2, 8, 3, 3)) * (torch.rand(2, 8, 3, 3) < 0.4) * (1 - torch.eye(3))
    adjacency = directed + directed.mT
    for view, actual in enumerate(layer(features, adjacency)):
        graph, source, target = adjacency[view].nonzero(as_tuple=True)
        edge_index, edge_weights = 3 * graph + torch.stack([source, target]), adjacency[view, graph, source, target]
        expected = apply_reference(layer, view, features[view].flatten(0, 1), edge_index, edge_weights)
        torch.testing.assert_close(actual.flatten(0, 1), expected)


@pytest.mark.parametrize(
    ("model_name", "expected_layers"),
    [
        ("havana", {"ArmaConv", "GatConv", "SumAggregation", "AttentionAggregation"}),
        ("m-arma", {"ArmaConv", "SumAggregation", "AttentionAggregation"}),
        ("m-gat", {"GatConv", "SumAggregation", "AttentionAggregation"}),
        ("m-no-agg", {"ArmaConv", "GatConv"}),
    ],
)
def test_ablation_omits_its_layers(model_name, expected_layers):
    layers = {type(module).__name__ for module in find_model(model_name)(HavanaConfig(), ViewsConfig(), 7).modules()}
    assert layers & {"ArmaConv", "GatConv", "SumAggregation", "AttentionAggregation"} == expected_layers


@pytest.fixture
def network():
    torch.manual_seed(0)
    return Havana(HavanaConfig(), ViewsConfig(), class_count=7).eval()


def test_parameter_count_is_close_to_paper(network):
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(51_000, rel=0.05)


def test_logits_depend_on_all_ten_matrices_and_not_on_padding(network):
    rng = np.random.default_rng(0)
    edges = np.array([[0, 1, 0, 2, 0, 0, 0, 0, 0]], np.float32)
    rows = dict.fromkeys(Havana.columns, edges) | {"venues": np.array([[0, 1, -1]]), "hours": rng.poisson(1, (1, 144))}
    arrays = VenueArrays(torch.tensor(rng.poisson(3, (3, 48))).float(), None, None)
    inputs = network.build_matrices(network.gather_inputs({k: torch.tensor(v) for k, v in rows.items()}, arrays))
    logits = network.classify_nodes(inputs)[0, :2]

    matrix_names = inputs.keys() - {"node_mask"}
    assert len(matrix_names) == 10
    for name in matrix_names:
        zeroed_inputs = inputs | {name: torch.zeros_like(inputs[name])}
        assert not torch.allclose(network.classify_nodes(zeroed_inputs)[0, :2], logits), name
    for name in ("T_u", "T_f"):
        inputs[name][0, 2] += 5
    torch.testing.assert_close(network.classify_nodes(inputs)[0, :2], logits)
