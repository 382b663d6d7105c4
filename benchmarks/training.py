"""Measures the trainer. It needs only stored views, imports neither Spark nor Dask, and uses a GPU if there is one.

Each timed run is a new process, and includes the start of CUDA's libraries and the capture of CUDA graphs.
"""

import os
import re
import subprocess
import sys
import time
from argparse import ArgumentParser, Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import nn
from torch_geometric.nn import ARMAConv, GATConv

from havana.config.models import MODEL_CONFIGS, HavanaConfig
from havana.config.settings import Config
from havana.cross_validation.trials import ALL_STATES, Trial, run_trial
from havana.data.labels import TEST_FOLDS, Labelling, read_labels
from havana.data.views import Views
from havana.metrics.scores import compute_macro_f1
from havana.models import MODELS, find_model
from havana.models.layers.arma_conv import ArmaConv
from havana.models.paper import Havana
from havana.runtime.devices import select_device
from havana.runtime.distributed import DistributedContext
from havana.training.batch_loader import BatchLoader
from havana.training.member import train_members

ROOT = Path(__file__).parents[1]
SEED_COUNT = 3  # macro F1 varies more between seeds than between the two implementations
MEMBER_LOG_LINE = re.compile(r"members? .* steps \(")


class StockConvBlock(nn.Module):
    """`ConvBlock`, with one PyTorch Geometric convolution per view and layer."""

    def __init__(self, conv_type, in_channels, channels, dropout):
        super().__init__()
        create_conv = partial(ARMAConv, act=None) if conv_type is ArmaConv else GATConv
        self.views = nn.ModuleList(
            nn.ModuleList([create_conv(width, channels), create_conv(channels, channels)]) for width in in_channels
        )
        self.uses_edge_weights, self.dropout = conv_type is ArmaConv, nn.Dropout(dropout)

    def forward(self, features, adjacencies):
        outputs = []
        for (first, second), x, adjacency in zip(self.views, features, adjacencies, strict=True):
            graph, source, target = adjacency.nonzero(as_tuple=True)
            edges = [graph * x.shape[1] + torch.stack([source, target])]
            edges += [adjacency[graph, source, target]] if self.uses_edge_weights else []
            hidden = self.dropout(first(x.flatten(0, 1), *edges).relu())
            outputs.append(second(hidden, *edges).view(*x.shape[:2], -1))
        return torch.stack(outputs)


class StockHavana(Havana):
    has_static_shapes = False

    def __init__(self, config, views, class_count):
        super().__init__(config, views, class_count)
        self.blocks = nn.ModuleList(
            StockConvBlock(conv_type, self.feature_widths, config.channels, config.dropout)
            for conv_type in self.conv_types
        )


MODELS["stock"], MODEL_CONFIGS["stock"] = f"{__name__}:StockHavana", HavanaConfig


def time_training(checkout: Path, views: Path, launcher: list[str], **variables: str) -> tuple[float, float]:
    """Run the train.py of `checkout`. Returns the seconds from its "training" line to its last step, and in total."""
    environment = os.environ | variables | {"PYTHONPATH": f"{checkout}:{os.environ.get('PYTHONPATH', '')}"}
    with TemporaryDirectory() as output:
        command = [sys.executable, *launcher, checkout / "havana" / "train.py", "--views", views, "--output", output]
        start_time = time.perf_counter()
        with subprocess.Popen(command, env=environment, cwd=output, stderr=subprocess.PIPE, text=True) as process:
            lines = [(time.perf_counter(), line) for line in process.stderr]
        total_s = time.perf_counter() - start_time
    if process.returncode:
        sys.exit("".join(line for _, line in lines))
    first_time = next(logged for logged, line in lines if line.startswith("training "))
    return max(logged for logged, line in lines if MEMBER_LOG_LINE.match(line)) - first_time, total_s


