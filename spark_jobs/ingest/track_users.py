"""Decides which track files belong to one user. GPX has no user id."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from havana.errors import log
from spark_jobs.ingest.timestamps.formats import MINUTE_US
from spark_jobs.ingest.venue_summary import compute_haversine_km
from spark_jobs.runtime.session import materialize

# A file conflicts with the others if it is this far from them in this many minutes.
MAX_SEPARATION_KM, MIN_SEPARATED_MINUTES = 0.25, 5
MAX_CONFLICT_FRACTION = 0.1  # of one user's files, as from a device with a wrong clock
SINGLE_USER_ID = "all tracks"


def merge_track_users(points: DataFrame, track_files: list[int]) -> DataFrame:
    """Give all files one `user_id` or, if they conflict, each directory or, if its files conflict, each file.

    One user's files must not count as several visitors, or the report would show that user's home.

    Args:
        points: `user_id, instant, latitude, longitude, file`.
        track_files: The values of `file` whose `user_id` is a path, or the name of a GeoLife directory, which stays.
    """
    has_path = F.col("file").isin(track_files) & F.col("user_id").contains("/")
    points = points.withColumn("directory", F.when(has_path, F.regexp_replace("user_id", "/[^/]*$", "")))
    minute, position = F.floor(F.col("instant") / MINUTE_US).alias("minute"), F.struct("latitude", "longitude")
    minutes = points.where(has_path).groupBy("directory", "file", minute).agg(F.min(position).alias("position"))
    if (minutes := materialize(minutes)).isEmpty():
        return points.drop("directory")
    if _find_conflicting_groups(minutes, F.lit(SINGLE_USER_ID)).isEmpty():
        log.info("%-13s one for all track files, because they do not conflict in time", "users")
        return points.withColumn("user_id", F.when(has_path, SINGLE_USER_ID).otherwise(F.col("user_id"))).drop(
            "directory"
        )

    multi_user_directories = materialize(_find_conflicting_groups(minutes, F.col("directory")))
    message = "%-13s one per directory of track files, and one per file in %d directories whose files conflict in time"
    log.info(message, "users", multi_user_directories.count())
    points = points.join(F.broadcast(multi_user_directories), F.col("directory") == F.col("group"), "left")
    user_id = F.coalesce(F.when(F.isnull("group"), F.col("directory")), "user_id")
    return points.withColumn("user_id", user_id).drop("directory", "group")


def _find_conflicting_groups(minutes: DataFrame, group: Column) -> DataFrame:
    """Return each `group` whose files are not of one user, from the `position` of each `file` and `minute`."""
    window = Window.partitionBy("group", "minute").rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    separation_km = compute_haversine_km(F.min("position").over(window), F.max("position").over(window))
    return (
        minutes.withColumn("group", group)
        .withColumn("is_separated", separation_km > MAX_SEPARATION_KM)
        .groupBy("group", "file")
        .agg((F.count_if("is_separated") >= MIN_SEPARATED_MINUTES).cast("int").alias("has_conflict"))
        .groupBy("group")
        .agg(F.avg("has_conflict").alias("conflict_fraction"))
        .where(F.col("conflict_fraction") > MAX_CONFLICT_FRACTION)
        .select("group")
    )
