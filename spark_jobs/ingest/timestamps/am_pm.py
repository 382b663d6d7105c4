"""Applies a separate AM/PM column."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import Reason
from spark_jobs.ingest.timestamps.formats import HOUR_US

HALF_DAY_US = 12 * HOUR_US


def apply_am_pm(rows: DataFrame) -> DataFrame:
    """Convert `time` to the 24-hour clock, and set `time_fault` where `am_pm` is missing or contradicts the hour.

    `am_pm` is `A`, `P`, empty if the field is neither, or null if the file has no such column. It describes the start,
    so an `end_time` on the 12-hour clock gets its earliest reading that is not before the start.
    """
    am_pm, hour = F.col("am_pm"), F.floor(F.col("time_minute") / 60)
    is_invalid = F.when(hour.between(1, 12), am_pm == "").otherwise(am_pm == F.when(hour == 0, "P").otherwise("A"))
    is_converted = am_pm.isin("A", "P") & hour.between(1, 12)
    time_us = _get_morning_reading("time") + F.when(am_pm == "P", HALF_DAY_US).otherwise(0)
    updates = {
        "time": F.when(is_converted, time_us).otherwise(F.col("time")),
        "time_minute": F.when(am_pm.isNull() | (hour == 0), F.col("time_minute")),
        "time_fault": F.when(hour.isNotNull() & is_invalid, Reason.INVALID_AM_PM).otherwise(F.col("time_fault")),
    }
    if "end_time" in rows.columns:
        morning_end = _get_morning_reading("end_time")
        is_afternoon = (morning_end < time_us) & (morning_end + HALF_DAY_US >= time_us)
        end_us = morning_end + F.when(is_afternoon, HALF_DAY_US).otherwise(0)
        is_end_converted = is_converted & F.floor(F.col("end_time_minute") / 60).between(1, 12)
        updates["end_time"] = F.when(is_end_converted, end_us).otherwise(F.col("end_time"))
    return rows.withColumns(updates)


def _get_morning_reading(column: str) -> Column:
    """Return the time in `column` as if it were marked AM, which turns 12:30 into 00:30."""
    return F.col(column) - F.when(F.col(f"{column}_minute") >= 12 * 60, HALF_DAY_US).otherwise(0)
