"""Reads delimited text and sheets, and marks the records that have the wrong number of fields."""

import codecs
import operator
import re
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice, pairwise

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from havana.common.inputs.formats import delimited, spreadsheet
from havana.common.inputs.formats.header import Row
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Layout
from havana.common.inputs.rejection_reasons import Reason
from spark_jobs.ingest.readers.numbered_lines import read_numbered_lines
from spark_jobs.ingest.readers.tasks import (
    RECORD_FIELDS,
    ROW_NUMBER,
    FileGroup,
    is_readable_by_hadoop,
    load_with_file_index,
    map_on_executors,
    prepare_for_executors,
)

ROWS_PER_BATCH = 65_536
SPARK_CHARSETS = {"utf-8": "utf-8", "iso8859-1": "iso-8859-1", "ascii": "us-ascii"}  # by Python's names
VALIDATED_COLUMNS = ("time", "latitude", "longitude", "point")  # a field that shifts into one of these fails to parse
TIME_OR_DEGREES = r'"?(\d[\d/.-]+[T ]\d\d?:[\w:.+ -]*|\d{9,}|-?\d+[.,]\d{3,})"?'


def is_plain_csv(file: InputFile, layout: Layout) -> bool:
    """Return whether each line of `file` is one record that Spark's CSV reader parses correctly."""
    dialect = layout.dialect
    return (
        layout.format == "csv"
        and len(dialect.header_rows) <= 1
        and not (dialect.has_multiline_fields or dialect.has_backslash_escapes or dialect.has_truncated_row)
        and codecs.lookup(layout.encoding).name in SPARK_CHARSETS
        and is_readable_by_hadoop(file)
    )


