"""The stages with which both jobs start: from files to visits at venues."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import ceil
from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from havana.common.inputs.kept_columns import (
    check_kept_columns_exist,
)
from havana.common.inputs.listing import Listing, estimate_text_bytes
from havana.common.inputs.plan import InputPlan, plan_inputs
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.errors import log
from havana.storage.paths import StoragePath
from spark_jobs.ingest.checkins import Checkins
from spark_jobs.ingest.loading import load_checkins
from spark_jobs.runtime.cluster import connect_s3, ship_code
from spark_jobs.runtime.progress import StageLogger, log_task_progress
from spark_jobs.runtime.session import configure_for_input_size
from spark_jobs.staypoints.clustering import CLUSTER_ID_PREFIX, read_published_clusters
from spark_jobs.staypoints.stage import Stays, assign_venues, extract_stays


def plan_files(listing: Listing, config: Config, name: str | None) -> tuple[InputPlan, int]:
    """Return the plan of `listing`, and about its size as text. `name` replaces the alias of each file."""
    if name:
        listing = replace(listing, files=[replace(file, alias=name) for file in listing.files])
    return plan_inputs(listing, config.input), estimate_text_bytes(listing.files)


@contextmanager
def open_job_session(
    get_session: Callable[[bool], SparkSession], plan: InputPlan, input_bytes: int, *outputs: StoragePath
) -> Iterator[SparkSession]:
    """Yield the session, set up for the size of the input and for the paths that the executors open.

    `get_session` takes whether any of those paths is on S3.
    """
    log.info("%-13s starting, for about %s MB of input", "spark", f"{ceil(input_bytes / 1e6):,}")
    uses_s3 = not all(
        isinstance(path, Path) for path in [*outputs, *(file.path for file in plan.checkins | plan.venues)]
    )
    spark = get_session(uses_s3)
    with log_task_progress(spark):
        ship_code(spark)
        if uses_s3:
            connect_s3(spark)
        configure_for_input_size(spark, input_bytes)
        yield spark


def read_visits(
    spark: SparkSession,
    plan: InputPlan,
    config: InputConfig,
    log_stage: StageLogger,
    published_views: StoragePath | None = None,
) -> tuple[Checkins, InputPlan, Stays | None]:
    """Return the result of `load_checkins` and, if the input has no venue ids, its stays with their venues.

    The clusters in `published_views` keep their ids.
    """
    checkins, plan = load_checkins(spark, plan, config)
    log_stage("check-ins" if plan.has_venue_ids else "positions", f"{checkins.count:,} of {checkins.read:,} rows")
    if plan.has_venue_ids:
        return checkins, plan, None
    stays = extract_stays(checkins, plan.input_kind, config)
    log_stage("stays", f"{stays.row_count:,}")
    published_clusters = read_published_clusters(spark, published_views, config.cluster_diameter_m)
    frame = assign_venues(stays.frame, checkins.venue_table, config, published_clusters)
    clustered_count = frame.where(F.col("venue_id").startswith(CLUSTER_ID_PREFIX)).count()
    log_stage("venues", f"{stays.row_count - clustered_count:,} stays at POIs, {clustered_count:,} in clusters")
    plan = plan.as_positions(stays.input_kind)
    check_kept_columns_exist([*plan.checkins.values(), *plan.venues.values()], config.keep_columns)  # GPS keeps none
    return checkins, plan, stays._replace(frame=frame)


def find_venue_id_dtypes(plan: InputPlan) -> list[str]:
    """Return the dtypes of the ids in the files that name the venues, if all those files agree."""
    layouts = (plan.checkins if plan.has_venue_ids else plan.venues).values()
    dtypes = {layout.venue_id_dtypes for layout in layouts}
    return list(dtypes.pop()) if len(dtypes) == 1 else []
