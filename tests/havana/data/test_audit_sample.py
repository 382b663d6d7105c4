import numpy as np
import pytest

from havana.data.audit_sample import find_audited_venues, order_audit_venues
from havana.data.labels import Labels

VENUE_COUNT = 3000


def create_labels(is_in_input, is_added):
    keys = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, VENUE_COUNT)
    given = is_in_input | is_added
    return Labels(["a"], np.where(given, 0, -1), given, keys, is_added=is_added)


@pytest.mark.parametrize(("audit_count", "skipped_fraction"), [(100, 0), (100, 0.25), (0, 0)])
def test_audited_venues_are_found_among_other_labels(audit_count, skipped_fraction):
    generator = np.random.default_rng(1)
    is_in_input, is_audit = generator.random(VENUE_COUNT) < 0.5, np.zeros(VENUE_COUNT, bool)
    is_audit[order_audit_venues(create_labels(is_in_input, is_audit), ~is_in_input)[:audit_count]] = True
    is_audit &= generator.random(VENUE_COUNT) >= skipped_fraction
    is_added = is_audit | (~is_in_input & (generator.random(VENUE_COUNT) < 0.15))
    is_found = find_audited_venues(create_labels(is_in_input, is_added))
    assert (is_found & is_audit).sum() >= 0.95 * is_audit.sum()
    assert (is_found & ~is_audit).sum() <= 8
