import json
from dataclasses import replace

import pytest

from havana.config.settings import Config
from havana.data import venue_identity
from havana.data.views import Views
from havana.inference.stored_labelling import inherit_labelling
from havana.training.model_files import open_model
from tests.havana.inference.conftest import predict_again


@pytest.fixture
def model(stored_output):
    return open_model(stored_output / "model")


def test_stored_corrections_apply_to_a_later_build_from_another_path(output_directory, noisy_labels):
    manifest = json.loads((output_directory / "model/model.json").read_text())
    trained_on = {"views": "an earlier build", "inputs": ["checkins-monday.csv"]}
    (output_directory / "model/model.json").write_text(json.dumps(manifest | {"trained_on": trained_on}))
    assert predict_again(output_directory).category[noisy_labels.index].equals(noisy_labels)
    assert not (output_directory / "metrics.json").exists()


def test_stored_corrections_do_not_apply_to_equal_ids_in_another_city(model, sample_views):
    statistics = model.statistics | {venue_identity.COORDINATES: model.statistics[venue_identity.COORDINATES] + 5}
    model = replace(model, statistics=statistics, trained_on=model.trained_on | {"views": "an earlier build"})
    assert inherit_labelling(model, Views.open(sample_views), Config()).corrections is None


@pytest.mark.parametrize("is_same_input", [True, False])
def test_model_without_locations_applies_corrections_by_input_path(model, sample_views, noisy_labels, is_same_input):
    trained_on = {"views": "an earlier build", "inputs": model.trained_on["inputs"] if is_same_input else ["other.csv"]}
    labelling = inherit_labelling(
        replace(model, statistics={}, trained_on=trained_on), Views.open(sample_views), Config()
    )
    assert labelling.corrections == (noisy_labels.to_dict() if is_same_input else None)


def test_later_labels_file_takes_precedence(output_directory, tmp_path):
    (tmp_path / "a.csv").write_text("venue_id,category\nfresno-0,Travel\nfresno-1,Travel\n")
    (tmp_path / "b.csv").write_text("venue_id,category\nfresno-1,Nightlife\n")
    predictions = predict_again(output_directory, labels=[tmp_path / "a.csv", tmp_path / "b.csv"])
    assert predictions.category[["fresno-0", "fresno-1"]].tolist() == ["Travel", "Nightlife"]
