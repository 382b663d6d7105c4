import uuid

import pandas as pd
import pyarrow.parquet as pq
import pytest

from havana.api.frames import write_parquet_frame
from havana.api.venue_ids import restore_venue_ids
from havana.common.inputs.formats.arrow_columns import convert_batch
from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.config.input import InputConfig


@pytest.mark.parametrize(
    "ids",
    [
        *(pd.Series([7, 12], dtype=dtype) for dtype in ("int64", "int32", "Int64", "category", "object", "float64")),
        *(pd.Series(["007", "7"], dtype=dtype) for dtype in (None, "object", "string", "category")),
        pd.Series([7, "place-1f"]),
        pd.Series([2**63 + 1, 5], dtype="uint64"),
        pd.Series([uuid.UUID(int=1), uuid.UUID(int=2)]),
    ],
    ids=lambda ids: f"{ids.dtype}-{ids[0]}",
)
def test_ids_come_back_in_their_dtype(ids, tmp_path):
    frame = pd.DataFrame({"user_id": "a", "place_id": ids, "time": "2024-02-01 10:00", "lat": 1.0, "lon": 2.0})
    write_parquet_frame(frame, path := tmp_path / "a.parquet")
    ((file, layout),) = plan_inputs(list_inputs([str(path)]), InputConfig()).checkins.items()
    stored_ids = convert_batch(file, layout, pq.read_table(path))["venue_id"].to_pandas()
    pd.testing.assert_series_equal(restore_venue_ids(stored_ids, layout.venue_id_dtypes), ids, check_names=False)


def test_integer_poi_ids_merge_beside_cluster_ids():
    ids = restore_venue_ids(pd.Series(["7", "007", "place-1f"], name="venue_id"), ["int64"])
    assert ids.tolist() == [7, "007", "place-1f"]
    assert len(ids.to_frame().merge(pd.DataFrame({"venue_id": [7, 8]}))) == 1
