"""Rebuilds the pretrained model in havana/training/transfer/pretrained. See the model card in that directory.

DATA_DIRECTORY holds the data sets of accuracy.py and names.py, and PGC-NN's Gowalla files in as_published/.
"""

from argparse import ArgumentParser
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from accuracy import BUILD_VIEWS_SCRIPT, read_text_table, run_command

from havana.common.output_files import MODEL_MANIFEST
from havana.config.models import HavanaPlusConfig
from havana.config.settings import ViewsConfig
from havana.data.datasets import open_dataset
from havana.data.labels import NO_LABEL, Labels, read_labels
from havana.data.rows import Rows, concatenate_rows, take_rows
from havana.data.training_areas import CELL_CENTRES, find_venues_in_training_area, record_training_area
from havana.data.views import Views
from havana.models.base import VenueArrays
from havana.models.plus.features import FEATURE_OFFSET, build_venue_features, compute_feature_statistics
from havana.models.plus.network import HavanaPlus
from havana.runtime.distributed import DistributedContext
from havana.runtime.random_state import seed_thread
from havana.runtime.threads import map_in_threads
from havana.storage.output import OutputDirectory
from havana.training.model import TrainedModel
from havana.training.model_files import write_model_files
from havana.training.optimizer import create_lr_scheduler, create_optimizer
from havana.training.predictor import EnsembleMember
from havana.training.transfer.base_models import PRETRAINED_DIRECTORY

CONFIG = HavanaPlusConfig(
    folds=0,
    members=4,
    epochs=7,
    channels=128,
    weight_decay=25_000,
    feature_noise=0.45,
    feature_dropout=0.3,
    profile_noise=0.5,
)
CHECKIN_EXPONENT, MAX_CHECKINS = 0.3, 20  # a label is sampled in proportion to this power of its check-in count
MIN_DENSE_CHECKINS = 5


class Source(NamedTuple):
    area: str
    pattern: str  # of its files in DATA_DIRECTORY
    weight: float  # of each label
    is_dense: bool = False  # only the venues with MIN_DENSE_CHECKINS, as in the many data sets that are filtered


SOURCES = {
    "gowalla_ca": Source("california", "gowalla_ca.csv.gz", 1),
    "gowalla_ca-dense": Source("california", "gowalla_ca.csv.gz", 3, True),
    "gowalla_nyc": Source("new-york", "gowalla_nyc.csv.gz", 1.5),
    "foursquare_nyc": Source("new-york", "foursquare_nyc.csv.gz", 1),
    "bandung": Source("bandung", "bandung.csv.gz", 0.15),
    "bandung-dense": Source("bandung", "bandung.csv.gz", 1.5, True),
    "gowalla_states": Source("other-states", "as_published/c*.csv", 0.3),
}


@dataclass(frozen=True)
class TrainingSet:
    source: Source
    views: Views
    labels: Labels
    rows: Rows  # of the labelled venues
    features: np.ndarray  # standardised within the source, so that the network cannot learn what differs between apps

    @property
    def targets(self) -> np.ndarray:
        return self.labels.targets[self.rows["venues"][:, 0]]


def build_views(name: str, data_directory: Path, work_directory: Path) -> Views:
    """Return the views of the source `name`, which are built unless `work_directory` has them."""
    source, directory = SOURCES[name], work_directory / f"views-{name}"
    if not (directory / "manifest.json").exists():
        inputs = sorted(data_directory.glob(source.pattern))
        if source.is_dense:
            checkins, inputs = read_text_table(inputs[0]), [directory.with_suffix(".csv")]
            is_kept = checkins.groupby("venue_id")["venue_id"].transform("size") >= MIN_DENSE_CHECKINS
            checkins[is_kept].to_csv(inputs[0], index=False)
        run_command("spark-submit", BUILD_VIEWS_SCRIPT, "--input", *inputs, "--output", directory)
    return Views.open(directory)


def load_training_sets(data_directory: Path, work_directory: Path) -> list[TrainingSet]:
    """A label inside an earlier source's area is dropped, so that each location has a variant that excludes it."""
    training_sets: list[TrainingSet] = []
    for name, source in SOURCES.items():
        views = build_views(name, data_directory, work_directory)
        is_hidden = np.zeros(views.venue_count, bool)
        for other in training_sets:
            if other.source.area != source.area:
                is_hidden |= find_venues_in_training_area(views, record_training_area(other.views, other.labels.known))
        labels = read_labels(views, training_sets[0].labels.classes if training_sets else None, hidden=is_hidden)
        rows = concatenate_rows(list(open_dataset(views, HavanaPlus.table, HavanaPlus.columns, "pyarrow")))
        rows = take_rows(rows, labels.known[rows["venues"][:, 0]])
        features = np.array(build_venue_features(views, compute_feature_statistics(views), DistributedContext()))
        training_sets.append(TrainingSet(source, views, labels, rows, features))
        print(f"{name}: {labels.known.sum():,} labels", flush=True)
    return training_sets


