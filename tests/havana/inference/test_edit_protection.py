import json

import pandas as pd
import pytest

from havana.commands.annotate import run_annotation
from havana.commands.review import write_private_review
from havana.common.output_files import FILES, MANIFEST, PRIVATE_REVIEW
from havana.config.settings import Config
from havana.errors import UserError
from havana.inference.csv_files import write_csv
from havana.inference.edit_protection import check_replaceable, hash_output_files
from havana.inference.stored_predictions import read_predictions
from havana.schedule.retention import remove_run
from havana.storage.output import OutputDirectory
from tests.havana.inference.conftest import predict_again


@pytest.fixture
def first_release_output(output_directory):
    """Has no `row_checksum` in predictions.csv, and recorded hashes only for the review lists."""
    write_csv(read_predictions(output_directory), output_directory / "predictions.csv")
    manifest = json.loads((output_directory / MANIFEST).read_text())
    hashes = {name: manifest["lists"][name] for name in ("suspect_labels.csv", "label_next.csv")}
    (output_directory / MANIFEST).write_text(json.dumps(manifest | {"lists": hashes}))
    return output_directory


def edit_file(path):
    if path.suffix == ".parquet":
        pd.read_parquet(path).replace({"category": {"Food": "Meal"}}).to_parquet(path)
    else:
        path.write_text(path.read_text().replace("Food", "Meal", 1))
    return path.read_bytes()


@pytest.mark.parametrize("name", FILES)
def test_predict_keeps_an_edited_file(output_directory, name):
    expected = edit_file(output_directory / name)
    with pytest.raises(UserError, match=f"{name} has been edited"):
        predict_again(output_directory)
    assert (output_directory / name).read_bytes() == expected


@pytest.mark.parametrize("name", ["predictions.csv", "predictions.parquet", "suspect_labels.csv"])
def test_annotate_stops_before_reading_the_input_if_a_file_of_the_first_release_is_edited(first_release_output, name):
    expected = edit_file(first_release_output / name)
    with pytest.raises(UserError, match=f"{name} .*has been edited"):
        run_annotation(["absent.csv"], first_release_output, Config(), states=None, overwrite=True)
    assert (first_release_output / name).read_bytes() == expected


def test_untouched_files_of_the_first_release_are_replaceable(first_release_output):
    check_replaceable(OutputDirectory(first_release_output, MANIFEST))


def test_renaming_the_edited_csv_of_the_first_release_permits_the_run(first_release_output):
    edit_file(first_release_output / "predictions.csv")
    (first_release_output / "predictions.csv").rename(first_release_output / "mine.csv")
    check_replaceable(OutputDirectory(first_release_output, MANIFEST))


def test_csv_of_the_first_release_is_kept_if_it_cannot_be_verified(first_release_output):
    (first_release_output / "predictions.parquet").unlink()
    with pytest.raises(UserError, match="cannot be verified"):
        check_replaceable(OutputDirectory(first_release_output, MANIFEST))


def test_file_hash_equals_that_of_the_first_release(tmp_path):
    (tmp_path / "label_next.csv").write_text("venue_id\n")
    assert hash_output_files(tmp_path) == {"label_next.csv": "898b84648dec721a1815"}


def test_retention_keeps_edited_predictions_that_have_no_recorded_hash(first_release_output):
    expected = edit_file(first_release_output / "predictions.csv")
    remove_run(first_release_output)
    assert (first_release_output / "predictions.csv").read_bytes() == expected


def test_review_uses_the_basemap_of_the_run_and_keeps_a_file_of_the_user(output_directory):
    predict_again(output_directory, basemap={"url": None})
    write_private_review(output_directory, Config())
    path = output_directory / PRIVATE_REVIEW
    assert 'id="basemap"' not in path.read_text()
    path.write_text("my notes")
    predict_again(output_directory)
    with pytest.raises(UserError, match="Rename or delete it"):
        write_private_review(output_directory, Config())
    assert path.read_text() == "my notes"
