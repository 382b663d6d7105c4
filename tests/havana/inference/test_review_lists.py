import pandas as pd
import pytest

from havana.data.audit_sample import find_audited_venues
from havana.data.corrections import read_corrections
from havana.data.views import Views
from havana.errors import UserError
from havana.inference.prediction_run import PredictionRun
from tests.havana.inference.conftest import predict_again

SHARED_COLUMNS = [
    "venue_id",
    "state",
    "latitude",
    "longitude",
    "checkins",
    "category",
    "suggested_category",
    "confidence",
]


@pytest.fixture
def predictions(stored_output):
    return pd.read_parquet(stored_output / "predictions.parquet").set_index("venue_id")


def test_suspect_labels_ranks_wrong_labels_first(stored_output, predictions, noisy_labels):
    assert predictions.category[noisy_labels.index].equals(noisy_labels)
    suspects = pd.read_csv(stored_output / "suspect_labels.csv", index_col="venue_id")
    assert ["venue_id", *suspects.columns] == [*SHARED_COLUMNS, "label_probability", "row_checksum"]
    disagrees = predictions.category.notna() & (predictions.category != predictions.predicted_category)
    assert set(suspects.index) == set(predictions.index[disagrees])
    assert suspects.suggested_category.tolist() == predictions.predicted_category[suspects.index].tolist()
    assert suspects.index[:20].isin(noisy_labels.index).mean() >= 0.4  # 0.05 by chance


def test_label_next_interleaves_audit_and_uncertain_venues(stored_output, predictions):
    to_label = pd.read_csv(stored_output / "label_next.csv", index_col="venue_id")
    assert ["venue_id", *to_label.columns] == [*SHARED_COLUMNS, "users", "selected_for", "row_checksum"]
    assert set(to_label.index) == set(predictions.index[predictions.category.isna()])
    assert to_label.index.is_unique
    assert to_label.selected_for[:6].tolist() == ["audit", *["training"] * 4, "audit"]
    assert (to_label.selected_for == "audit").sum() == 100 < len(to_label) < 500
    audit, training = (rows.confidence for _, rows in to_label.groupby("selected_for"))
    assert audit.mean() == pytest.approx(to_label.confidence.mean(), abs=0.05)
    assert training[:40].mean() < to_label.confidence.mean() - 0.1


def test_labelled_audit_rows_are_recognised_by_the_next_run(output_directory):
    to_label = pd.read_csv(output_directory / "label_next.csv", dtype={"category": str})[:100]
    to_label.assign(category=to_label.suggested_category).to_csv(output_directory / "mine.csv", index=False)
    predict_again(output_directory, labels=output_directory / "mine.csv")
    is_audited = find_audited_venues((run := PredictionRun.open(output_directory)).labels)
    found = set(run.predictions["venue_id"].filter(is_audited).to_pylist())
    assert set(to_label.venue_id[to_label.selected_for == "audit"]) <= found
    assert len(found) < 25


def test_applies_renamed_list_on_top_of_stored_corrections(output_directory, noisy_labels):
    to_label = pd.read_csv(output_directory / "label_next.csv", index_col="venue_id", dtype={"category": str})
    to_label.iloc[:2, to_label.columns.get_loc("category")] = ["food", "Travel "]
    to_label.to_csv(output_directory / "label_next.csv", sep=";")
    with pytest.raises(UserError, match=r"label_next\.csv has been edited"):
        predict_again(output_directory)

    categories = predict_again(
        output_directory, labels=(output_directory / "label_next.csv").rename(output_directory / "mine.csv")
    ).category
    assert categories[to_label.index].dropna().tolist() == ["Food", "Travel"]
    assert categories[noisy_labels.index].equals(noisy_labels)
    assert not (output_directory / "metrics.json").exists()  # the model's metrics are of other labels


def test_copy_of_predictions_repeats_only_the_corrections(stored_output, noisy_labels):
    corrections = read_corrections(
        str(stored_output / "predictions.csv"), Views.open(stored_output / "views"), None, {}
    )
    assert corrections == noisy_labels.to_dict()
