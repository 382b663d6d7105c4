"""The table of `havana staypoints`: one row per stay, in a single Parquet file."""

import json
from collections.abc import Iterable, Iterator
from math import ceil

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from havana.common.inputs.formats.arrow_columns import DTYPES_KEY
from havana.common.staypoints_file import KIND, KIND_KEY, SCHEMA
from havana.schema import SECOND_US
from havana.storage.paths import StoragePath, write_atomically
from havana.storage.scratch import create_scratch_directory
from spark_jobs.staypoints.clustering import CLUSTER_ID_PREFIX
from spark_jobs.views.indexing import compute_pseudonym, mask_venue_coordinates

ROWS_PER_PARTITION = 50_000  # bounds the memory of the driver


def build_staypoints(stays: DataFrame, pseudonym_key: bytes, mask_metres: float | None) -> DataFrame:
    """Return the columns of SCHEMA, in time order, from `user_id, instant, dwell_s, latitude, longitude, venue_id`."""
    end = F.col("instant") + F.rint(F.col("dwell_s") * SECOND_US).cast("long")
    venue_id = F.col("venue_id")
    if mask_metres:  # with `started_at`, the exact position could be found by hashing each one in the masked cell
        keyed_id = F.concat(F.lit(CLUSTER_ID_PREFIX), compute_pseudonym("venue_id", pseudonym_key))
        venue_id = F.when(venue_id.startswith(CLUSTER_ID_PREFIX), keyed_id).otherwise(venue_id)
    order = ("instant", "latitude", "longitude", "dwell_s", "venue_id")
    stays = stays.repartitionByRange(ceil(stays.count() / ROWS_PER_PARTITION), *order).sortWithinPartitions(*order)
    return (
        mask_venue_coordinates(stays, mask_metres)
        .withColumns({"started_at": F.timestamp_micros("instant"), "finished_at": F.timestamp_micros(end)})
        .withColumns({"user": compute_pseudonym("user_id", pseudonym_key), "venue_id": venue_id})
        .select(SCHEMA.names)
    )


def write_staypoints(table: DataFrame, path: StoragePath, venue_id_dtypes: list[str]) -> int:
    """Replace `path` with the result of `build_staypoints`, and return its row count.

    The driver writes the file, and holds one partition at a time. Its metadata keeps `venue_id_dtypes` for Python.
    """

    def serialize_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch({"content": [batch.cast(SCHEMA).serialize().to_pybytes()]})

    schema = SCHEMA.with_metadata({KIND_KEY: KIND, DTYPES_KEY: json.dumps(venue_id_dtypes)})
    with create_scratch_directory() as directory:
        with pq.ParquetWriter(scratch_path := directory / "staypoints.parquet", schema, compression="zstd") as writer:
            for row in table.mapInArrow(serialize_batches, "content binary").toLocalIterator():
                writer.write_batch(pa.ipc.read_record_batch(pa.py_buffer(row.content), SCHEMA))
        with pa.memory_map(str(scratch_path)) as content:
            write_atomically(path, memoryview(content.read_buffer()))
        return pq.read_metadata(scratch_path).num_rows
