"""Detects misread times that only the distribution of a whole file reveals.

The functions take `groups`: rows with `file`, `time_format`, `time_is_local`, `distinct_count` and the statistics of
`build_time_aggregates`. One file may have several groups.
"""

from collections import defaultdict
from functools import reduce
from operator import or_

from pyspark.sql import Column, Row
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import HINTS, Reason
from havana.errors import UserError
from havana.schema import SECOND_US
from spark_jobs.ingest.raw_input import RawFile
from spark_jobs.ingest.timestamps.formats import DAY_US, TimeFormat

MIN_ROWS_TO_JUDGE = 20  # fewer can show any pattern by chance

TWELVE_HOUR_MASK = sum(1 << hour for hour in range(1, 13))
MIN_NIGHT_FRACTION = 0.15  # a 12-hour clock moves the afternoon to 01:00-05:59
MIN_ROWS_WITHOUT_NIGHT = 500  # a smaller file may really cover only the morning
MIN_SUSPECT_FRACTION = 0.1  # among many files, a few stay within 12 hours by chance

MIN_DATE_LIKE_FRACTION = 0.9  # of true epochs over a few hours, at most a quarter look like dates
MIN_DATE_LIKE_ROWS = 5
EPOCH_OF_2033_S = 2 * 10**9


def build_time_aggregates() -> list[Column]:
    """Return the aggregate expressions that the checks of this module need."""
    time_us, written_minute = F.col("time"), F.col("time_minute")
    written_hour = (written_minute / 60).cast("int")
    time_of_day_us = F.pmod(time_us, F.lit(DAY_US))
    solar_hour = F.pmod(time_of_day_us * 24 / DAY_US + F.col("longitude") / 15, F.lit(24))
    is_night = F.when(F.col("time_is_local"), written_hour.between(1, 5)).otherwise(solar_hour.between(1, 5))
    is_epoch = (F.col("time_format") == TimeFormat.EPOCH_SECONDS.value) & (time_us % SECOND_US == 0)
    is_yyyymmddhh, is_other_date = _match_date_digits(time_us)
    return [
        F.min(time_us).alias("min_time"),
        F.max(time_us).alias("max_time"),
        F.count_if((time_of_day_us == 0) | (written_minute == 0)).alias("midnight_count"),
        F.count(written_minute).alias("written_count"),
        F.bit_or(F.call_function("shiftleft", F.lit(1), written_hour)).alias("hour_mask"),
        F.count_if(written_minute.isNotNull() & is_night).alias("night_count"),
        F.count_if(is_epoch & is_yyyymmddhh).alias("yyyymmddhh_count"),
        F.count_if(is_epoch & is_other_date).alias("other_date_count"),
    ]


def find_yyyymmddhh_files(groups: list[Row], files: list[RawFile]) -> list[int]:
    """Return the indices of the files whose apparent epoch seconds are dates like 2024020118.

    Raises:
        UserError: The numbers fit another date layout, such as yymmddhhmm, whose field order cannot be inferred.
    """
    epoch_groups = [group for group in groups if group.time_format == TimeFormat.EPOCH_SECONDS]
    yyyymmddhh_files, candidates, small_files = [], [], []
    for file, file_groups in _group_by_file(epoch_groups).items():
        row_count, match_count = _sum_field(file_groups, "distinct_count"), _sum_field(file_groups, "yyyymmddhh_count")
        if 2 * match_count > row_count and match_count > _sum_field(file_groups, "other_date_count"):
            yyyymmddhh_files.append(file)
        elif row_count >= MIN_ROWS_TO_JUDGE or _is_after_2033(file_groups):
            candidates.append(file_groups)
        else:
            small_files += file_groups
    for candidate in filter(None, [*candidates, small_files]):
        row_count = _sum_field(candidate, "distinct_count")
        # Epochs within 100 s of each other share all digits but the last two.
        has_evidence = row_count >= MIN_DATE_LIKE_ROWS and _get_span_us(candidate) >= 100 * SECOND_US
        is_date_like = _sum_field(candidate, "other_date_count") >= MIN_DATE_LIKE_FRACTION * row_count
        if is_date_like and (has_evidence or _is_after_2033(candidate)):
            raise UserError(
                f"the times in {files[candidate[0].file].path} are ambiguous: they can be epoch seconds, or dates "
                "without separators. Pass --time-format epoch, or their layout, such as --time-format yymmddhhmm."
            )
    return yyyymmddhh_files


