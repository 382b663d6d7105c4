"""A venue that only a venue table has is kept near the check-ins, and changes nothing for the visited venues."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from havana.common.feature_names import FEATURE_NAMES
from havana.config.settings import Config, ViewsConfig
from havana.schema import NO_VENUE, TABLES
from spark_jobs.features.venue_rows import compute_unvisited_rows
from spark_jobs.geography.unvisited_venues import DropReason, add_unvisited_venues
from spark_jobs.views import partitioning
from tests.oracle import read_table
from tests.spark_jobs.views.test_invariance import assert_bitwise_equal


@pytest.fixture(scope="module")
def visited_venues(three_state_views):
    return read_table(three_state_views, "venues")


@pytest.fixture(scope="module")
def views_with_unvisited(build, awkward_file, visited_venues, tmp_path_factory):
    """`three_state_views` in more partitions, with an unvisited twin of each venue in a venue table."""
    columns = ["venue_id", "latitude", "longitude"]
    twins = visited_venues[columns].assign(
        venue_id=visited_venues.venue_id + "-twin", category=visited_venues.category.str.upper()
    )
    others = [
        ("austin-0", None, None),
        ("unlocated", None, None),
        ("round-rock", 30.34, -97.74),
        ("ny", 40.758, -73.985),
    ]
    table = pd.concat([twins, pd.DataFrame(others, columns=columns)], ignore_index=True)
    table = table.assign(title="Café " + table.venue_id, state=78701, created_at=pd.Timestamp("2024-01-01"))
    table.to_parquet(path := tmp_path_factory.mktemp("venue_table") / "venues.parquet")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(partitioning, "MAX_VISITS_PER_PARTITION", 1000)
        return build(awkward_file, states="NJ,FL,TX", config=Config(input={"venues": [path], "keep_columns": "state"}))


@pytest.mark.long
@pytest.mark.parametrize("name", TABLES)
def test_rows_of_visited_venues_are_unchanged(views_with_unvisited, three_state_views, visited_venues, name):
    actual, expected = (
        read_table(views_with_unvisited, name),
        read_table(three_state_views, name).drop(columns="name", errors="ignore"),
    )
    if name in ("venues", "venue_rows"):
        actual = actual[(actual.venue_index if name == "venues" else actual.venues.str[0]) < len(visited_venues)]
    assert_bitwise_equal(actual[expected.columns], expected, name)


@pytest.mark.long
def test_unvisited_venues_are_listed_and_counted(views_with_unvisited, visited_venues):
    venues, count = read_table(views_with_unvisited, "venues"), len(visited_venues)
    twins = venues.set_index("venue_id").loc[visited_venues.venue_id + "-twin"]
    assert sorted(twins.venue_index) == list(range(count, 2 * count))
    assert (twins.checkins.sum(), twins.users.sum(), twins.hours.tolist()) == (0, 0, [[0] * 48] * count)
    assert twins.name.tolist() == list("Café " + twins.index)
    assert set(twins.input_state) == {"78701"}
    for column in ("state", "time_zone", "category"):
        assert twins[column].fillna("").tolist() == visited_venues[column].fillna("").tolist()

    manifest = json.loads((views_with_unvisited / "manifest.json").read_text())
    assert (manifest["unvisited_venues"], manifest["named_venues"]) == (count, count + 1)
    assert manifest["dropped_unvisited_venues"] == {DropReason.NO_COORDINATES: 1, DropReason.OUTSIDE_AREA: 2}
    assert manifest["kept_columns"] == ["input_state"]
    assert {state: counts["venues"] for state, counts in manifest["states"].items()} == dict(
        venues.state.value_counts()
    )


@pytest.mark.long
def test_unvisited_venue_has_only_spatial_features(views_with_unvisited, visited_venues):
    indices, rows = (
        read_table(views_with_unvisited, "venues").set_index("venue_id").venue_index,
        read_table(views_with_unvisited, "venue_rows"),
    )
    rows = rows.set_index(rows.venues.str[0])
    for venue_id in visited_venues.venue_id:
        original, twin = rows.loc[indices[venue_id]], rows.loc[indices[f"{venue_id}-twin"]]
        assert twin.nearby_venues == original.venues + original.nearby_venues[:-1]
        np.testing.assert_allclose(twin.nearby_edges, [0, *original.nearby_edges[:-1]], rtol=2**-7, atol=1e-3)
        assert {*twin.previous_venues, *twin.next_venues, *twin.covisited_venues} == {NO_VENUE}
        assert {*twin.rhythm, *twin.habits, *twin.measures[:2]} == {0}
        features = pd.Series(twin.rhythm + twin.habits + twin.measures, FEATURE_NAMES)
        is_spatial = features.index.str.contains("^neighbour_|density")
        assert features[is_spatial].notna().all()
        assert list(features[~is_spatial].dropna().index[-2:]) == ["visit_count", "user_count"]


@pytest.mark.long
def test_drops_nearby_venue_in_a_state_without_checkins(spark):
    schema = "venue_id string, latitude double, longitude double, checkins long, category string, time_zone string"
    visited_venues = spark.createDataFrame([("a", 40.7163, -74.034, 1, None, "UTC", "NJ")], f"{schema}, state string")
    frame = spark.createDataFrame(
        [("1.9 km north", 40.7333, -74.034, None), ("1.8 km east", 40.7127, -74.0134, None)],
        "venue_id string, table_latitude double, table_longitude double, table_category string",
    )
    venues, _, dropped_counts = add_unvisited_venues(visited_venues, SimpleNamespace(frame=frame), ["NJ"], None)
    assert {row.venue_id for row in venues.collect()} == {"a", "1.9 km north"}
    assert dropped_counts == {DropReason.OTHER_STATE: 1}


def test_unvisited_venue_may_have_no_neighbour():
    """A wide --mask-coordinates grid can move it out of the search radius."""
    values = {"venue_id": "a", "state": "TX", "latitude": 30.0, "longitude": -97.0, "checkins": 0}
    venues = pa.Table.from_pylist([values | {"venue_index": np.int32(3)}])
    (row,) = compute_unvisited_rows(venues, venues[:0], ViewsConfig(), has_durations=False).to_pylist()
    assert (row["venues"], set(row["nearby_venues"])) == ([3], {NO_VENUE})
