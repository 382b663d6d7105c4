import inspect
import shutil
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest

from havana.common import hashing
from havana.config.settings import Config
from havana.cross_validation import store
from havana.cross_validation.store import TrialStore, hash_model_code
from havana.cross_validation.trials import Trial, run_trial
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.models import find_model
from havana.text.encoder import REQUIRED_FILES
from havana.training.ensemble import train_model
from tests.havana.view_copies import copy_named_views

MODEL_NAMES = {"havana-plus", "havana", "trees", "lookup", "majority"}
TRIAL = Trial(Config(model="majority"), "venue", "all", 0)


@pytest.fixture
def source_copy(tmp_path, monkeypatch):
    """The root of a copy of the package, which is hashed in place of the installed one."""
    shutil.copytree(hashing.SOURCE_ROOT / "havana", tmp_path / "havana", ignore=shutil.ignore_patterns("__pycache__"))
    for module in (hashing, store):
        monkeypatch.setattr(module, "SOURCE_ROOT", tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("edited_definition", "expected_invalidated"),
    [
        (find_model("havana"), {"havana"}),
        (find_model("trees"), {"trees"}),
        (find_model("majority"), {"majority", "lookup"}),  # its subclass
        (find_model("havana-plus"), {"havana-plus", "trees"}),  # the trees use its features
        (find_model("havana").__base__, {"havana"}),
        (train_model, MODEL_NAMES),
        (run_trial, MODEL_NAMES),
    ],
)
def test_source_edit_invalidates_only_dependent_models(source_copy, edited_definition, expected_invalidated):
    previous_hashes = {name: hash_model_code(name) for name in MODEL_NAMES}
    path = source_copy / Path(*inspect.getmodule(edited_definition).__name__.split(".")).with_suffix(".py")
    path.write_text(path.read_text() + "# edited\n")
    assert {name for name in MODEL_NAMES if hash_model_code(name) != previous_hashes[name]} == expected_invalidated


@pytest.mark.parametrize("file_name", ["words.py", "lexicon.parquet"])
def test_edit_of_text_package_invalidates_trials(source_copy, file_name):
    previous_hash = hash_model_code("names-only")
    (source_copy / "havana/text" / file_name).write_text("# edited\n")
    assert hash_model_code("names-only") != previous_hash


@pytest.mark.parametrize(("model", "expected_key_count"), [("havana-plus", 3), ("names-only", 3), ("stpa", 1)])
def test_key_covers_encoder_files_of_models_that_use_names(sample_views, tmp_path, model, expected_key_count):
    views, encoder = Views.open(copy_named_views(sample_views, tmp_path / "views")), tmp_path / "encoder"

    def compute_key(text_encoder):
        trial = replace(TRIAL, config=Config(model=model, text_encoder=text_encoder))
        return TrialStore(tmp_path / "cells", views, Labelling()).compute_key(trial)

    encoder.mkdir()
    keys = {compute_key("none")}
    for content in ("first", "second"):
        for file_name in REQUIRED_FILES:
            (encoder / file_name).write_text(content)
        keys.add(compute_key(str(encoder)))
    assert len(keys) == expected_key_count


def test_moved_package_fails_instead_of_hashing_nothing(source_copy):
    (source_copy / "havana/training").rename(source_copy / "havana/trainer")
    with pytest.raises(FileNotFoundError, match="havana/training"):
        hash_model_code("majority")


def test_stored_trial_is_found_only_with_same_split_seed_and_labels(sample_views, relabel, tmp_path):
    def open_store(views_directory):
        return TrialStore(tmp_path, Views.open(views_directory), Labelling())

    open_store(sample_views).write_predictions(TRIAL, pa.table({"venue_id": ["a"]}))
    trial_store = open_store(sample_views)
    assert TRIAL in trial_store
    assert replace(TRIAL, fold=1) not in trial_store
    assert replace(TRIAL, is_validation=True) not in trial_store
    assert replace(TRIAL, config=TRIAL.config.with_overrides(seed=1)) not in trial_store
    assert TRIAL not in open_store(relabel(lambda venues: venues.category.replace("Food", "Dining")))

    next(tmp_path.glob("*.parquet")).write_bytes(b"")
    assert TRIAL not in trial_store