def check_not_all_midnight(groups: list[Row], files: list[RawFile]) -> None:
    """Raise `UserError` for a file of dates that some program converted to timestamps."""
    for file, file_groups in _group_by_file(groups).items():
        row_count = _sum_field(file_groups, "distinct_count")
        spans_days = _get_span_us(file_groups) > DAY_US / 2  # else it may be the first file of an hourly export
        if row_count >= MIN_ROWS_TO_JUDGE and _sum_field(file_groups, "midnight_count") == row_count and spans_days:
            raise UserError(
                f"every time in {files[file].path} is midnight, so each is {Reason.DATE_ONLY}. "
                f"{HINTS[Reason.DATE_ONLY]}."
            )


def check_24_hour_clock(groups: list[Row], files: list[RawFile]) -> None:
    """Raise `UserError` if times were written on a 12-hour clock without AM or PM."""
    written_groups = [group for group in groups if group.written_count]
    suspects = [
        file_groups for file_groups in _group_by_file(written_groups).values() if _is_12_hour_clock(file_groups)
    ]
    row_counts = [_sum_field(file_groups, "written_count") for file_groups in suspects]
    if sum(row_counts) < min(MIN_SUSPECT_FRACTION * _sum_field(groups, "distinct_count"), MIN_ROWS_WITHOUT_NIGHT):
        suspects = []
    if not suspects and _is_12_hour_clock(written_groups):  # files that are too small to judge one by one
        suspects = list(_group_by_file(written_groups).values())
    if suspects:
        other_files = f" and {len(suspects) - 1:,} more files" if len(suspects) > 1 else ""
        raise UserError(
            f"every hour in {files[suspects[0][0].file].path}{other_files} is in 1 to 12, which suggests a 12-hour "
            "clock without AM or PM. Export the times on a 24-hour clock, or name the AM/PM column with "
            "--columns am_pm=NAME. If the times are correct, pass --clock-24h."
        )


def _is_12_hour_clock(groups: list[Row]) -> bool:
    row_count, hour_mask = _sum_field(groups, "written_count"), reduce(or_, (group.hour_mask for group in groups), 0)
    hours = [hour for hour in range(24) if hour_mask >> hour & 1]
    if hour_mask & ~TWELVE_HOUR_MASK or row_count < MIN_ROWS_TO_JUDGE or len(hours) < 3:
        return False
    if row_count >= MIN_ROWS_WITHOUT_NIGHT and len(hours) >= 6 and _get_span_us(groups) > DAY_US:
        return True
    # An export of a few consecutive hours has a narrow range, and ends on the day that it starts.
    is_short_export = hours[-1] - hours[0] < 6 and _get_span_us(groups) < DAY_US / 2
    return not is_short_export and _sum_field(groups, "night_count") >= MIN_NIGHT_FRACTION * row_count


def _match_date_digits(epoch_us: Column) -> tuple[Column, Column]:
    """Return whether the 10 digits of the epoch in seconds fit yyyymmddhh, and whether they fit another layout."""
    first, second, third, fourth, fifth = (
        (epoch_us / (SECOND_US * 100**power)).cast("long") % 100 for power in range(4, -1, -1)
    )

    def is_month_and_day(month: Column, day: Column) -> Column:
        return month.between(1, 12) & day.between(1, 31)

    is_yyyymmddhh = (first * 100 + second).between(1970, 2099) & is_month_and_day(third, fourth) & (fifth <= 24)
    ends_with_year = is_month_and_day(first, second) | is_month_and_day(second, first)
    has_two_digit_year = (ends_with_year | is_month_and_day(second, third)) & (fourth <= 23) & (fifth <= 59)
    return is_yyyymmddhh, has_two_digit_year | (ends_with_year & (third == 20) & (fifth <= 23))


def _group_by_file(groups: list[Row]) -> dict[int, list[Row]]:
    groups_by_file = defaultdict(list)
    for group in sorted(groups, key=lambda group: group.file):
        groups_by_file[group.file].append(group)
    return groups_by_file


def _sum_field(groups: list[Row], field: str) -> int:
    return sum(group[field] for group in groups)


def _get_span_us(groups: list[Row]) -> int:
    return max(group.max_time for group in groups) - min(group.min_time for group in groups)


def _is_after_2033(groups: list[Row]) -> bool:
    return all(group.min_time >= EPOCH_OF_2033_S * SECOND_US for group in groups)
