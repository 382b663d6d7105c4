"""Reads Parquet, Delta, GeoPackage, OpenStreetMap and GPS tracks as Arrow batches."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from havana.common.inputs.formats import delta, geopackage, osm, parquet, tracks
from havana.common.inputs.formats.arrow_columns import convert_batch
from havana.common.inputs.input_file import InputFile
from havana.common.inputs.layout import Layout
from havana.storage.paths import map_concurrently
from spark_jobs.ingest.readers.tasks import (
    RECORD_FIELDS,
    ROW_NUMBER,
    FileGroup,
    map_on_executors,
    prepare_for_executors,
)

FORMAT_MODULES = {"delta": delta, "geopackage": geopackage, "osm": osm, "gpx": tracks, "plt": tracks}

# An entry of a FileGroup, and for Parquet its row groups and the number of rows before them.
Split = tuple[int, InputFile, Layout, list[int], int]


def read_columnar_files(spark: SparkSession, group: FileGroup, is_numbered: bool) -> DataFrame:
    """Return the rows of `group`, whose layouts have one schema."""
    splits = [split for splits in map_concurrently(_list_splits, prepare_for_executors(group)) for split in splits]
    layout = group[0][2]
    schema = pa.schema([*(layout.schema or ()), *RECORD_FIELDS, *[ROW_NUMBER] * is_numbered])
    frame = map_on_executors(spark, splits, _read_split, schema)
    # One task scans a whole Delta table, but all cores should parse its rows.
    return frame.repartition(spark.sparkContext.defaultParallelism) if layout.format == "delta" else frame


def _list_splits(entry: tuple[int, InputFile, Layout]) -> list[Split]:
    _, file, layout = entry
    return [(*entry, *split) for split in (parquet.list_splits(file) if layout.format == "parquet" else [([], 0)])]


def _read_split(split: Split) -> Iterator[pa.Table]:
    index, file, layout, row_groups, row_offset = split
    if layout.format == "parquet":
        batches = parquet.read_batches(file, layout, row_groups)
    else:
        batches = FORMAT_MODULES[layout.format].read_batches(file, layout)
    for batch in batches:
        table = convert_batch(file, layout, pa.Table.from_batches([batch]))
        for field, value in zip(RECORD_FIELDS, (index, None, False), strict=True):
            table = table.append_column(field, pa.repeat(pa.scalar(value, field.type), len(table)))
        yield table.append_column(ROW_NUMBER, pa.array(np.arange(len(table)) + row_offset + 1, ROW_NUMBER.type))
        row_offset += len(table)
