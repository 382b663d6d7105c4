"""The geography stage: locates each venue, and selects the states that a build keeps."""

from collections import Counter
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import HINTS, Reason
from havana.errors import UserError, log
from havana.schema import OUTSIDE
from spark_jobs.geography.states import add_state
from spark_jobs.ingest.time_zones import add_time_zone
from spark_jobs.ingest.venue_summary import summarize_venues
from spark_jobs.runtime.session import materialize


class StateSelection(NamedTuple):
    state_counts: dict[str, dict[str, int]]  # the number of `venues` and `checkins` in each kept state
    category_counts: dict[str, int]  # the number of kept venues in each category


def locate_venues(observations: DataFrame) -> DataFrame:
    """Return one materialized row per venue: `venue_id, latitude, longitude, checkins, category, time_zone, state`.

    Args:
        observations: The result of `count_venue_observations`.
    """
    return add_state(materialize(add_time_zone(summarize_venues(observations))))


def select_states(venues: DataFrame, states: list[str] | None, are_axes_confirmed: bool) -> StateSelection:
    """Return the counts of the requested states that have check-ins, and log a warning for those that have none.

    Args:
        venues: The result of `locate_venues`.
        states: The requested state codes, or None for all states.
        are_axes_confirmed: Whether --columns names both latitude and longitude, which disables the check for a swap.

    Raises:
        UserError: No requested state has a check-in, or latitude and longitude appear to be swapped.
    """
    counts = [F.count("*").alias("venues"), F.sum("checkins").alias("checkins")]
    groups = venues.groupBy("state", "category").agg(*counts).collect()
    input_states = sorted({group.state for group in groups})
    empty_states = [state for state in states or [] if state not in input_states]
    if states and empty_states == states:
        raise UserError(
            f"no check-in lies in {', '.join(states)}. The input covers {','.join(input_states)}. Fix --states."
        )
    if empty_states:
        log.warning("warning: no check-in lies in %s. Building the other states of --states.", ", ".join(empty_states))

    state_counts = {state: {"venues": 0, "checkins": 0} for state in input_states if not states or state in states}
    category_counts: Counter[str] = Counter()
    for group in (group for group in groups if group.state in state_counts):
        state_counts[group.state]["venues"] += group.venues
        state_counts[group.state]["checkins"] += group.checkins
        if group.category is not None:
            category_counts[group.category] += group.venues
    if not are_axes_confirmed:
        _check_axis_order(venues, state_counts)
    return StateSelection(state_counts, dict(sorted(category_counts.items())))


def _check_axis_order(venues: DataFrame, state_counts: dict[str, dict[str, int]]) -> None:
    """Detect swapped coordinates that pass the range check: those of much of Europe and Africa, which move to sea."""
    venue_count = sum(counts["venues"] for counts in state_counts.values())
    if 2 * state_counts.get(OUTSIDE, {}).get("venues", 0) <= venue_count:
        return
    is_at_sea = F.col("time_zone").rlike("^(Etc|Antarctica)/")
    candidates = venues.where(is_at_sea & (F.abs("longitude") <= 90))
    swapped = add_time_zone(candidates.selectExpr("longitude as latitude", "latitude as longitude"))
    if 2 * (on_land_count := swapped.where(~is_at_sea).count()) > venue_count:
        raise UserError(
            f"{on_land_count:,} of {venue_count:,} venues lie at sea, but on land with {Reason.SWAPPED}. "
            f"{HINTS[Reason.SWAPPED]}. If the coordinates are correct, name both columns in --columns to confirm them."
        )
