"""The values that the input rows give for the venues' attributes, in one row per attribute."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.common.venue_attributes import MISSING_ATTRIBUTES, is_attribute
from spark_jobs.ingest.row_parsing import strip_zero_fraction
from spark_jobs.runtime.session import materialize


def count_attribute_values(rows: DataFrame) -> DataFrame | None:
    """Return `file, user_id, venue_id, category, row_count, attribute, value`, without missing values.

    Args:
        rows: Rows with `file`, the ids, `category`, `fault` and any attribute columns. Without the last, the result
            is None. A row with a `fault` gives no value.
    """
    if not (attributes := list(filter(is_attribute, rows.columns))):
        return None
    keys = ["file", "user_id", "venue_id", "category"]
    # Without `materialize`, Spark would push the filter below the parsing, and repeat that in it.
    counts = materialize(rows.groupBy(*keys, "fault", *attributes).agg(F.count("*").alias("row_count")))
    values = counts.where(F.isnull("fault")).unpivot([*keys, "row_count"], [*attributes], "attribute", "value")
    return values.where(~F.col("value").isin(*MISSING_ATTRIBUTES))


def is_same_text(first: str, second: str) -> Column:
    """Return whether the columns `first` and `second` are equal in any letter case, where `7.0` equals `7`."""
    return F.lower(strip_zero_fraction(F.col(first))) == F.lower(strip_zero_fraction(F.col(second)))
