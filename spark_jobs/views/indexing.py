"""Dense integer indices for users and venues."""

import hmac
from itertools import accumulate

import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from havana.common.masking import mask_coordinates
from havana.schema import NO_VENUE
from spark_jobs.runtime.session import materialize

ROW_NUMBER_BITS = 33  # `monotonically_increasing_id` holds the partition index above this many bits
PSEUDONYM_BYTES = 16


def index_users(checkins: DataFrame) -> DataFrame:
    """Return `user_id, user_index`, one row per user.

    The index follows a hash of the user's check-ins. An order by id would leak the ids, and an order by pseudonym
    would make the results depend on the key.
    """
    users = checkins.groupBy("user_id").agg(F.bit_xor(F.xxhash64("venue_id", "instant")).alias("trajectory_hash"))
    users = _add_dense_index(users, ["trajectory_hash", "user_id"], F.lit(True))
    return users.select("user_id", F.col("dense_index").alias("user_index"))


def pseudonymize_users(users: DataFrame, key: bytes) -> DataFrame:
    """Return `user_index` and the pseudonym `user` for the result of `index_users`."""
    return users.select("user_index", compute_pseudonym("user_id", key).alias("user"))


def compute_pseudonym(column: str, key: bytes) -> Column:
    """Return the HMAC-SHA256 pseudonym of the ids in `column` under `key`."""

    # A UDF, because a key in a Spark expression would appear in query plans and event logs.
    def hash_batch(user_ids: pa.Array) -> pa.Array:
        digests = (hmac.digest(key, user_id.encode(), "sha256") for user_id in user_ids.to_pylist())
        return pa.array([digest[:PSEUDONYM_BYTES].hex() for digest in digests], pa.string())

    return F.arrow_udf(hash_batch, "string")(column)  # type: ignore[call-overload]  # absent from the stubs


def index_venues(venues: DataFrame, states: list[str]) -> DataFrame:
    """Add `sort_key`, which orders the venues by id, and `venue_index`, which is NO_VENUE outside `states`.

    Unvisited venues follow all others. Ties are broken by index, so they would otherwise change the neighbour lists.
    """
    venues = _add_dense_index(venues, [F.col("checkins") == 0, "venue_id"], F.col("state").isin(states))
    return venues.withColumn("venue_index", F.coalesce("dense_index", F.lit(NO_VENUE))).drop("dense_index")


def mask_venue_coordinates(venues: DataFrame, cell_size_m: float | None) -> DataFrame:
    """Move each venue to the center of its grid cell, unless `cell_size_m` is None."""
    if not cell_size_m:
        return venues

    def snap_to_grid(latitude: pa.Array, longitude: pa.Array) -> pa.Array:
        masked = mask_coordinates(latitude.to_numpy(), longitude.to_numpy(), cell_size_m)
        return pa.StructArray.from_arrays(masked, ["latitude", "longitude"])

    mask = F.arrow_udf(snap_to_grid, "latitude double, longitude double")  # type: ignore[call-overload]
    venues = venues.withColumn("masked", mask("latitude", "longitude"))
    return venues.withColumns({axis: F.col("masked")[axis] for axis in ("latitude", "longitude")}).drop("masked")


def _add_dense_index(frame: DataFrame, order: list[Column | str], is_indexed: Column) -> DataFrame:
    """Add `sort_key`, which increases in `order`, and `dense_index`, which counts the `is_indexed` rows from 0.

    `row_number` over the whole frame would move all rows to one partition.
    """
    frame = materialize(frame.orderBy(*order).withColumn("sort_key", F.monotonically_increasing_id()))
    partition = F.shiftright("sort_key", ROW_NUMBER_BITS).cast("int")
    counts = dict(map(tuple, frame.groupBy(partition).agg(F.count_if(is_indexed)).collect()))
    offsets = list(accumulate((counts.get(index, 0) for index in range(max(counts))), initial=0))
    window = Window.partitionBy(partition).orderBy("sort_key").rowsBetween(Window.unboundedPreceding, Window.currentRow)
    dense_index = F.lit(offsets)[partition] + F.count_if(is_indexed).over(window) - 1
    return frame.withColumn("dense_index", F.when(is_indexed, dense_index.cast("int")))
