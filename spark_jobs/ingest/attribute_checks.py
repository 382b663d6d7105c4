"""Finds the files in which an attribute column does not describe the venue. See docs/input-values.md."""

from enum import StrEnum
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.venue_attributes import NAME
from spark_jobs.ingest.attribute_rows import is_same_text

ID_COLUMNS = ("user_id", "venue_id")
PRIOR_AGREEMENT, PRIOR_ROW_COUNT = 0.5, 2  # an agreement that few rows measure stays near the prior
AGREEMENT_MARGIN = 0.1  # a city is constant for most users as well as for each venue
MAX_NAME_USER_AGREEMENT = 0.9  # a name this constant for each user says nothing about the venue
MIN_CONCLUSIVE_ROWS = 20  # at venues with several users

FileColumn = tuple[int, str]  # the index of a file, and an attribute


class Exclusion(StrEnum):
    """Why a column is left out. The values are stored in the manifest."""

    FOLLOWS_USER = "follows the user, not the venue"
    COPIES_USER_ID = "holds user ids"
    COPIES_VENUE_ID = "copies the venue id"
    COPIES_CATEGORY = "copies the category"


class Agreement(NamedTuple):
    """The mean fraction of the other rows of a row's user, or of its venue, that have the row's value."""

    by_user: float
    by_venue: float
    is_conclusive: bool

    def follows_user(self, attribute: str) -> bool:
        """Return whether the values of `attribute` depend on the user rather than on the venue."""
        is_constant_name = attribute == NAME and self.by_user > MAX_NAME_USER_AGREEMENT
        return is_constant_name or self.by_user > self.by_venue + AGREEMENT_MARGIN


def find_excluded_columns(values: DataFrame, venues: DataFrame, file_count: int) -> dict[FileColumn, Exclusion]:
    """Return the reason for each column of a file that must not be used.

    Args:
        values: The result of `count_attribute_values`.
        venues: `venue_id` and `category`, which may come from another file than the name.
        file_count: The number of input files.
    """
    copies = _find_copied_columns(values, venues)
    return dict.fromkeys(_find_personal_columns(values, file_count), Exclusion.FOLLOWS_USER) | copies


def _find_copied_columns(values: DataFrame, venues: DataFrame) -> dict[FileColumn, Exclusion]:
    """A column is a copy if it equals the original in most rows that have both."""
    is_name = F.col("attribute") == NAME
    rows = values.join(venues.select("venue_id", F.col("category").alias("venue_category")), "venue_id", "left")
    is_category = F.greatest(is_same_text("value", "category"), is_same_text("value", "venue_category"))
    conditions = {
        Exclusion.COPIES_VENUE_ID: F.when(is_name, is_same_text("value", "venue_id")),
        Exclusion.COPIES_CATEGORY: F.when(is_name, is_category),
        Exclusion.COPIES_USER_ID: is_same_text("value", "user_id"),
    }
    fractions = (F.avg(condition.cast("int")).alias(reason.name) for reason, condition in conditions.items())
    return {
        (group.file, group.attribute): reason
        for group in rows.groupBy("file", "attribute").agg(*fractions).collect()
        for reason in conditions
        if (group[reason.name] or 0) > 0.5
    }


def _find_personal_columns(values: DataFrame, file_count: int) -> list[FileColumn]:
    """Return the columns that follow the user. The whole input decides for a file in which few venues are shared."""
    hashes = (F.xxhash64(F.lower("value")).alias("value"), *(F.xxhash64(key).alias(key) for key in ID_COLUMNS))
    pairs = values.where(F.isnotnull("user_id")).select("file", "attribute", *hashes)
    by_file = pooled = _measure_agreements(pairs)
    if file_count > 1 and not all(agreement.is_conclusive for agreement in by_file.values()):
        pooled = _measure_agreements(pairs.withColumn("file", F.lit(0)))
    pooled_attributes = {attribute for (_, attribute), agreement in pooled.items() if agreement.follows_user(attribute)}

    def is_personal(attribute: str, agreement: Agreement) -> bool:
        if agreement.is_conclusive:
            return agreement.follows_user(attribute)
        # A suspicion suffices to leave a name out, but not to stop the build for a kept column.
        is_suspect = attribute == NAME and agreement.follows_user(attribute)
        return is_suspect or (attribute in pooled_attributes and agreement.by_user >= PRIOR_AGREEMENT)

    return [(file, attribute) for (file, attribute), agreement in by_file.items() if is_personal(attribute, agreement)]


def _measure_agreements(pairs: DataFrame) -> dict[FileColumn, Agreement]:
    """Return the agreements in `pairs`, which has `file`, `attribute`, `value` and the ids. Equal rows count once."""
    by_user, by_venue = (_measure_agreement(pairs, key) for key in ID_COLUMNS)
    return {
        (row.file, row.attribute): Agreement(row.by_user_id, row.by_venue_id, row.venue_id_rows >= MIN_CONCLUSIVE_ROWS)
        for row in by_user.join(by_venue, ["file", "attribute"]).collect()
    }


def _measure_agreement(pairs: DataFrame, key: str) -> DataFrame:
    """Return `file, attribute`, the smoothed mean agreement `by_<key>`, and the `<key>_rows` that measure it."""
    keys, count = [key, "file", "attribute"], F.col("count")
    counts = pairs.repartition(key).distinct().groupBy(*keys, "value").count()
    groups = counts.groupBy(keys).agg(F.sum(count).alias("size"), F.sum(count * (count - 1)).alias("equal_pairs"))
    row_count = F.sum(F.when(F.col("size") > 1, F.col("size")).otherwise(0))
    total = F.ifnull(F.sum(F.try_divide("equal_pairs", F.col("size") - 1)), F.lit(0))
    # Rounding makes the sum independent of the row order.
    mean = F.round((total + PRIOR_ROW_COUNT * PRIOR_AGREEMENT) / (row_count + PRIOR_ROW_COUNT), 6)
    return groups.groupBy("file", "attribute").agg(mean.alias(f"by_{key}"), row_count.alias(f"{key}_rows"))
