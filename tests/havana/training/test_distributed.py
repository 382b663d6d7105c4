import json

import numpy as np
import pytest
import torch

from havana.data.readers import list_row_groups
from havana.runtime.distributed import DistributedContext
from tests.commands import run_command
from tests.havana.training import rank_gradients
from tests.havana.training.rank_gradients import NETWORKS, collect_gradients, create_network

pytestmark = pytest.mark.long


def test_two_ranks_give_gradients_of_one_process(sample_views, tmp_path):
    run_command(f"torchrun --standalone --nproc-per-node 2 {rank_gradients.__file__} {sample_views} {tmp_path}")
    for model_name in NETWORKS:
        shards, gradients = zip(*(torch.load(tmp_path / f"{model_name}-{rank}.pt") for rank in range(2)), strict=True)
        network, loader, labels = create_network(sample_views, model_name, DistributedContext())
        label_counts = {(labels.mask_targets(labels.known)[shard["venues"]] >= 0).sum() for shard in shards}
        assert len(label_counts) == 2

        batch = {column: np.concatenate([shard[column] for shard in shards]) for column in shards[0]}
        expected = collect_gradients(network, loader, labels, batch)
        assert sum(gradient.abs().max() > 1e-6 for gradient in expected.values()) > 0.7 * len(expected)
        for rank in range(2):
            torch.testing.assert_close(gradients[rank], expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "table"), [pytest.param("havana", "user_graphs", marks=pytest.mark.slow), ("havana-plus", "venue_rows")]
)
def test_training_finishes_with_more_ranks_than_row_groups(sample_views, tmp_path, model, table):
    assert len(list_row_groups(list(sample_views.glob(f"{table}/*/*.parquet")))) < 4
    (tmp_path / "config.yaml").write_text(
        "havana: {max_steps: 25}\nhavana_plus: {transfer: false, max_steps: 25, members: 2}"
    )
    flags = f"--views {sample_views} --output {tmp_path} --config {tmp_path}/config.yaml --model {model}"
    result = run_command(f"torchrun --standalone --nproc-per-node 4 havana/train.py {flags}")
    assert result.stderr.count("4 ranks") == 1
    assert json.loads((tmp_path / "metrics.json").read_text())["held_out_venues"] > 50


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("model", ["havana-plus", "havana"])
def test_training_uses_available_gpu(sample_views, tmp_path, model):
    flags = f"--views {sample_views} --output {tmp_path} --model {model}"
    assert "(cuda, 1 rank)" in run_command(f"torchrun --standalone havana/train.py {flags}").stderr
    assert json.loads((tmp_path / "metrics.json").read_text())["macro_f1"] > 0.25
