"""Selects the venues of the venue tables that have no check-in, but lie in the area that the check-ins cover."""

from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.names import format_counts
from havana.common.taxonomy import Taxonomy
from havana.errors import log
from spark_jobs.geography.grid import compute_grid_cell, find_surrounding_cells
from spark_jobs.geography.states import add_state
from spark_jobs.ingest.categories import normalize_category_spellings
from spark_jobs.ingest.time_zones import add_time_zone
from spark_jobs.ingest.venue_tables import VALUE_COLUMNS, VenueTable
from spark_jobs.runtime.session import materialize

# A venue within this distance of a visited one is always kept, and one beyond 2 * sqrt(3) times as much never.
AREA_CELL_M = 2000


class DropReason(StrEnum):
    """Why a venue without check-ins is not in the views. The values are stored in the manifest."""

    NO_COORDINATES = "no coordinates"
    OUTSIDE_AREA = "outside the area of the check-ins"
    OTHER_STATE = "in a state that the views lack"


class ExtendedVenues(NamedTuple):
    venues: DataFrame  # the visited ones, and the kept unvisited ones with 0 `checkins`
    unvisited_count: int
    dropped_counts: dict[str, int]  # by `DropReason`


def add_unvisited_venues(
    visited: DataFrame, venue_table: VenueTable | None, states: list[str], taxonomy: Taxonomy | None
) -> ExtendedVenues:
    """Return `visited` with the other venues of `venue_table` in their area, and log how many are left out.

    Args:
        visited: The result of `locate_venues`.
        venue_table: All venue tables, if any.
        states: The states of the views. Only their visited venues define the area.
        taxonomy: For `normalize_category_spellings`.
    """
    if venue_table is None:
        return ExtendedVenues(visited, 0, {})
    venues = _classify_by_area(visited, venue_table, states)
    counts = Counter(dict(map(tuple, venues.groupBy("reason").count().collect())))
    extended, kept_count = visited, 0
    if nearby_count := counts.pop(None, 0):
        kept = add_state(materialize(add_time_zone(venues.where(F.isnull("reason"))))).where(
            F.col("state").isin(states)
        )
        kept_count = kept.count()
        counts += Counter({DropReason.OTHER_STATE.value: nearby_count - kept_count})
        # With these weights, a class keeps the spelling that it has among the visited venues.
        weighted = visited.union(kept.select(visited.columns)).withColumn("rows", F.col("checkins"))
        extended = materialize(normalize_category_spellings(weighted, taxonomy).drop("rows"))
    if counts:
        message = "warning: %s venues of the venue tables have no check-in and are left out: %s."
        log.warning(message, f"{counts.total():,}", format_counts(counts))
    return ExtendedVenues(extended, kept_count, dict(sorted(counts.items())))


def _classify_by_area(visited: DataFrame, venue_table: VenueTable, states: list[str]) -> DataFrame:
    """Return the unvisited venues, materialized, with a `reason` that is null within the area."""
    is_in_states = F.col("state").isin(states)
    cells = find_surrounding_cells(visited.where(is_in_states), AREA_CELL_M).withColumn("is_in_area", F.lit(True))
    reason = F.when(F.isnull("latitude"), DropReason.NO_COORDINATES).when(
        F.isnull("is_in_area"), DropReason.OUTSIDE_AREA
    )
    return materialize(
        venue_table.frame.join(visited, "venue_id", "anti")
        .select("venue_id", *(F.col(f"table_{column}").alias(column) for column in VALUE_COLUMNS))
        .withColumn("cell", compute_grid_cell(AREA_CELL_M))
        .join(cells, "cell", "left")
        .select("venue_id", *VALUE_COLUMNS, F.lit(0).cast("long").alias("checkins"), reason.alias("reason"))
    )
