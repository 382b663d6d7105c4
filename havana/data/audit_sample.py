"""The audit sample: unlabelled venues in a fixed random order, from which label_next.csv takes its random rows."""

import numpy as np

from havana.data.labels import Labels

AUDIT_SALT = "audit"
MIN_LABELLED_FRACTION = 0.4  # of the rows, because users skip venues that they do not know
MIN_AUDIT_VENUES = 10  # a shorter run of labels can be chance


def order_audit_venues(labels: Labels, venue_mask: np.ndarray) -> np.ndarray:
    """Return the indices in `venue_mask`, in the order of the audit."""
    return labels.shuffle_venues(venue_mask, AUDIT_SALT)


def find_audited_venues(labels: Labels) -> np.ndarray:
    """Return the mask of the venues that the user has labelled as part of the audit, with shape (venues,).

    They are the start of the audit order, as far as it is densely labelled by --labels. So no file has to mark them.
    """
    is_audited = np.zeros_like(labels.given)
    if labels.is_added is None or not labels.is_added.any():
        return is_audited
    venues = order_audit_venues(labels, labels.is_added | ~labels.given)
    is_added = labels.is_added[venues]
    # Between the density of an audit and that of all added labels, which may be high too.
    threshold = MIN_LABELLED_FRACTION + (1 - MIN_LABELLED_FRACTION) * is_added.mean()
    length = np.cumsum(is_added - threshold).argmax() + 1
    if is_added[:length].sum() >= MIN_AUDIT_VENUES:
        is_audited[venues[:length]] = is_added[:length]
    return is_audited
