"""Parses the times that people and spreadsheets write, such as `24 Aug 2010 19:18` and `8/24/10 7:18 PM`.

Spark splits each into a date and a time of day. The few distinct dates are parsed on the driver, where all those of
one file can be compared to infer the order of day, month and year.
"""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from functools import cache

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.rejection_reasons import Reason
from spark_jobs.ingest.timestamps.formats import DATE_PATTERN, OFFSET_PATTERN, normalize_decimal_comma, parse_iso
from spark_jobs.ingest.timestamps.parsing import list_time_columns

YYYYMMDD = r"^((?:19|20)\d\d)(\d\d)(\d\d)"
REPLACEMENTS = {
    r"[\s\u00a0\u202f]+": " ",
    r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*[.,]* ": "",
    r"^([A-Z]{3} \d+) ([\d:]+(?: \S+)?) (\d{4})$": "$1 $3 $2",  # Apr 03 18:00:09 +0000 2012
    rf"{YYYYMMDD}[T_ -]?(\d\d):?(\d\d):?(\d\d)(?:[.,](?=\d)|(?=\d{{3}}$))": "$1-$2-$3 $4:$5:$6.",  # 20100824191803250
    rf"{YYYYMMDD}[T_ -]?(\d\d):?(\d\d):?(\d\d)": "$1-$2-$3 $4:$5:$6",  # 20100824T191803Z
    rf"{YYYYMMDD}[T_ -]?(\d\d|\d(?=:)):?(\d\d)(\.0+$)?": "$1-$2-$3 $4:$5",  # 201008241918
    rf"{YYYYMMDD}[T_ -](\d\d)(Z?)$": "$1-$2-$3 $4:00$5",  # 20100824T19
}
FIELDS_PATTERN = (
    rf"^({DATE_PATTERN})(?:T|[.,]? (?:AT )?)"
    rf"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)(?: ?([AP])\.?M\.?)?({OFFSET_PATTERN})?$"
)
UNAMBIGUOUS_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y", "%b %d %y")
FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",)}
ORDER_DESCRIPTIONS = {None: "dates written out", "dmy": "day first", "mdy": "month first", "ymd": "year first"}


def parse_written_dates(rows: DataFrame, date_order: str | None) -> tuple[DataFrame, dict[int, str]]:
    """Parse the times that are still in `<column>_text`, and set `time_fault` where the date order is ambiguous.

    Args:
        rows: Deduplicated rows.
        date_order: `dmy`, `mdy` or `ymd`, or None to infer it for each file.

    Returns:
        The rows, and a description of the dates for each file index. That is empty if no text contains a date.
    """
    columns = list_time_columns(rows)
    split_rows = rows.withColumns({f"{column}_fields": _split_fields(F.col(f"{column}_text")) for column in columns})
    date_texts = F.explode(F.array_compact(F.array(*(F.get(f"{column}_fields", 0) for column in columns))))
    dates_by_file = defaultdict(list)
    for file, date in split_rows.select("file", date_texts).distinct().collect():
        dates_by_file[file].append(date)

    records: list[tuple[int, str, str | None, bool]] = []
    descriptions = {}
    for file, dates in dates_by_file.items():
        iso_dates = {date: iso_date for date in dates if (iso_date := _parse_date(date, UNAMBIGUOUS_FORMATS))}
        numeric_dates = [date for date in dates if date not in iso_dates and _fits_any_order(date)]
        order = (date_order or _infer_date_order(numeric_dates)) if numeric_dates else None
        records += [(file, date, iso_date, False) for date, iso_date in iso_dates.items()]
        records += [
            (file, date, order and _parse_date(date, FORMATS_BY_ORDER[order]), not order) for date in numeric_dates
        ]
        descriptions[file] = ORDER_DESCRIPTIONS[order]
    if not records:
        return rows, {}
    schema = "file int, date string, iso_date string, is_ambiguous boolean"
    date_table = rows.sparkSession.createDataFrame(records, schema)
    for column in columns:
        split_rows = _parse_column(split_rows, column, date_table)
    return split_rows.select(rows.columns), descriptions


def _split_fields(text: Column) -> Column:
    """Return an array of the date, the hour, `:mm:ss`, `A` or `P`, and the offset; or null if `text` has no such."""
    text = F.upper(text)
    for pattern, replacement in REPLACEMENTS.items():
        text = F.regexp_replace(text, pattern, replacement)
    fields = F.regexp_replace(text, f"{FIELDS_PATTERN}|(?s)^.*", "$1|$2|$3|$4|$5")
    return F.split(F.nullif(fields, F.lit("||||")), r"\|")


def _parse_column(rows: DataFrame, column: str, date_table: DataFrame) -> DataFrame:
    date, hour, minutes, am_pm, offset = (F.get(f"{column}_fields", index) for index in range(5))
    hour = hour.try_cast("int")
    hour = F.when(am_pm == "", hour).when(hour.between(1, 12), hour % 12 + F.when(am_pm == "P", 12).otherwise(0))
    iso_text = F.concat("iso_date", F.lit("T"), hour.cast("string"), normalize_decimal_comma(minutes), offset)
    joined = rows.withColumn("date", date).join(F.broadcast(date_table), ["file", "date"], "left")
    joined = joined.withColumn("parsed", parse_iso(iso_text))
    is_parsed = F.col("parsed").isNotNull()
    # A time with its own AM or PM needs no check for a 12-hour clock, so it gets no written minute.
    written_minute = F.when(is_parsed & (am_pm == ""), hour * 60 + minutes.substr(2, 2).try_cast("int"))
    return joined.withColumns(
        {
            column: F.coalesce(column, "parsed"),
            f"{column}_is_local": F.col(f"{column}_is_local") & ~(is_parsed & (offset != "")),
            f"{column}_text": F.when(~is_parsed, F.col(f"{column}_text")),
            f"{column}_minute": F.coalesce(f"{column}_minute", written_minute),
            "time_fault": F.when(F.col("is_ambiguous"), Reason.AMBIGUOUS_DATE_ORDER).otherwise(F.col("time_fault")),
        }
    ).select(rows.columns)


def _fits_any_order(date: str) -> bool:
    return any(_parse_date(date, formats) for formats in FORMATS_BY_ORDER.values())


def _infer_date_order(dates: list[str]) -> str | None:
    """Return the order that parses all `dates`, unless another order parses them all with a different result."""
    results = {
        order: tuple(_parse_date(date, formats) for date in dates) for order, formats in FORMATS_BY_ORDER.items()
    }
    orders_by_result = {iso_dates: order for order, iso_dates in results.items() if all(iso_dates)}
    return next(iter(orders_by_result.values())) if len(orders_by_result) == 1 else None


@cache
def _parse_date(date: str, formats: tuple[str, ...]) -> str | None:
    """Return `date` as `yyyy-mm-dd` by the first of the strptime `formats` that fits."""
    words = " ".join(re.findall(r"\w+", re.sub(r"(?<=\d)(ST|ND|RD|TH)\b|(?<=SEP)T\b", "", date)))
    for date_format in formats:
        with suppress(ValueError):
            return datetime.strptime(words, date_format).date().isoformat()
    return None
