"""The ingest stage, from an input plan to valid check-ins or positions."""

from dataclasses import replace
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from havana.common.inputs.input_kind import detect_input_kind, has_venue_ids, may_have_per_user_ids
from havana.common.inputs.plan import InputPlan
from havana.config.input import InputConfig
from havana.errors import log
from spark_jobs.ingest.checkins import Checkins, read_checkins
from spark_jobs.ingest.readers import load_raw_input
from spark_jobs.ingest.readers.scanning import scan_text_files
from spark_jobs.ingest.readers.tasks import translate_read_errors
from spark_jobs.ingest.track_users import merge_track_users


@translate_read_errors()
def load_checkins(spark: SparkSession, plan: InputPlan, config: InputConfig) -> tuple[Checkins, InputPlan]:
    """Return the check-ins of the files in `plan`, and `plan` with the layouts in which they were read."""
    plan = scan_text_files(spark, plan, config)
    if may_have_per_user_ids(plan.checkins.values(), config) and _has_per_user_ids(spark, plan, config):
        log.info("%-13s staypoints. No two users share a location_id, so it is not the venue", "input-kind")
        plan = plan.as_positions("staypoints")
    elif not has_venue_ids(plan.checkins.values(), config):
        plan = plan.as_positions(detect_input_kind(plan.checkins, config))
        if plan.input_kind and not config.input_kind:
            log.info("%-13s %s, by the format and the columns", "input-kind", plan.input_kind)

    checkins = read_checkins(load_raw_input(spark, plan.checkins), load_raw_input(spark, plan.venues), config)
    layouts = enumerate(plan.checkins.values())
    if track_files := [index for index, layout in layouts if layout.is_track and "user_id" in layout.names]:
        checkins = replace(checkins, frame=merge_track_users(checkins.frame, track_files))
    return checkins, plan


def _has_per_user_ids(spark: SparkSession, plan: InputPlan, config: InputConfig) -> bool:
    """Return whether no two users share a venue id. The ids of a single user stay, unless --input-kind is given."""
    ids = [F.col(name).cast("string").alias(name) for name in ("user_id", "venue_id")]
    rows = reduce(DataFrame.union, (table.frame.select(ids) for table in load_raw_input(spark, plan.checkins).tables))
    located = rows.where(F.col("venue_id").try_cast("double").between(0, 1e18))  # noise has none
    venues = located.groupBy("venue_id").agg(F.min("user_id").alias("first"), F.max("user_id").alias("last"))
    is_per_user = F.every(F.col("first") == F.col("last")) & (
        (F.min("first") != F.max("last")) | bool(config.input_kind)
    )
    return bool(venues.agg(is_per_user).collect()[0][0])