def train_network(training_sets: list[TrainingSet], seed: int) -> HavanaPlus:
    """Train on batches from all sources. No neighbour's label is visible, as in a city that has none."""
    generator, class_count = np.random.default_rng(seed), len(training_sets[0].labels.classes)
    targets = np.concatenate([each.targets for each in training_sets])
    weights = np.concatenate([np.full(len(each.targets), each.source.weight) for each in training_sets])
    checkins = np.concatenate([each.views.read_checkin_counts()[each.rows["venues"][:, 0]] for each in training_sets])
    chance = weights * np.minimum(checkins, MAX_CHECKINS) ** CHECKIN_EXPONENT
    step_count = int(CONFIG.epochs * weights.sum() / CONFIG.batch_size)

    with seed_thread(seed, torch.device("cpu")):
        network = HavanaPlus(CONFIG, ViewsConfig(), class_count, training_sets[0].features.shape[1] - FEATURE_OFFSET)
    features = np.vstack([each.features[each.rows["venues"][:, 0]] for each in training_sets])
    network.fit_closed_form(features, np.where(generator.random(len(targets)) < weights, targets, NO_LABEL))
    network.class_shares.copy_(torch.from_numpy(np.bincount(targets, weights) / weights.sum()))
    parts = []
    for each in training_sets:
        priors = network.compute_prior_probabilities(torch.from_numpy(each.features))
        no_labels = network.encode_labels(torch.full((len(priors), 1), NO_LABEL), priors)
        rows = {name: torch.from_numpy(values) for name, values in each.rows.items()}
        parts.append(network.gather_inputs(rows, VenueArrays(torch.from_numpy(each.features), no_labels, priors)))
    inputs = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    optimizer = create_optimizer(network, CONFIG, int(weights.sum()))
    scheduler = create_lr_scheduler(optimizer, CONFIG, 0, step_count)
    for batch in generator.choice(len(targets), (step_count, CONFIG.batch_size), p=chance / chance.sum()):
        optimizer.zero_grad()
        batch_targets = torch.tensor(targets[None, batch]).long()
        (loss,) = network({name: values[batch] for name, values in inputs.items()}, batch_targets)
        (loss / CONFIG.batch_size).backward()
        optimizer.step()
        scheduler.step()
    return network


def write_variant(training_sets: list[TrainingSet], directory: Path) -> None:
    """Train the ensemble on `training_sets`, and store it in half precision with the areas of their labels."""
    networks = map_in_threads(
        lambda seed: train_network(training_sets, seed), range(CONFIG.members), DistributedContext()
    )
    all_statistics = [compute_feature_statistics(each.views) for each in training_sets]
    weights = [each.source.weight for each in training_sets]
    statistics = {name: np.average([each[name] for each in all_statistics], 0, weights) for name in all_statistics[0]}
    cells = [record_training_area(each.views, each.labels.known)[CELL_CENTRES] for each in training_sets]
    model = TrainedModel("havana-plus", CONFIG, ViewsConfig(), training_sets[0].labels.classes, statistics)
    model = replace(
        model,
        statistics=statistics | {CELL_CENTRES: np.unique(np.vstack(cells), axis=0)},
        members=[EnsembleMember(network.half(), np.empty(0, np.int64)) for network in networks],
        trained_on={"areas": sorted({each.source.area for each in training_sets})},
    )
    output = OutputDirectory(directory, MODEL_MANIFEST)
    with output.stage() as staging:
        output.commit(write_model_files(model, staging))
    (directory / ".model.lock").unlink()
    print(f"wrote {directory}", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, metavar="DATA_DIRECTORY")
    parser.add_argument("work_directory", type=Path, metavar="WORK_DIRECTORY", help="keeps the views of each source")
    args = parser.parse_args()
    args.work_directory.mkdir(parents=True, exist_ok=True)
    training_sets = load_training_sets(args.data_directory, args.work_directory)
    for area in dict.fromkeys(source.area for source in SOURCES.values()):
        others = [each for each in training_sets if each.source.area != area]
        write_variant(others, PRETRAINED_DIRECTORY / f"without-{area}")
    write_variant(training_sets, PRETRAINED_DIRECTORY / "all-areas")


if __name__ == "__main__":
    main()
