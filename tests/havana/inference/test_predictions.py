import csv

import geopandas
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from havana.inference.predictions import build_prediction_table, write_predictions
from havana.metrics.calibration import Calibration
from havana.metrics.class_weights import apply_class_weights, fit_class_weights


def test_escapes_formulas_in_csv_and_keeps_exact_values_in_parquet(tmp_path):
    ids = ["=1+1", "@x", "+1", "-1+2", "-5", "007", 'a,"b"\nc']
    probabilities = np.tile(np.float32([0.3, 0.6, 0.1]), (len(ids), 1))
    probabilities[-1] = np.nan
    table = build_prediction_table(
        pa.table({"venue_id": ids, "latitude": np.arange(7.0), "longitude": -np.arange(7.0) - 90, "category": ids}),
        probabilities,
        ["a,b", "=c", "d"],
        Calibration([1, 1, 1], 0.2),
    )
    write_predictions(table, tmp_path, corrected_ids=())

    with (tmp_path / "predictions.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["venue_id"] for row in rows] == ["'=1+1", "'@x", "'+1", "'-1+2", *ids[4:]]
    assert [row["likely_categories"] for row in rows] == ["'=c|a,b"] * 6 + [""]
    assert list(rows[0]) == [*table.column_names, "row_checksum"]
    exact = pq.read_table(tmp_path / "predictions.parquet").to_pydict()
    assert (exact["venue_id"], exact["likely_categories"]) == (ids, [["=c", "a,b"]] * 6 + [None])

    geo_frame = geopandas.read_parquet(tmp_path / "predictions.parquet")
    assert geo_frame.crs.equals("EPSG:4326", ignore_axis_order=True)
    assert (geo_frame.geometry.x.tolist(), geo_frame.geometry.y.tolist()) == (exact["longitude"], exact["latitude"])


def test_class_weights_predict_a_rare_class_where_it_is_most_probable():
    rare = np.linspace(0, 0.45, 1000, dtype=np.float32) ** 2 / 0.45
    probabilities = np.column_stack([1 - rare, rare])
    predictions = apply_class_weights(probabilities, fit_class_weights(probabilities, balance=0.4)).argmax(axis=1)
    assert 50 < predictions.sum() < 400
    assert (np.diff(predictions) >= 0).all()
    assert fit_class_weights(probabilities, balance=0) == [1, 1]


def test_class_weights_ignore_venues_without_a_prediction():
    probabilities = np.random.default_rng(0).dirichlet([3, 1], 200)
    with_missing = np.vstack([probabilities, [np.nan, np.nan]])
    assert fit_class_weights(with_missing, balance=0.4) == fit_class_weights(probabilities, balance=0.4)
