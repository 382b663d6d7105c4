"""Views and models of every released format still open, and give their stored predictions.

Each directory in tests/formats is the output of the first release with that format, on three users of the sample.
In format 2 they have generated names, a taxonomy and unvisited venues, and no text encoder. Its model `transfer` has
`havana-plus` as its checkpoint.
Never regenerate one: a new format gets a new directory.
"""

import pandas as pd
import pytest

from havana.commands.predict import predict
from havana.config.settings import Config
from tests.commands import ROOT


@pytest.mark.parametrize(
    "expected_path", sorted(ROOT.glob("tests/formats/*/*.parquet")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_model_gives_stored_predictions(expected_path, tmp_path):
    predict(expected_path.with_name("views"), expected_path.with_suffix(""), tmp_path, Config())
    expected = pd.read_parquet(expected_path)
    assert expected.predicted_category.count() > 20
    actual = pd.read_parquet(tmp_path / "predictions.parquet")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, atol=1e-4)