def print_speedup(measure_by_name: dict, repeats: int) -> None:
    """Alternate two measurements of (training seconds, wall seconds), and print the medians and their ratios."""
    runs = np.array([[measure() for measure in measure_by_name.values()] for _ in range(repeats)])
    medians = np.median(runs, axis=0)
    for name, (training_s, wall_s), own_runs in zip(measure_by_name, medians, runs.swapaxes(0, 1), strict=True):
        print(f"{name}: training {training_s:.1f} s {own_runs[:, 0].round(1)}, wall {wall_s:.1f} s")
    print("  {:.2f}x as fast in training, {:.2f}x in wall time".format(*medians[0] / medians[1]), flush=True)


def compare_with_baseline(args: Namespace) -> None:
    """The default model, against the checkout --baseline. The views must be in a format that both read."""
    checkouts = {"baseline": args.baseline.resolve(), "this checkout": ROOT}
    print_speedup(
        {name: partial(time_training, path, args.views, []) for name, path in checkouts.items()}, args.repeats
    )


def compare_ranks(args: Namespace) -> None:
    """The default model on 2 CPU ranks of one thread, against 1."""
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node"]
    measure = partial(time_training, ROOT, args.views, OMP_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")
    print_speedup({f"{count} ranks": partial(measure, [*launcher, str(count)]) for count in (1, 2)}, args.repeats)


def time_epochs(views_directory: Path, model: str) -> tuple[float, int]:
    """Train `model` for all its default `epochs`. Returns the seconds and the number of graphs."""
    views, config = Views.open(views_directory), Config(model=model, havana={"max_steps": None})
    loader = BatchLoader(find_model(model), {}, views, "pyarrow", DistributedContext(device=select_device()))
    labels, start_time = read_labels(views), time.perf_counter()
    train_members(loader, labels, {0: labels.known}, config, early_stopping=False)  # its last step reads the loss
    return time.perf_counter() - start_time, config.training.epochs * loader.create_shard(labels.known, 1).row_count


def compare_stock_speed(args: Namespace) -> None:
    """`havana`, against the same model of stock PyTorch Geometric layers at the same batch size."""

    def time_in_new_process(model: str) -> tuple[float, float]:
        start_time = time.perf_counter()
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            seconds, graph_count = pool.submit(time_epochs, args.views, model).result()
        print(f"  {model}: {graph_count / seconds:,.0f} graphs/s", flush=True)
        return seconds, time.perf_counter() - start_time

    print_speedup({model: partial(time_in_new_process, model) for model in ("stock", "havana")}, args.repeats)


def compute_mean_macro_f1(views: Views, config: Config, context: DistributedContext) -> float:
    """Return the mean over the five folds of the `venue` protocol."""
    tables = [
        run_trial(Trial(config, "venue", ALL_STATES, fold), views, Labelling(), context) for fold in range(TEST_FOLDS)
    ]
    return np.mean(
        [compute_macro_f1(*table.to_pandas()[["category", "predicted_category"]].to_numpy().T) for table in tables]
    )


def compare_stock_accuracy(args: Namespace) -> None:
    """The default `havana`, against stock layers at the paper's batch size and learning rate."""
    views, context = Views.open(args.views), DistributedContext(device=select_device())
    for config in Config(model="havana"), Config(model="stock", havana={"batch_size": 64, "learning_rate": 1e-3}):
        f1 = [compute_mean_macro_f1(views, config.with_overrides(seed=seed), context) for seed in range(SEED_COUNT)]
        print(f"{config.model}: macro F1 {np.mean(f1):.4f} {np.round(f1, 3)}", flush=True)


CASES = {
    "baseline": compare_with_baseline,
    "stock": compare_stock_speed,
    "stock_accuracy": compare_stock_accuracy,
    "ranks": compare_ranks,
}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("views", type=lambda text: Path(text).resolve())
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--baseline", type=Path, help="another checkout, which runs in this environment")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    if "baseline" in args.cases and not args.baseline:
        parser.error("the case `baseline` requires --baseline.")
    for case in args.cases:
        CASES[case](args)


if __name__ == "__main__":
    main()
