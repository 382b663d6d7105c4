"""`user_graphs`: the training rows of the paper's model, each a graph of a few venues of one user.

Matrices are flattened row by row, with 0 where there is no edge. A graph lies in the state of its first venue.
"""

from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame, GroupedData
from pyspark.sql import functions as F

from havana.schema import NO_VENUE
from spark_jobs.features.user_graphs import TRANSITION_MATRICES, assemble_graph_rows, generate_user_graphs
from spark_jobs.views.parquet_files import TrainingFileWriter
from spark_jobs.views.partitioning import FileLayout


def split_into_graphs(trajectories: DataFrame, venues: DataFrame, files: FileLayout, graph_size: int) -> DataFrame:
    """Return the columns of `generate_user_graphs`, with each graph's `state` and `file_index`."""
    schema = "row_id long, venues array<int>, venue_partitions array<int>, hour_positions array<int>"
    schema += "".join(f", {name} array<float>" for name in TRANSITION_MATRICES)
    inputs = ("user_index", "venue_index", "venue_partition", "latitude", "longitude", "instant", "local_s")
    graphs = trajectories.select(*inputs).mapInArrow(partial(generate_user_graphs, graph_size=graph_size), schema)
    return graphs.join(venues.select("venue_index", "state"), F.col("venues")[0] == F.col("venue_index")).select(
        *graphs.columns, "state", files.compute_file_index().alias("file_index")
    )


def look_up_graph_pmi(graphs: DataFrame, pmi: DataFrame, graph_size: int, partition_count: int) -> DataFrame:
    """Return `file_index, row_id, position, pmi` for each nonzero entry of the graphs' flattened PMI matrices.

    `pmi` is the result of `compute_pmi`, in `partition_count` venue partitions.
    """
    keys = [F.col(name).alias(name) for name in ("file_index", "row_id")]  # new ids, for a cogroup with `graphs`
    entries = (
        graphs.select(*keys, "venues", "venue_partitions", F.posexplode("venues").alias("row", "source_index"))
        .where(F.col("source_index") != NO_VENUE)
        .withColumn("partition", F.get("venue_partitions", F.col("row")))
        .drop("venue_partitions")
        .repartitionById(partition_count, "partition")
        .select("*", F.posexplode("venues").alias("column", "target_index"))
        .where(F.col("target_index") != F.col("source_index"))
    )
    position = F.col("row") * graph_size + F.col("column")
    return (
        entries.hint("shuffle_hash")
        .join(pmi, ["source_index", "target_index", "partition"])
        .select("file_index", "row_id", position.alias("position"), F.col("pmi").cast("float"))
    )


def write_user_graphs(
    graphs: DataFrame, graph_pmi: DataFrame, task_count: int, graph_size: int, writer: TrainingFileWriter
) -> DataFrame:
    """Return the query that writes the table from the results of `split_into_graphs` and `look_up_graph_pmi`."""

    def group_by_file(frame: DataFrame) -> GroupedData:
        return frame.repartitionById(task_count, "file_index").groupBy("file_index")

    def write_file(key: tuple[pa.Scalar, ...], file_graphs: pa.Table, pmi_entries: pa.Table) -> pa.Table:
        return writer.write_rows(assemble_graph_rows(file_graphs, pmi_entries, graph_size), key[0].as_py())

    groups = group_by_file(graphs.drop("venue_partitions")).cogroup(group_by_file(graph_pmi))
    return groups.applyInArrow(write_file, "row_count long")