def read_plain_csv(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    """Return the rows of `group`, whose files have one layout. Spark splits a large file among its cores."""
    layout = group[0][2]
    names = [f"c{index}" for index in range(len(layout.names))]
    dialect = {"sep": layout.dialect.separator, "quote": '"' if layout.dialect.is_quoted else "", "escape": '"'}
    dialect |= {"ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
    schema, charset = _format_string_schema(*names, "raw"), SPARK_CHARSETS[codecs.lookup(layout.encoding).name]
    options = dialect | {
        "maxCharsPerColumn": str(delimited.MAX_FIELD_CHARACTERS),
        "columnNameOfCorruptRecord": "raw",  # set where a record has too few or too many fields
    }
    if is_numbered:
        lines = read_numbered_lines(spark, group, charset)
        frame = lines.withColumn("record", F.from_csv("line", schema, options)).select("*", "record.*")
    else:
        reader = spark.read.format("csv").schema(schema)
        reader = reader.options(**options, header=bool(layout.dialect.header_rows), encoding=charset)
        frame = load_with_file_index(reader, {index: file for index, file, _ in group})
    for header in layout.dialect.header_rows:  # concatenated files repeat it, perhaps after a BOM
        matches = (F.col(names[i]).isin(header[i], f"\ufeff{header[i]}") for i in layout.parsed_indices.values())
        frame = frame.where(~reduce(operator.and_, matches).eqNullSafe(True))

    is_misaligned = F.col("raw").isNotNull()
    extra_field = F.from_csv("raw", _format_string_schema(*names, "extra"), dialect)["extra"]
    fault = F.when(is_misaligned & extra_field.isNotNull(), Reason.TOO_MANY_FIELDS)
    if _is_short_row_unsafe(layout):
        fault = fault.when(is_misaligned & F.col(names[-1]).isNull(), Reason.TOO_FEW_FIELDS)
    return frame.select(
        *(F.col(names[index]).alias(column) for column, index in layout.stored_indices.items()),
        F.col("_file").alias("file"),
        fault.alias("fault"),
        is_misaligned.alias("is_misaligned"),
        *[ROW_NUMBER.name] * is_numbered,
    )


def read_irregular_text(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    """Return the rows of `group`, whose files have the same canonical columns. One task reads each file."""
    fields = [pa.field(column, pa.string()) for column in group[0][2].stored_indices]
    schema = pa.schema(fields + RECORD_FIELDS + [ROW_NUMBER] * is_numbered)
    return map_on_executors(spark, prepare_for_executors(group), _read_file, schema)


def _read_file(entry: tuple[int, InputFile, Layout]) -> Iterator[pa.Table]:
    file_index, file, layout = entry
    records = _read_records(file, layout)
    while batch := list(islice(records, ROWS_PER_BATCH)):
        rows, faults, misalignments, row_numbers = zip(*batch, strict=True)
        columns = {}
        for column, index in layout.stored_indices.items():
            values = pc.utf8_trim_whitespace(pa.array([row[index] for row in rows], pa.string()))
            columns[column] = pc.if_else(pc.equal(values, ""), None, values)
        columns |= {"file": [file_index] * len(rows), "fault": faults, "is_misaligned": misalignments}
        yield pa.table(columns | {ROW_NUMBER.name: row_numbers})


def _read_records(file: InputFile, layout: Layout) -> Iterator[tuple[Row, str | None, bool, int]]:
    """Yield each record below the header, padded to the header's width, with its fault, misalignment and number."""
    dialect, width = layout.dialect, len(layout.names)
    rows = (spreadsheet if layout.format == "sheet" else delimited).read_numbered_rows(file, layout)
    # Concatenated files repeat the title and the header.
    headers = {_strip_row(row) for row in dialect.header_rows}
    first_header_fields = {row[0] for row in headers if row}
    for (row_number, row), (_, next_row) in pairwise(chain(islice(rows, len(dialect.header_rows), None), [(0, None)])):
        if not row or (row[0].strip(" \ufeff") in first_header_fields and _strip_row(row) in headers):
            continue
        fault = None
        if len(row) > width and any(field.strip() for field in row[width:]):  # a spreadsheet adds empty fields
            fault = Reason.TOO_MANY_FIELDS
        elif len(row) < width and _is_short_row_unsafe(layout) and "".join(row).strip():
            fault = Reason.TOO_FEW_FIELDS
        if (
            dialect.has_multiline_fields
            and "\n" in "".join(row)
            and (len(row) > width or _contains_records(row, layout))
        ):
            fault = Reason.UNCLOSED_QUOTE
        elif next_row is None and dialect.has_truncated_row:
            fault = Reason.TRUNCATED_ROW
        yield row + [""] * (width - len(row)), fault, len(row) != width, row_number


def _strip_row(row: Row | tuple[str, ...]) -> tuple[str, ...]:
    fields = [field.strip(" \t\ufeff") for field in row]
    return tuple(fields[: max((index + 1 for index, field in enumerate(fields) if field), default=0)])


def _is_short_row_unsafe(layout: Layout) -> bool:
    """A spreadsheet omits empty final fields, so a short row is a fault only if an id could shift unnoticed."""
    indices = layout.parsed_indices
    return indices.get("user_id", -1) > max(indices.get(column, -1) for column in VALIDATED_COLUMNS)


def _contains_records(row: Row, layout: Layout) -> bool:
    """Return whether a field holds a line break and a record's worth of separators, as after an unclosed quote.

    A long note may hold both, but hardly a time or a coordinate between two separators.
    """
    separator, indices = layout.dialect.separator, layout.parsed_indices
    has_validated_column = any(column in indices for column in VALIDATED_COLUMNS)
    return any(
        index in indices.values()
        or not has_validated_column
        or re.search(rf"[{separator}\n] *{TIME_OR_DEGREES} *([{separator}\n]|$)", field)
        for index, field in enumerate(row)
        if "\n" in field and field.count(separator) >= len(layout.names) - 1
    )


def _format_string_schema(*names: str) -> str:
    return ", ".join(f"{name} string" for name in names)
