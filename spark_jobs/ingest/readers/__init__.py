"""Loads the files of an input plan as DataFrames of unparsed fields.

Spark's own readers take plain CSV and JSON Lines. Python libraries read everything else, in tasks on the executors.
"""

from collections import defaultdict
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from havana.common.inputs.formats import Layouts
from havana.common.inputs.formats.delimited import check_encoding
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Layout
from spark_jobs.ingest.raw_input import RawFile, RawInput, RawTable
from spark_jobs.ingest.readers.columnar import read_columnar_files
from spark_jobs.ingest.readers.delimited import is_plain_csv, read_irregular_text, read_plain_csv
from spark_jobs.ingest.readers.nested import read_json_files, read_session_table
from spark_jobs.ingest.readers.tasks import FileGroup, Reader

UNORDERED_FORMATS = ("delta", "osm", "table")  # their rows have no position that a user could look up


def load_raw_input(spark: SparkSession, layouts: Layouts) -> RawInput:
    """Return the rows of the files in `layouts`, which `scan_text_files` has completed."""
    entries = [(index, file, layout) for index, (file, layout) in enumerate(layouts.items())]
    files = [
        RawFile(str(file), file.alias, partial(_check_encoding, file, layout), layout.format not in UNORDERED_FORMATS)
        for _, file, layout in entries
    ]
    return RawInput(
        files,
        _read_tables(spark, entries, is_numbered=False),
        lambda indices: _read_tables(spark, [entries[index] for index in sorted(indices)], is_numbered=True),
    )


def _read_tables(spark: SparkSession, entries: FileGroup, is_numbered: bool) -> list[RawTable]:
    # Spark would apply one file's header to all, so only files with the same columns are read together.
    groups: dict[tuple[object, ...], FileGroup] = defaultdict(list)
    for index, file, layout in entries:
        reader = _select_reader(file, layout)
        key = (tuple(layout.columns.items()), tuple(layout.stored_indices), layout.schema, layout.category_names)
        groups[reader, key if reader in (read_irregular_text, read_columnar_files) else layout].append(
            (index, file, layout)
        )

    tables = []
    for group in groups.values():
        _, file, layout = group[0]
        frame = _add_partition_columns(_select_reader(file, layout)(spark, group, is_numbered), group)
        tables.append(RawTable(frame, layout.columns, dict(layout.category_names), layout.format.startswith("json")))
    return tables


def _select_reader(file: InputFile, layout: Layout) -> Reader:
    match layout.format:
        case "csv" | "sheet":
            return read_plain_csv if is_plain_csv(file, layout) else read_irregular_text
        case "json" | "json_document":
            return read_json_files
        case "table":
            return read_session_table
    return read_columnar_files


def _add_partition_columns(frame: DataFrame, group: FileGroup) -> DataFrame:
    """A join, not literals: a partition value may be a user id, which a query plan would show."""
    layout = group[0][2]
    values = {
        column: pa.array([file.partition_values[key] for _, file, _ in group], pa.string())
        for column, key in layout.columns.items()
        if column not in layout.stored_indices
    }
    if not values:
        return frame
    table = pa.table({"file": pa.array([index for index, _, _ in group], pa.int32()), **values})
    return frame.join(F.broadcast(frame.sparkSession.createDataFrame(table)), "file", "left")


def _check_encoding(file: InputFile, layout: Layout) -> None:
    if layout.format in ("csv", "json"):
        check_encoding(file, layout.encoding)
