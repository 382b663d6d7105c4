import shutil

import numpy as np
import pandas as pd
import pytest

from havana.commands.predict import predict
from havana.commands.train import train
from havana.config.settings import Config

SMALL_CONFIG = Config(havana_plus={"transfer": False, "folds": 3, "members": 3, "min_steps": 60, "max_steps": 60})


@pytest.fixture(scope="package")
def noisy_labels(sample_views):
    """Another class for 5% of the labelled venues, by venue id."""
    random = np.random.default_rng(0)
    labels = pd.read_parquet(sample_views / "venues").set_index("venue_id").category.dropna().sort_index()
    return labels.sample(frac=0.05, random_state=random).map(lambda name: random.choice(sorted(set(labels) - {name})))


@pytest.fixture(scope="package")
def stored_output(sample_views, noisy_labels, tmp_path_factory):
    directory = tmp_path_factory.mktemp("stored") / "out"
    noisy_labels.to_csv(labels_file := directory.with_name("noise.csv"))
    views = shutil.copytree(sample_views, directory / "views")
    train(views, directory / "model", SMALL_CONFIG.with_overrides(labels=[str(labels_file)]))
    predict(views, directory / "model", directory, Config())
    return directory


@pytest.fixture
def output_directory(stored_output, tmp_path):
    """A directory as `havana annotate` writes it, with `noisy_labels` as the model's corrections."""
    return shutil.copytree(stored_output, tmp_path / "out")


def predict_again(output_directory, **settings):
    """Run `havana predict` into `output_directory`, and return predictions.csv by venue id."""
    predict(output_directory / "views", output_directory / "model", output_directory, Config(**settings))
    return pd.read_csv(output_directory / "predictions.csv", index_col="venue_id")
