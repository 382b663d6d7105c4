"""Column expressions for machine-written times: ISO 8601, epochs, digit layouts and spreadsheet serial dates."""

import re
from enum import IntEnum

from pyspark.sql import Column
from pyspark.sql import functions as F

from havana.schema import DAY_S, SECOND_US

MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = DAY_S * SECOND_US

# Spark's cast also accepts a bare year or date, which would put every check-in at midnight.
ISO_PATTERN = r"^\d{4}-\d\d-\d\d[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
DATE_PATTERN = r"\w{1,9}[-/. ]+\w{1,9}[-/., ]+\d{1,4}"
OFFSET_PATTERN = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?[+-]\d\d?(?::?\d\d)?)"
SERIAL_DATE_PATTERN = r"[2-7]\d{4}([.,]\d+)?"
SERIAL_NUMBERS_OF_1970 = {"excel": 25_569, "excel1904": 24_107}


class TimeFormat(IntEnum):
    """The format of one value. Those from `ISO_NAIVE` on have no UTC offset."""

    EPOCH_SECONDS = 0
    EPOCH_MILLISECONDS = 1
    EPOCH_MICROSECONDS = 2
    EPOCH_NANOSECONDS = 3
    ISO_WITH_OFFSET = 4
    TYPED_INSTANT = 5
    ISO_NAIVE = 6
    TYPED_NAIVE = 7
    DIGIT_LAYOUT = 8
    SERIAL_DATE = 9


FORMAT_DESCRIPTIONS = {
    TimeFormat.EPOCH_SECONDS: "epoch seconds",
    TimeFormat.EPOCH_MILLISECONDS: "epoch milliseconds",
    TimeFormat.EPOCH_MICROSECONDS: "epoch microseconds",
    TimeFormat.EPOCH_NANOSECONDS: "epoch nanoseconds",
    TimeFormat.ISO_WITH_OFFSET: "ISO 8601 with an offset",
    TimeFormat.TYPED_INSTANT: "typed timestamps",
    TimeFormat.ISO_NAIVE: "ISO 8601",
    TimeFormat.TYPED_NAIVE: "typed timestamps",
    TimeFormat.DIGIT_LAYOUT: "dates without separators",
    TimeFormat.SERIAL_DATE: "spreadsheet serial dates",
}
# The digit counts exclude 20100824 and 201008241918. The exponent converts the unit to microseconds.
EPOCH_PATTERNS_AND_EXPONENTS = {
    TimeFormat.EPOCH_SECONDS: (r"[1-3]\d{9}|[1-9]\d{8}", 6),
    TimeFormat.EPOCH_MILLISECONDS: (r"[1-3]\d{12}", 3),
    TimeFormat.EPOCH_MICROSECONDS: (r"[1-3]\d{15}", 0),
    TimeFormat.EPOCH_NANOSECONDS: (r"[1-3]\d{18}", -3),
}


def detect_format(text: Column) -> Column:
    """Return the `TimeFormat` of `text` if it is ISO 8601 or an epoch, else null."""
    # The most common form skips the slower regular expression. The cast in `parse_iso` validates its digits.
    is_plain_utc = (F.octet_length(text) == len("2010-08-24T19:18:03Z")) & text.endswith("Z")
    is_plain_utc &= (text.substr(11, 1) == "T") & (text.substr(14, 1) == ":")
    has_offset = is_plain_utc | text.rlike(f"{ISO_PATTERN}{OFFSET_PATTERN}$")
    time_format = F.when(has_offset, TimeFormat.ISO_WITH_OFFSET.value)
    time_format = time_format.when(text.rlike(f"{ISO_PATTERN}$"), TimeFormat.ISO_NAIVE.value)
    for epoch_format, (pattern, _) in EPOCH_PATTERNS_AND_EXPONENTS.items():
        time_format = time_format.when(text.rlike(rf"^({pattern})([.,]\d+)?$"), epoch_format.value)
    return time_format


def parse_iso(text: Column) -> Column:
    """Return ISO 8601 `text` in microseconds since 1970: UTC if it has an offset, else its own wall-clock time."""
    with_seconds = F.regexp_replace(text, r"^(.{11}\d\d?:\d\d)(?!:)", "$1:00")  # the cast needs them before an offset
    return F.unix_micros(F.coalesce(text.try_cast("timestamp"), with_seconds.try_cast("timestamp")))


def parse_iso_or_epoch(text: Column, time_format: Column) -> Column:
    """Return `text` in microseconds since 1970, or null if its `time_format` is null."""
    exponent = F.lit([f"E{exponent}" for _, exponent in EPOCH_PATTERNS_AND_EXPONENTS.values()])[time_format]
    epoch = F.concat(normalize_decimal_comma(text), exponent).try_cast("decimal(18, 0)").cast("long")
    is_iso = time_format >= TimeFormat.ISO_WITH_OFFSET.value
    return F.when(is_iso, parse_iso(text)).when(time_format.isNotNull(), epoch)


def convert_number_to_iso(text: Column, number_format: str) -> Column:
    """Return `text` as ISO 8601, or null if it is no number of `number_format`, such as `excel` or `yymmddhhmm`."""
    if number_format in SERIAL_NUMBERS_OF_1970:
        days = normalize_decimal_comma(text).try_cast("double") - SERIAL_NUMBERS_OF_1970[number_format]
        # Without rounding, 18:00 may be stored as 17:59:59.99999.
        timestamp = F.timestamp_seconds(F.round(days * DAY_S))
        return F.when(text.rlike(f"^{SERIAL_DATE_PATTERN}$"), timestamp.cast("string"))

    date_layout, _, _ = number_format.partition("hh")
    date_fields = re.findall("y+|mm|dd", date_layout)
    groups = "".join(rf"(?<{field[0]}>\d{{{len(field)}}})" for field in date_fields)
    width = len(number_format)
    # An integer column drops the leading zero.
    digits = F.lpad(
        F.nullif(F.regexp_extract(text, rf"^(\d{{{width - 1},{width}}})(\.0+)?$", 1), F.lit("")), width, "0"
    )
    pattern = rf"^{groups}(?<hour>\d\d)(?<minute>\d\d)(?<second>\d\d)$"
    padded = F.rpad(digits, len(date_layout) + len("hhmmss"), "0")
    iso_text = F.regexp_replace(padded, pattern, "${y}-${m}-${d} ${hour}:${minute}:${second}")
    if "yyyy" in date_layout:
        return iso_text
    return F.concat(F.when(iso_text >= "69", "19").otherwise("20"), iso_text)  # the pivot year of strptime


def get_minute_of_day(time_us: Column) -> Column:
    return (F.pmod(time_us, F.lit(DAY_US)) / MINUTE_US).cast("int")


def normalize_decimal_comma(text: Column) -> Column:
    return F.replace(text, F.lit(","), F.lit("."))
