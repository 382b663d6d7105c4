import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from havana.commands.predict import predict
from havana.commands.schedule import plan_run
from havana.commands.train import train
from havana.config.settings import Config

GOOD_CONFIG = Config(havana_plus={"transfer": False, "folds": 3, "members": 3, "min_steps": 50, "max_steps": 50})
BAD_CONFIG = GOOD_CONFIG.with_training({"min_steps": 1, "max_steps": 1, "learning_rate": 1e-9})


def train_and_predict(views, run_directory, config):
    train(views, run_directory / "model", config)
    predict(views, run_directory / "model", run_directory, config)
    return run_directory


def shuffle_venue_rows(views):
    """Give each venue the features and neighbours of another, in place."""
    for path in views.glob("venue_rows/*/*.parquet"):
        table = pq.ParquetFile(path).read()
        shuffled = table.take(pa.array(np.random.default_rng(0).permutation(len(table))))
        pq.write_table(pa.table([table["row_id"], table["venues"], *shuffled.columns[2:]], schema=table.schema), path)


@pytest.fixture(scope="package")
def get_stored_run(sample_views, tmp_path_factory):
    """Return the directory of a run on the sample's views, which is trained once per config."""
    runs = {}

    def get_run(config):
        if (key := config.model_dump_json()) not in runs:
            directory = tmp_path_factory.mktemp("run")
            runs[key] = train_and_predict(shutil.copytree(sample_views, directory / "views"), directory, config)
        return runs[key]

    return get_run


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def run_schedule(get_stored_run, sample_file, root):
    """Plan a run and, if there is one, fill its directory. Return that directory, or None."""

    def complete_run(config):
        if run_directory := plan_run([str(sample_file)], root, None, config):
            shutil.copytree(get_stored_run(config), run_directory, dirs_exist_ok=True)
        return run_directory

    return complete_run
