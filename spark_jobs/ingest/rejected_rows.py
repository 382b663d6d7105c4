"""Counts and lists rejected rows, and stops the build where they indicate a misread file.

The functions take `groups`: rows with `file`, `reason` (null for valid rows), `row_count` and `is_garbled`.
"""

from collections import Counter, defaultdict

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F

from havana.common.inputs.error_reasons import EXAMPLE_MARKER
from havana.common.inputs.rejection_reasons import EXEMPT_REASONS, FATAL_REASONS, HINTS, Reason
from havana.common.names import sort_by_count
from havana.errors import UserError
from spark_jobs.ingest.raw_input import RawFile

EXAMPLE_COUNT = 3
MAX_VALUE_CHARACTERS = 100
TIME_OR_DEGREES = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ]\d\d?:[\d:., APMZ+-]*)?|\d\d?:[\d:]+|-?\d{1,3}[.,]\d+|0)$"


def count_reasons(groups: list[Row]) -> Counter[str]:
    """Return the number of rejected rows for each reason."""
    return sum((Counter({group.reason: group.row_count}) for group in groups if group.reason), Counter[str]())


def describe_reasons(reason_counts: Counter[str], row_count: int) -> str:
    """Return one sentence on the rejected rows among `row_count` rows."""
    details = "; ".join(f"{count:,} with {reason}" for reason, count in sort_by_count(reason_counts).items())
    return f"{reason_counts.total():,} of {row_count:,} rows cannot be used: {details}."


def list_rejected_rows(rows: DataFrame, reason_counts: Counter[str]) -> DataFrame:
    """Return `file, reason, value, row_key` for each rejected input row.

    Shifted fields can put a user id in any column, so `value` is masked unless it cannot be one.

    Args:
        rows: All rows, with those columns, `copy_count`, `is_misaligned`, the ids and `category`.
        reason_counts: The result of `count_reasons`. If it is empty, no row is scanned.
    """
    if not reason_counts:
        return rows.limit(0).select("file", "reason", "value", "row_key")
    user_id = F.col("user_id")
    rejected = rows.where(F.col("reason").isNotNull()).withColumn("key", F.upper("value"))
    matching_ids = rows.select(F.upper(user_id).alias("key")).join(rejected.select("key"), "key", "semi").distinct()
    rejected = rejected.join(matching_ids.withColumn("is_user_id", F.lit(True)), "key", "left")
    is_aligned = (
        ~F.col("is_misaligned")
        & ~user_id.rlike(r"\d:\d\d|\d[.,]\d|^\d{10}(\d{3})?$")
        & ~F.col("key").contains(F.upper(user_id))
        & ~F.concat_ws(" ", "venue_id", "category").rlike(r"\d:\d\d")
    )
    is_venue_id = F.col("reason") == Reason.DISTANT_LOCATION
    is_safe = F.col("value").rlike(TIME_OR_DEGREES) | is_venue_id | (is_aligned & F.col("is_user_id").isNull())
    copies = rejected.withColumn("copy_index", F.explode(F.sequence(F.lit(1), "copy_count")))
    return copies.select("file", "reason", _mask_value_unless(is_safe), "row_key")


def check_rejected_rows(
    groups: list[Row], rows: DataFrame, rejected: DataFrame, files: list[RawFile], max_fraction: float
) -> None:
    """Raise `UserError` if a file has a wrong encoding, a fatal reason, or too many rejected rows.

    Args:
        groups: The row counts.
        rows: All rows before deduplication, with `file`.
        rejected: The result of `list_rejected_rows`, for the examples in the message.
        files: The files that `file` indexes.
        max_fraction: The fraction of one file's rows that may be rejected.
    """
    # A wrong encoding would corrupt whole classes, such as every café, however few rows they have.
    for file in {group.file for group in groups if group.is_garbled}:
        files[file].check_encoding()  # passes if the file really contains U+FFFD

    row_counts: Counter[int] = Counter()
    reason_counts: dict[int, Counter[str]] = defaultdict(Counter)
    for group in groups:
        row_counts[group.file] += group.row_count
        if group.reason and group.reason not in EXEMPT_REASONS:
            reason_counts[group.file][group.reason] += group.row_count

    def is_refused(file: int) -> bool:
        counts = reason_counts[file]
        return counts.total() > max_fraction * row_counts[file] or any(reason in FATAL_REASONS for reason in counts)

    # `groups` counts a row that several files contain only for the first of them.
    if any(map(is_refused, reason_counts)) and len(files) > 1:
        row_counts = Counter(dict(map(tuple, rows.groupBy("file").count().collect())))
    for file in filter(is_refused, sorted(reason_counts)):
        examples = rejected.where(F.col("file") == file)
        raise UserError(_describe_refusal(files[file], reason_counts[file], row_counts[file], examples, max_fraction))


def _mask_value_unless(is_safe: Column) -> Column:
    value = F.left("value", F.lit(MAX_VALUE_CHARACTERS))
    return F.when(is_safe, value).otherwise(F.regexp_replace(value, r"[\p{L}\p{N}]", "#")).alias("value")


def _describe_refusal(
    file: RawFile, reason_counts: Counter[str], row_count: int, rejected: DataFrame, max_fraction: float
) -> str:
    if fatal_reason := next((reason for reason in FATAL_REASONS if reason in reason_counts), None):
        return f"{file.path} has {fatal_reason}. {HINTS[fatal_reason]}."
    top_reason, value = Reason(next(iter(sort_by_count(reason_counts)))), F.col("value")
    values = rejected.where(F.col("reason") == top_reason).select("value").dropna()
    # If most values of a column fail to parse, it may be the wrong column, even that of the user ids.
    is_parse_failure = top_reason not in (Reason.DISTANT_LOCATION, Reason.UNKNOWN_TIME_ZONE)
    if is_parse_failure and 2 * reason_counts[top_reason] > row_count:
        values = values.select(_mask_value_unless(value.rlike(rf"\d:\d\d|\d[.,]\d{{3}}|{TIME_OR_DEGREES}")))
    examples = values.distinct().orderBy(value.contains("#"), value).take(EXAMPLE_COUNT)
    example_text = f" {EXAMPLE_MARKER}: {', '.join(repr(row.value) for row in examples)}." if examples else ""
    return (
        f"in {file.path}, {describe_reasons(reason_counts, row_count)}{example_text} "
        f"{HINTS[top_reason]}. To reject more than {max_fraction:.0%} of a file's rows, "
        "raise input.max_rejected_share in --config."
    )
