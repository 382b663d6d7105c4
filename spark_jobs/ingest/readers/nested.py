"""Reads JSON and tables of the Spark session, whose columns may be nested."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import StructType

from havana.common.inputs.columns import match_columns
from havana.common.inputs.formats import json_records
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import InputOptions, Layout, flatten_schema
from havana.common.inputs.rejection_reasons import Reason
from havana.errors import UserError
from spark_jobs.ingest.readers.numbered_lines import read_numbered_lines
from spark_jobs.ingest.readers.tasks import (
    ROW_NUMBER,
    FileGroup,
    is_readable_by_hadoop,
    load_with_file_index,
    map_on_executors,
    prepare_for_executors,
)

CORRUPT_RECORD = "_corrupt_record"
LINES_PER_BATCH = 65_536


def infer_json_layout(spark: SparkSession, group: FileGroup, options: InputOptions) -> Layout:
    """Return the layout of all records in `group`. A key such as `category` may first appear far down."""
    _, file, layout = group[0]
    reader = spark.read.format("json").option("primitivesAsString", True)
    try:
        if _is_plain_json_lines(group):
            schema = load_with_file_index(reader, {index: file for index, file, _ in group}).drop("_file").schema
        else:
            schema = reader.json(_read_lines(spark, group, is_numbered=False).rdd.map(lambda row: row.line)).schema
    except AnalysisException:
        raise UserError(f"{file} spells a key in several letter cases. Use one spelling.") from None
    return _replace_schema(file, layout, schema, options)


def detect_table_layout(spark: SparkSession, file: InputFile, options: InputOptions) -> Layout:
    """Return the layout of the table `file.table` of the session."""
    layout = _replace_schema(file, Layout("table", "DataFrame", ()), spark.table(file.table or "").schema, options)
    types = dict(read_session_table(spark, [(0, file, layout)], is_numbered=False).dtypes)
    for column in ("user_id", "venue_id"):
        if types.get(column) in ("float", "double"):
            raise UserError(f"{file} stores {column} as floating point, which loses digits. Cast it to a string.")
    return layout


def read_json_files(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    """Return the rows of `group`, whose files have one layout from `infer_json_layout`."""
    layout, is_plain = group[0][2], _is_plain_json_lines(group)
    schema = from_arrow_schema(layout.schema)
    row_numbers = [F.col("_row_number").alias(ROW_NUMBER.name)] * is_numbered
    if is_plain and not is_numbered:
        frame = load_with_file_index(
            spark.read.format("json").schema(schema), {index: file for index, file, _ in group}
        )
    else:
        lines = read_numbered_lines(spark, group) if is_plain else _read_lines(spark, group, is_numbered)
        record = F.from_json("line", schema, {"columnNameOfCorruptRecord": CORRUPT_RECORD})
        lines = lines.withColumnRenamed(ROW_NUMBER.name, "_row_number")  # a JSON key may have that name
        frame = lines.withColumn("record", record).select("_file", *["_row_number"] * is_numbered, "record.*")
    is_corrupt = F.isnotnull(CORRUPT_RECORD) if CORRUPT_RECORD in schema.names else F.lit(False)
    return _select_columns(frame, layout, F.col("_file"), F.when(is_corrupt, Reason.INVALID_JSON), *row_numbers)


def read_session_table(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    """Return the rows of the one table in `group`. They have no order, so they are never numbered."""
    assert not is_numbered
    index, file, layout = group[0]
    return _select_columns(spark.table(file.table or ""), layout, F.lit(index), F.lit(None).cast("string"))


def _is_plain_json_lines(group: FileGroup) -> bool:
    return all(
        layout.format == "json" and layout.encoding == "utf-8" and is_readable_by_hadoop(file)
        for _, file, layout in group
    )


def _read_lines(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    def read_file(entry: tuple[int, InputFile, Layout]) -> Iterator[pa.Table]:
        index, file, layout = entry
        records = (pair for pair in enumerate(json_records.read_lines(file, layout), 1) if pair[1].strip())
        while batch := list(islice(records, LINES_PER_BATCH)):
            row_numbers, lines = zip(*batch, strict=True)
            yield pa.table({"_file": [index] * len(batch), "line": lines, ROW_NUMBER.name: row_numbers})

    schema = pa.schema([("_file", pa.int32()), ("line", pa.string()), *[ROW_NUMBER] * is_numbered])
    return map_on_executors(spark, prepare_for_executors(group), read_file, schema)


def _replace_schema(file: InputFile, layout: Layout, spark_schema: StructType, options: InputOptions) -> Layout:
    schema = to_arrow_schema(spark_schema)
    paths = flatten_schema(schema)
    layout = replace(layout, names=tuple(paths), field_paths=tuple(paths.values()), schema=schema)
    return match_columns(file, layout, options)


def _select_columns(
    frame: DataFrame, layout: Layout, file_index: Column, fault: Column, *other_columns: Column
) -> DataFrame:
    def get_field(index: int) -> Column:
        return F.col(".".join(f"`{name.replace('`', '``')}`" for name in layout.field_paths[index]))

    return frame.select(
        *(get_field(index).alias(column) for column, index in layout.stored_indices.items()),
        file_index.alias("file"),
        fault.alias("fault"),
        F.lit(False).alias("is_misaligned"),
        *other_columns,
    )
