"""Gives each venue one name, and one value of each kept column."""

from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.plan import InputPlan
from havana.common.venue_attributes import NAME, index_kept_columns, normalize_attribute
from havana.errors import UserError, log
from spark_jobs.ingest.attribute_checks import Exclusion, FileColumn, find_excluded_columns
from spark_jobs.ingest.attribute_rows import count_attribute_values, is_same_text
from spark_jobs.ingest.checkins import Checkins
from spark_jobs.ingest.row_parsing import REPLACEMENT_CHARACTER, strip_zero_fraction
from spark_jobs.runtime.session import materialize

SHORT_NUMBER_PATTERN = r"^\d{1,5}$"  # a count or a postal code, which equals a numeric user id by chance


class VenueAttributes(NamedTuple):
    venues: DataFrame  # with `name`, and the columns of `index_kept_columns`
    excluded_names: dict[int, Exclusion]  # by the index of the file among the check-ins, followed by the venue tables


def add_attributes(venues: DataFrame, checkins: Checkins, plan: InputPlan, keep_columns: list[str]) -> VenueAttributes:
    """Return `venues` with their attributes. An input that has none costs no Spark job.

    Args:
        venues: One materialized row per `venue_id`, with its `category`.
        checkins: The result of `load_checkins`.
        plan: The files that were read.
        keep_columns: The value of --keep-columns.

    Raises:
        UserError: One of `keep_columns` describes users.
    """
    sources = [checkins.attribute_rows]
    if checkins.venue_table:
        sources.append(checkins.venue_table.attribute_rows.withColumn("file", F.col("file") + len(plan.checkins)))
    if not (frames := [frame for frame in map(count_attribute_values, sources) if frame is not None]):
        return VenueAttributes(venues.withColumn(NAME, F.lit(None).cast("string")), {})

    values, files = reduce(DataFrame.union, frames), [*plan.checkins, *plan.venues]
    kept_columns, exclusions = index_kept_columns(keep_columns), find_excluded_columns(values, venues, len(files))
    for (file, attribute), reason in sorted(exclusions.items()):
        if attribute != NAME:
            raise _create_personal_column_error(kept_columns[attribute], f"in {files[file]} it {reason}")

    values = _drop_excluded_values(values, exclusions).join(venues, "venue_id", "semi")
    chosen = materialize(_choose_values(values, len(plan.checkins)))
    if kept_columns:
        _check_not_visitor_ids(chosen, checkins.frame, kept_columns)
    columns = (F.max(F.when(F.col("attribute") == name, F.col("value"))).alias(name) for name in (NAME, *kept_columns))
    attributes = _drop_user_ids(chosen, checkins.frame).groupBy("venue_id").agg(*columns)
    venues = materialize(venues.join(attributes, "venue_id", "left"))
    _warn_undecodable_names(venues)
    return VenueAttributes(venues, {file: reason for (file, _), reason in exclusions.items()})


def _drop_excluded_values(values: DataFrame, exclusions: dict[FileColumn, Exclusion]) -> DataFrame:
    """Drop the names in `exclusions`, and each value that is the user id of its own row."""
    is_excluded = (F.col("attribute") == NAME) & F.col("file").isin([file for file, _ in exclusions])
    return values.where(~is_excluded & ~is_same_text("value", "user_id").eqNullSafe(True))


def _choose_values(values: DataFrame, checkin_file_count: int) -> DataFrame:
    """Return `venue_id, attribute, value`: from a venue table if possible, the most frequent, and then the lowest."""

    def normalize_batch(attributes: pa.Array, texts: pa.Array) -> pa.Array:
        return pa.array(map(normalize_attribute, attributes.to_pylist(), texts.to_pylist()), pa.string())

    def count_rows(frame: DataFrame) -> DataFrame:
        groups = frame.groupBy("venue_id", "attribute", "is_from_checkins", "value")
        return groups.agg(F.sum("row_count").alias("row_count"))

    # Spark has no Unicode normalization. Counting first leaves one call per spelling, instead of one per user.
    normalize = F.arrow_udf(normalize_batch, "string")  # type: ignore[call-overload]  # absent from the stubs
    spellings = count_rows(values.withColumn("is_from_checkins", F.col("file") < checkin_file_count))
    votes = count_rows(spellings.withColumn("value", normalize("attribute", "value")))
    ranking = F.when(F.isnotnull("value"), F.struct("is_from_checkins", -F.col("row_count"), "value"))
    return votes.groupBy("venue_id", "attribute").agg(F.min(ranking)["value"].alias("value"))


def _check_not_visitor_ids(chosen: DataFrame, checkins: DataFrame, kept_columns: dict[str, str]) -> None:
    """Raise UserError for a kept column that mostly names a visitor of its venue, as `mayor` or `created_by` do."""
    values = chosen.where(F.col("attribute") != NAME).join(checkins, "venue_id", "semi").dropna()
    visitors = checkins.select("venue_id", F.col("user_id").alias("value"))
    matches = values.withColumn("value", strip_zero_fraction(F.col("value"))).join(visitors, visitors.columns, "semi")
    counts = values.groupBy("attribute").count().join(matches.groupBy("attribute").count(), "attribute")
    for attribute, value_count, match_count in sorted(counts.collect()):
        if 2 * match_count > value_count:
            raise _create_personal_column_error(kept_columns[attribute], f"it {Exclusion.COPIES_USER_ID}")


def _drop_user_ids(chosen: DataFrame, checkins: DataFrame) -> DataFrame:
    may_be_user_id = (F.col("attribute") == NAME) | ~F.col("value").rlike(SHORT_NUMBER_PATTERN)
    users = checkins.select("user_id").distinct()
    return chosen.join(users, (F.col("value") == F.col("user_id")) & may_be_user_id, "anti")


def _warn_undecodable_names(venues: DataFrame) -> None:
    if venue_count := venues.where(F.col(NAME).contains(REPLACEMENT_CHARACTER)).count():
        message = "warning: %s venue names hold an undecodable character. If a file is not UTF-8, pass --encoding."
        log.warning(message, f"{venue_count:,}")


def _create_personal_column_error(name: str, cause: str) -> UserError:
    return UserError(
        f"--keep-columns names {name!r}, but {cause}. No output may identify a user. Remove it from --keep-columns."
    )
