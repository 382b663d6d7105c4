"""What the readers share: Spark's paths, Python tasks on the executors, and their errors."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from havana.common.inputs.formats.delimited import create_long_field_error
from havana.common.inputs.input_file import InputFile, create_damaged_file_error
from havana.common.inputs.layout import Layout
from havana.errors import UserError, translate_os_errors
from spark_jobs.runtime.cluster import to_executor_path
from spark_jobs.runtime.errors import TRANSIENT_CAUSE

Item = TypeVar("Item")
FileGroup = list[tuple[int, InputFile, Layout]]  # each file's index among all, the file, and its layout
# Returns the columns of `RawTable.frame`, less partitions. The last argument, `is_numbered`, adds ROW_NUMBER.
Reader = Callable[[SparkSession, FileGroup, bool], DataFrame]

RECORD_FIELDS = [pa.field("file", pa.int32()), pa.field("fault", pa.string()), pa.field("is_misaligned", pa.bool_())]
ROW_NUMBER = pa.field("row_number", pa.int64())  # counted from 1, in text with the header and the empty rows
TASKS_PER_CORE = 4
HADOOP_CODECS = (".gz", ".bz2", ".zst")
HADOOP_SUFFIXES = (*HADOOP_CODECS, ".lz4", ".snappy", ".deflate", ".gzip", ".zstd")
# Hadoop's default local file system refuses a file that was edited after Spark wrote its .crc file.
NO_CHECKSUMS = {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
# What Hadoop's decompressors and Spark's decoders raise on invalid data.
DAMAGE_CAUSE = re.compile(
    r"^Caused by: (?:[a-z]\w*\.)+(ZipException|DataFormatException|ZstdIOException|MalformedInputException"
    r"|EOFException: Unexpected end of|IOException: .*(?i:gzip|bzip|crc|stream corrupted|unexpected end of stream"
    r"|block header|header check|invalid (?:stored|block|code|distance|literal|bit)))",
    re.MULTILINE,
)
URI_SAFE_CHARACTERS = "/_-!.~'()*,;:$&+=@"


def is_readable_by_hadoop(file: InputFile) -> bool:
    """Return whether Spark's file sources can open `file`. They go by its name, also for the codec."""
    path, suffix = file.path, file.path.suffix
    if file.member or path.name[0] in "._" or ":" in "".join(path.parts[1:]) or not str(path).isascii():
        return False
    codec = file.detect_codec()
    return codec == suffix in HADOOP_CODECS if codec else suffix.lower() not in HADOOP_SUFFIXES


def load_with_file_index(reader: DataFrameReader, files: dict[int, InputFile]) -> DataFrame:
    """Return what `reader` loads from `files`, with each row's key in `files` as the column `_file`."""
    uris = [_format_uri(file) for file in files.values()]
    patterns = [re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", unquote(uri)) for uri in uris]  # Spark reads a path as a glob
    # Hadoop caches the S3 client with the options of its first use, and NO_CHECKSUMS would break its uploads.
    is_local = all(isinstance(file.path, Path) for file in files.values())
    frame = reader.options(**NO_CHECKSUMS if is_local else {}).load(patterns)
    if len(files) == 1:
        return frame.withColumn("_file", F.lit(*files))
    indices = frame.sparkSession.createDataFrame(pa.table({"_uri": uris, "_file": pa.array(files, pa.int32())}))
    return frame.withColumn("_uri", F.input_file_name()).join(F.broadcast(indices), "_uri", "left").drop("_uri")


def map_on_executors(
    spark: SparkSession, items: Sequence[Item], read_item: Callable[[Item], Iterable[pa.Table]], schema: pa.Schema
) -> DataFrame:
    """Return the tables that `read_item` yields for each of `items`, reduced and cast to `schema`.

    Only the items' indices are rows, so neither a path nor a credential appears in a query plan.
    """

    def read_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        with translate_os_errors():
            for index in (index for batch in batches for index in batch["id"].to_pylist()):
                for table in read_item(items[index]):
                    yield from table.select(schema.names).cast(schema).to_batches()

    task_count = max(1, min(len(items), TASKS_PER_CORE * spark.sparkContext.defaultParallelism))
    spark_schema = from_arrow_schema(schema, prefer_timestamp_ntz=True)
    return spark.range(len(items), numPartitions=task_count).mapInArrow(read_partition, spark_schema)


def prepare_for_executors(group: FileGroup) -> FileGroup:
    """Return `group` with paths that other machines can open."""
    return [(index, replace(file, path=to_executor_path(file.path)), layout) for index, file, layout in group]


@contextmanager
def translate_read_errors() -> Iterator[None]:
    """Raise a UserError if a task's failure to read a file is the file's fault, and not that of the storage."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        text = str(error)
        if user_error := re.search(r"^havana\.[\w.]+\.(?:User|UnsupportedFormat)Error: (.*)", text, re.MULTILINE):
            raise UserError(user_error[1]) from None
        failed_read = re.search(r"FAILED_READ_FILE.*? file (?:file://)?(\S+)\.", text)
        if failed_read and re.search("MALFORMED_CSV_RECORD|exceeds the maximum", text):
            raise create_long_field_error(unquote(failed_read[1])) from None
        if failed_read and not TRANSIENT_CAUSE.search(text):
            if DAMAGE_CAUSE.search(text):
                raise create_damaged_file_error(unquote(failed_read[1])) from None
            if re.search(r"^Caused by: \S+(AccessDeniedException|.*\(Permission denied\))", text, re.MULTILINE):
                raise UserError(f"Spark cannot read {unquote(failed_read[1])}. Check its permissions.") from None
        raise


def _format_uri(file: InputFile) -> str:
    """Return the URI as `input_file_name` gives it. With a scheme, Hadoop's default file system does not apply."""
    location = f"file://{file.path}" if isinstance(file.path, Path) else str(file.path)
    return quote(location, URI_SAFE_CHARACTERS)
