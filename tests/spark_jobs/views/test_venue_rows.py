from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pyproj
import pytest

from havana.common.venue_hashes import FOLD_SALT
from havana.config.settings import ViewsConfig
from havana.data.labels import read_labels
from havana.data.views import Views
from havana.schema import EDGE_VALUES, FEATURE_WIDTHS
from tests.oracle import read_table


@pytest.fixture(scope="module")
def rows(rebuilt_sample_views):
    table = read_table(rebuilt_sample_views, "venue_rows")
    return table.set_index(table.venues.str[0]).sort_index()


@pytest.fixture(scope="module")
def venues(rebuilt_sample_views):
    return read_table(rebuilt_sample_views, "venues").set_index("venue_index")


def read_edges(rows, venues, neighbourhood):
    """Return the edge values by the ids of source and target."""
    ids = venues.venue_id.to_dict()
    return {
        (ids[venue], ids[other]): dict(zip(EDGE_VALUES[neighbourhood], values, strict=True))
        for venue, others, flat_values in rows[[f"{neighbourhood}_venues", f"{neighbourhood}_edges"]].itertuples()
        for other, values in zip(others, np.reshape(flat_values, (len(others), -1)), strict=True)
        if other >= 0
    }


def test_each_venue_has_one_fixed_width_row_without_self_loops(rows, venues):
    assert list(rows.index) == list(venues.index)
    assert {name: set(rows[name].map(len)) for name in FEATURE_WIDTHS} == {k: {v} for k, v in FEATURE_WIDTHS.items()}
    np.testing.assert_array_equal(np.stack(rows.measures)[:, :2], venues[["checkins", "users"]])
    for fractions in (np.stack(rows.rhythm), np.stack(rows.habits)):
        assert np.nanmin(fractions) >= 0
        assert np.nanmax(fractions) <= 1
    for neighbourhood in EDGE_VALUES:
        assert all(venue != other for venue, other in read_edges(rows, venues, neighbourhood))


def test_venues_of_a_fold_are_contiguous(rebuilt_sample_views):
    folds = read_labels(Views.open(rebuilt_sample_views, ViewsConfig())).hash_to_uniform(FOLD_SALT)
    for path in rebuilt_sample_views.glob("venue_rows/*/*.parquet"):
        assert (np.diff(folds[pd.read_parquet(path).venues.str[0]]) > 0).all()


def test_nearby_venues_are_the_nearest(rows, venues):
    points = venues[["longitude", "latitude"]].to_numpy()
    sphere = pyproj.Geod(a=6_371_000, f=0)
    for venue, point in enumerate(points):
        distances_m = sphere.inv(*np.broadcast_to(point, points.shape).T, *points.T)[2]
        nearest = [other for other in distances_m.argsort()[1:129] if distances_m[other] < 10_000]
        assert [other for other in rows.nearby_venues[venue] if other >= 0] == nearest
        np.testing.assert_allclose(rows.nearby_edges[venue][: len(nearest)], distances_m[nearest], rtol=2**-8)


def test_transition_edges_are_the_most_frequent_within_a_day(rows, venues, sample_file):
    checkins = pd.read_csv(sample_file, parse_dates=["time"]).sort_values(["user_id", "time", "venue_id"])
    following = checkins.groupby("user_id").shift(-1)
    is_transition = (following.time - checkins.time < pd.Timedelta(days=1)) & (following.venue_id != checkins.venue_id)
    endpoints = checkins.venue_id[is_transition], following.venue_id[is_transition]
    for neighbourhood, pairs in {
        "next": zip(*endpoints, strict=True),
        "previous": zip(*endpoints[::-1], strict=True),
    }.items():
        counts, by_venue, actual = Counter(pairs), defaultdict(list), defaultdict(list)
        for (venue, _), count in counts.most_common():
            by_venue[venue].append(count)
        for pair, values in read_edges(rows, venues, neighbourhood).items():
            assert values["quick"] + values["soon"] + values["slow"] == counts[pair]
            actual[pair[0]].append(counts[pair])
        assert actual == {venue: ranked[:8] for venue, ranked in by_venue.items()}


def test_covisited_venues_count_their_shared_visitors(rows, venues, rebuilt_sample_views):
    user_venues = read_table(rebuilt_sample_views, "user_venues")
    visitors, venue_counts = (
        user_venues.groupby("venue_id").user.agg(set).to_dict(),
        user_venues.user.value_counts().to_dict(),
    )
    uncapped_count = 0
    for (venue, other), values in read_edges(rows, venues, "covisited").items():
        shared = visitors[venue] & visitors[other]
        assert 1 <= values["users"] <= len(shared)
        if all(venue_counts[user] <= 64 for user in shared):  # no cap applies
            assert values["plain"] == pytest.approx(sum(1 / venue_counts[user] for user in shared), rel=2**-8)
            uncapped_count += 1
    assert uncapped_count > 10_000
