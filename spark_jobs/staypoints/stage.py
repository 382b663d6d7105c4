"""The stages in front of the geography, for input without venue ids."""

from dataclasses import replace
from typing import NamedTuple

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from havana.common.inputs.input_kind import create_ambiguous_kind_error
from havana.config.input import InputConfig
from havana.errors import UserError, log
from havana.schema import SECOND_US
from spark_jobs.ingest.checkins import CHECKIN_COLUMNS, Checkins
from spark_jobs.ingest.deduplication import deduplicate_visits
from spark_jobs.ingest.venue_summary import count_venue_observations
from spark_jobs.ingest.venue_tables import VenueTable, apply_table_values
from spark_jobs.runtime.session import materialize
from spark_jobs.staypoints.clustering import cluster_stays
from spark_jobs.staypoints.detection import detect_stays_by_user
from spark_jobs.staypoints.matching import match_stays
from spark_jobs.staypoints.poi_candidates import find_poi_candidates, find_private_candidates

# The fraction of the rows that follow the user's previous one without a gap tells GPS points from check-ins.
MAX_CONTINUOUS_CHECKINS, MIN_CONTINUOUS_POINTS = 0.5, 0.8


class Stays(NamedTuple):
    frame: DataFrame  # materialized, with the columns of `Checkins.frame` and a unique `stay_id`
    row_count: int
    input_kind: str
    point_count: int | None = None  # the distinct GPS points


def extract_stays(positions: Checkins, input_kind: str | None, config: InputConfig) -> Stays:
    """Return the stay points of GPS points, or else the rows of `positions`. An `input_kind` of None is inferred.

    Raises:
        UserError: The kind is ambiguous, or GPS points hold no stay.
    """
    stay_id = F.monotonically_increasing_id()
    if input_kind in (None, "gps"):
        users = materialize(detect_stays_by_user(positions.frame, positions.count, config))
        totals = users.agg(F.sum("point_count"), F.sum("continuous_count"), F.sum(F.size("stays")))
        point_count, continuous_count, stay_count = totals.collect()[0]
        input_kind = input_kind or _infer_input_kind(continuous_count / point_count, config)
    if input_kind != "gps":
        return Stays(materialize(positions.frame.withColumn("stay_id", stay_id)), positions.count, input_kind)
    if not stay_count:
        raise UserError(
            f"the {point_count:,} GPS points hold no stay of {config.stay_duration_minutes:g} minutes within "
            f"{config.stay_distance_m:g} m. For sparse points, raise --stay-gap-minutes. For check-ins, pass "
            "--input-kind checkins."
        )
    stays = users.select("user_id", F.inline("stays"), F.lit(None).cast("string").alias("category"))
    return Stays(materialize(stays.withColumn("stay_id", stay_id)), stay_count, input_kind, point_count)


def assign_venues(
    stays: DataFrame, pois: VenueTable | None, config: InputConfig, published_clusters: DataFrame | None = None
) -> DataFrame:
    """Return the `frame` of `Stays`, materialized, with `venue_id`: the id of one of `pois`, or else of a cluster."""
    stays, clusters = stays.drop("venue_id"), cluster_stays(stays, config.cluster_diameter_m, published_clusters)
    # Both sides of these joins have a row per stay, so a broadcast would only take memory.
    stays = materialize(stays.join(clusters.toDF("stay_id", "venue_id").hint("merge"), "stay_id"))
    if not pois:
        return stays
    candidates = materialize(find_poi_candidates(stays, pois.frame, config.match_distance_m))
    if candidates.isEmpty():
        raise UserError(
            f"no stay is within {config.match_distance_m:g} m of a venue of {pois.format_paths()}. Check the area and "
            "the order of latitude and longitude, raise --match-distance-m, or omit --venues."
        )
    private_candidates = find_private_candidates(stays).join(candidates.where("is_inside"), "stay_id", "anti")
    matches = match_stays(stays, candidates.union(private_candidates).drop("is_inside")).toDF("stay_id", "match_id")
    matched = stays.join(matches.hint("merge"), "stay_id", "left").withColumn(
        "venue_id", F.coalesce("match_id", "venue_id")
    )
    return materialize(matched.drop("match_id"))


def convert_to_checkins(positions: Checkins, stays: Stays, config: InputConfig) -> Checkins:
    """Return `positions` with one check-in per visit, given `stays` whose frame is the result of `assign_venues`."""
    visits = stays.frame if stays.point_count is None else _merge_consecutive_stays(stays.frame, config)
    if positions.venue_table:
        visits = apply_table_values(visits, positions.venue_table)
    visits = materialize(deduplicate_visits(visits))
    count = visits.count()
    distinct_count = stays.point_count or count
    return replace(
        positions,
        frame=visits.select(*CHECKIN_COLUMNS),
        venue_observations=materialize(count_venue_observations(visits)),
        count=count,
        duplicates=positions.count - distinct_count,
        merged=distinct_count - count,
        has_durations=positions.has_durations or stays.input_kind == "gps",
        attribute_rows=stays.frame.withColumn("fault", F.lit(None).cast("string")),
    )


def _infer_input_kind(continuous_fraction: float, config: InputConfig) -> str:
    max_gap = f"{config.stay_gap_minutes:g} minutes"
    evidence = f"{continuous_fraction:.0%} of the rows follow the user's previous one within {max_gap}"
    if MAX_CONTINUOUS_CHECKINS < continuous_fraction < MIN_CONTINUOUS_POINTS:
        raise create_ambiguous_kind_error(f"{evidence}, which fits both GPS points and check-ins")
    input_kind = "gps" if continuous_fraction >= MIN_CONTINUOUS_POINTS else "checkins"
    log.info("%-13s %s, because %s", "input-kind", input_kind, evidence)
    return input_kind


def _merge_consecutive_stays(stays: DataFrame, config: InputConfig) -> DataFrame:
    """Return one row per run of stays at one venue without a gap. A single outlying point splits a stay in two."""
    trajectory = Window.partitionBy("user_id").orderBy("instant", "dwell_s", "latitude", "longitude")
    end = F.col("instant") + F.col("dwell_s") * SECOND_US
    is_continuation = (F.lag("venue_id").over(trajectory) == F.col("venue_id")) & (
        F.col("instant") - F.lag(end).over(trajectory) <= config.stay_gap_minutes * 60 * SECOND_US
    )
    visit_index = F.count_if("is_first").over(trajectory.rowsBetween(Window.unboundedPreceding, Window.currentRow))
    longest = F.max(F.struct("dwell_s", "latitude", "longitude"))
    return (
        stays.withColumn("is_first", ~is_continuation.eqNullSafe(True))
        .withColumn("visit_index", visit_index)
        .groupBy("user_id", "visit_index", "venue_id", "category")
        .agg(
            F.min("instant").alias("instant"),
            ((F.max(end) - F.min("instant")) / SECOND_US).alias("dwell_s"),
            *(longest[axis].alias(axis) for axis in ("latitude", "longitude")),
        )
    )
