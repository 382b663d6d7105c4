"""Counts the neighbours of venues in each view, and selects those to list."""

from typing import NamedTuple

import numpy as np
from pyproj import Geod

from havana.config.models import MAX_ATTENDED_NEARBY
from havana.data.labels import NO_LABEL
from havana.inference.stored_predictions import StoredPredictions
from havana.report.categories import get_final_classes, get_predicted_classes
from havana.report.row_scan import scan_venue_rows
from havana.schema import EDGE_VALUES, NO_VENUE

NEIGHBOUR_VIEWS = (*EDGE_VALUES, "area")  # the area has all nearby venues, and lists none
# Exact counts of these would locate hidden venues, by intersecting the discs around visible ones.
SPATIAL_VIEWS = ("nearby", "area")
NO_NEIGHBOURS = -1
LISTED_COUNT = 3  # per view
# The unit of each view's edge value, and the fields of the edge that add up to it. Distances are computed instead.
EDGE_UNITS = {"nearby": "metre", "previous": "transition", "next": "transition", "covisited": "visitor"}
EDGE_FIELDS = {"transition": ("quick", "soon", "slow"), "visitor": ("users",)}


class NeighbourCounts(NamedTuple):
    """The neighbours of one venue in one view. The first four counts add up to all of them."""

    labelled_agreeing: int  # labelled with the venue's predicted class
    labelled_other: int
    unlabelled_agreeing: int  # predicted as the same class
    unlabelled_other: int
    hidden: int


class Neighbours(NamedTuple):
    counts: np.ndarray  # (venues, NEIGHBOUR_VIEWS, fields of NeighbourCounts). 0 for SPATIAL_VIEWS
    agreeing_tenths: np.ndarray  # (venues, NEIGHBOUR_VIEWS): the rounded fraction that agrees, or NO_NEIGHBOURS
    venues: np.ndarray  # (venues, EDGE_VALUES, LISTED_COUNT): venue indices, strongest first, padded with NO_VENUE
    edge_values: np.ndarray  # the same shape, in EDGE_UNITS


def find_neighbours(run: StoredPredictions, venue_indices: np.ndarray, is_visible: np.ndarray) -> Neighbours:
    """Return the neighbours of the distinct `venue_indices`. Only the venues of the mask `is_visible` are listed."""
    shape = len(venue_indices), len(EDGE_VALUES), LISTED_COUNT
    counts = np.zeros((shape[0], len(NEIGHBOUR_VIEWS), len(NeighbourCounts._fields)), np.int32)
    agreeing_tenths = np.full(counts.shape[:2], NO_NEIGHBOURS, np.int32)
    listed_venues, edge_values = np.full(shape, NO_VENUE, np.int32), np.zeros(shape, np.int32)
    predicted_classes = get_predicted_classes(run)
    # The padding, -1, indexes the appended entries.
    classes, is_labelled = np.append(get_final_classes(run), NO_LABEL), np.append(run.labels.given, False)
    is_visible = np.append(is_visible, False)
    columns = ["venues", *(f"{view}_venues" for view in EDGE_VALUES)]
    columns += [f"{view}_edges" for view, unit in EDGE_UNITS.items() if unit in EDGE_FIELDS]
    for positions, rows in scan_venue_rows(run.views, "venue_rows", columns, venue_indices):
        own_classes = predicted_classes[rows["venues"]]
        for view_index, view in enumerate(NEIGHBOUR_VIEWS):
            venues = rows["nearby_venues" if view == "area" else f"{view}_venues"]
            exists, labelled, visible = venues != NO_VENUE, is_labelled[venues], is_visible[venues]
            agrees = (classes[venues] == own_classes) & (own_classes != NO_LABEL)
            width = MAX_ATTENDED_NEARBY if view == "nearby" else None
            agreeing_tenths[positions, view_index] = _compute_tenths(agrees[:, :width], exists[:, :width])
            if view not in SPATIAL_VIEWS:
                masks = labelled & agrees, labelled & ~agrees, ~labelled & agrees, ~labelled & ~agrees, ~visible
                counts[positions, view_index] = np.column_stack([(mask & exists).sum(axis=1) for mask in masks])
            if view in EDGE_VALUES:
                row_indices, ranks, slots = _select_listed(visible, labelled, agrees)
                targets = positions[row_indices], view_index, slots
                listed_venues[targets] = venues[row_indices, ranks]
                if fields := EDGE_FIELDS.get(EDGE_UNITS[view]):
                    edges = rows[f"{view}_edges"].reshape(*venues.shape, -1)[row_indices, ranks]
                    edge_values[targets] = edges[:, np.isin(EDGE_VALUES[view], fields)].sum(axis=1).round()
    nearby_index = NEIGHBOUR_VIEWS.index("nearby")
    edge_values[:, nearby_index] = _compute_distances(run, venue_indices, listed_venues[:, nearby_index])
    return Neighbours(counts, agreeing_tenths, listed_venues, edge_values)


def _compute_tenths(agrees: np.ndarray, exists: np.ndarray) -> np.ndarray:
    """Return the fraction of each row's neighbours that agree, in tenths, from masks of shape (rows, neighbours)."""
    tenths = (10 * agrees.sum(axis=1) / exists.sum(axis=1).clip(min=1)).round()
    return np.where(exists.any(axis=1), tenths, NO_NEIGHBOURS)


def _select_listed(
    is_visible: np.ndarray, is_labelled: np.ndarray, agrees: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, the rank and the slot of each neighbour to list, from masks of shape (rows, neighbours).

    The strongest neighbour that agrees is always among them, so that the evidence for a prediction is never left out.
    Labelled neighbours are preferred.
    """
    ranks = np.arange(is_visible.shape[1])
    sort_keys = ranks + len(ranks) * ~is_labelled + 2 * len(ranks) * ~is_visible
    is_evidence = is_visible & agrees
    first_evidence = np.where(is_evidence, sort_keys, sort_keys.max()).min(axis=1, keepdims=True)
    sort_keys = np.where(is_evidence & (sort_keys == first_evidence), -1, sort_keys)
    is_listed = is_visible & (sort_keys <= np.sort(sort_keys)[:, :LISTED_COUNT][:, -1:])
    row_indices, listed_ranks = np.nonzero(is_listed)
    return row_indices, listed_ranks, is_listed.cumsum(axis=1)[is_listed] - 1


def _compute_distances(run: StoredPredictions, venue_indices: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Return metres with the shape of `neighbours`. The edges may hold exact distances, which would undo a mask."""
    longitude, latitude = (run.predictions[name].to_numpy() for name in ("longitude", "latitude"))
    sources = np.broadcast_to(venue_indices[:, None], neighbours.shape)
    targets = np.where(neighbours == NO_VENUE, sources, neighbours)
    _, _, metres = Geod(ellps="WGS84").inv(longitude[sources], latitude[sources], longitude[targets], latitude[targets])
    if mask_metres := run.mask_metres:
        metres = mask_metres * np.maximum((metres / mask_metres).round(), 1)
    return np.where(metres < 1000, metres, metres.round(-2)).round()
