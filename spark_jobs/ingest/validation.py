"""Assigns each invalid check-in the reason for which it is rejected."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.column_aliases import ALL_ALIASES
from havana.common.inputs.rejection_reasons import Reason
from havana.schema import SECOND_US
from spark_jobs.ingest.timestamps.formats import DATE_PATTERN, DAY_US, SERIAL_DATE_PATTERN

VALID_TIME_RANGE_US = 1, 4_102_444_800 * SECOND_US - 1  # 1970 to 2099, without the 0 that programs write for no time


def add_rejection_reason(rows: DataFrame) -> DataFrame:
    """Add `reason`, which is null for a valid row, and the offending `value` to the result of `deduplicate_rows`."""
    time_us, text, fault = F.col("time"), F.col("time_text"), F.col("fault")
    is_header = ~text.rlike(r"\d\d") & _is_column_name("user_id")  # fastest test first
    is_header &= F.isnull("venue_id") | _is_column_name("venue_id")
    time_reason = (
        F.when(F.col("time_fault").isNotNull(), F.col("time_fault"))
        .when(time_us.isNotNull(), F.when(~time_us.between(*VALID_TIME_RANGE_US), Reason.TIME_OUT_OF_RANGE))
        .when(text.isNull(), Reason.MISSING_TIME)
        .when(is_header, Reason.SECOND_HEADER)
        .when(text.rlike(rf"^{SERIAL_DATE_PATTERN}( \d\d?:.*)?$"), Reason.SERIAL_DATE)
        .when(text.rlike(rf"^({DATE_PATTERN}|(19|20)\d{{6}})$"), Reason.DATE_ONLY)
        .when(text.rlike(r"^\d\d?:[\d:.]+( ?[AP]M)?$"), Reason.TIME_OF_DAY_ONLY)
        .otherwise(Reason.INVALID_TIME)
    )
    time_value = _format_time("time")
    if "end_time_is_undated" in rows.columns:  # a visit past midnight ends on the day after its `date`
        is_overnight = F.col("end_time_is_undated") & (F.col("end_time") < time_us)
        rows = rows.withColumn("end_time", F.col("end_time") + F.when(is_overnight, DAY_US).otherwise(0))
    if "end_time" in rows.columns:
        ends_before_start = (F.col("end_time") < time_us) & (F.col("end_time_is_local") == F.col("time_is_local"))
        end_reason = F.when(F.col("end_time_text").isNotNull() | ends_before_start, Reason.INVALID_END_TIME)
        time_value = F.when(time_reason.isNull(), _format_time("end_time")).otherwise(time_value)
        time_reason = F.coalesce(time_reason, end_reason)

    has_time_reason = ~F.ifnull("is_malformed", F.lit(False)) & time_reason.isNotNull()
    return rows.withColumns(
        {
            "reason": F.when(has_time_reason, time_reason).otherwise(fault),
            "value": F.when(has_time_reason, time_value).otherwise(F.col("location_value")),
            # Two invalid fields in one row suggest that its fields have shifted.
            "is_misaligned": F.col("is_misaligned") | (has_time_reason & fault.isNotNull()),
        }
    )


def _format_time(column: str) -> Column:
    return F.coalesce(f"{column}_text", F.timestamp_micros(column).cast("string"))


def _is_column_name(column: str) -> Column:
    return F.regexp_replace(F.lower(column), r"[\W_]", "").rlike(f"^({'|'.join(sorted(ALL_ALIASES))})$")
