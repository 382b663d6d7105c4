"""A fraction that some venues lack, such as a gap before a user's first visit, still reaches the network."""

import numpy as np
import pytest

from havana.common.feature_names import FEATURE_NAMES
from havana.data.views import Views
from havana.models.plus.features import (
    FEATURE_OFFSET,
    build_venue_features,
    compute_feature_statistics,
    scan_venue_rows,
)
from havana.runtime.distributed import DistributedContext


@pytest.fixture(scope="module")
def views(sample_views):
    return Views.open(sample_views)


@pytest.fixture(scope="module")
def has_missing_values(views):
    """One entry per fraction."""
    fractions = [np.hstack([rows["rhythm"], rows["habits"]]) for _, rows in scan_venue_rows(views, "rhythm", "habits")]
    return np.isnan(np.vstack(fractions)).any(axis=0)


def compute_deviations(views, statistics):
    return build_venue_features(views, statistics, DistributedContext())[:, FEATURE_OFFSET:].std(axis=0)


def test_fraction_with_missing_values_varies(views, has_missing_values):
    assert has_missing_values[FEATURE_NAMES.index("revisit_after_24h")]
    assert compute_deviations(views, compute_feature_statistics(views))[np.flatnonzero(has_missing_values)].min() > 0.3


def test_fraction_stays_zero_for_model_that_was_trained_without_it(views):
    statistics = compute_feature_statistics(views)
    deviations = compute_deviations(views, statistics | {"rhythm": np.append(np.nan, statistics["rhythm"][1:])})
    assert deviations[0] == 0 < deviations[1]
