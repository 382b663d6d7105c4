import numpy as np
import pyarrow as pa
import pytest

from havana.inference.predictions import build_prediction_table
from havana.inference.stability import keep_published_categories
from havana.metrics.calibration import Calibration

CLASSES = ["Food", "Shopping", "Travel"]
STABLE_COUNT = 20


def predict_with_published_categories(rows, calibration=None, stable_count=STABLE_COUNT):
    """Return the predictions for `rows` of label, published prediction and probabilities."""
    labels, published, probabilities = zip(*rows, *[(None, "Food", [1, 0, 0])] * stable_count, strict=True)
    venues = pa.table({"venue_id": list(map(str, range(len(labels)))), "category": pa.array(labels, pa.string())})
    published = venues.append_column("predicted_category", [published])[::-1]
    probabilities = np.array(probabilities, np.float32)
    keep_published_categories(probabilities, venues, published, CLASSES, calibration, margin=0.1)
    return build_prediction_table(venues, probabilities, CLASSES, calibration).to_pandas()[: len(rows)]


def test_published_category_stays_only_in_a_near_tie_without_a_label():
    predictions = predict_with_published_categories(
        [
            (None, "Shopping", [0.48, 0.42, 0.1]),
            (None, "Travel", [0.37, 0.34, 0.29]),
            (None, "Shopping", [0.52, 0.38, 0.1]),
            ("Shopping", "Shopping", [0.48, 0.42, 0.1]),
            (None, "Removed", [0.34, 0.33, 0.33]),
            (None, "Shopping", [np.nan] * 3),
        ]
    )
    assert predictions.predicted_category.fillna("").tolist() == ["Shopping", "Travel", "Food", "Food", "Food", ""]
    assert predictions.confidence[:5].tolist() == pytest.approx([0.45, 1 / 3, 0.52, 0.48, 0.34], abs=1e-3)
    assert predictions.filter(like="p_")[:5].sum(axis=1).tolist() == pytest.approx([1] * 5)


@pytest.mark.parametrize(("temperature", "expected"), [(1, "Food"), (20, "Shopping")])
def test_margin_applies_to_calibrated_probabilities(temperature, expected):
    [row] = predict_with_published_categories(
        [(None, "Shopping", [0.6, 0.3, 0.1])], Calibration([temperature] * 3, 0.9)
    ).itertuples()
    assert [row.predicted_category] == [expected] == list(row.likely_categories)


def test_failed_model_does_not_inherit_the_published_categories():
    predictions = predict_with_published_categories([(None, "Shopping", [0.34, 0.33, 0.33])] * 10, stable_count=10)
    assert set(predictions.predicted_category) == {"Food"}
