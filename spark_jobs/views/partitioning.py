"""Assigns venues to partitions, and training rows to files."""

from dataclasses import dataclass
from itertools import accumulate
from math import ceil

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from sedona.spark import ST_GeoHash, ST_Point

from havana.schema import HOUR_SLOTS

MIN_VISITS_PER_PARTITION = 64_000  # fewer do not pay for a task
PARTITIONS_OF_SMALL_INPUT = 4  # at most
MAX_VISITS_PER_PARTITION = 250_000  # bounds the memory of a Python worker
VENUE_COST_IN_VISITS = 10  # the features of one venue take as long as this many visits
MAX_GRAPH_BYTES = 2**27  # of `user_graphs`, in one file or one partition

StateCounts = dict[str, dict[str, int]]  # the number of `venues` and `checkins` by state


@dataclass(frozen=True)
class FileLayout:
    """The files of `user_graphs`. They depend only on the data, so training is reproducible on any build."""

    state_sizes: dict[str, int]  # in check-ins
    file_size: float  # in the same unit

    @property
    def task_count(self) -> int:
        """The number of tasks that write the files. Small states share a task."""
        return ceil(sum(self.state_sizes.values()) / self.file_size)

    def compute_file_index(self) -> Column:
        """Return the file of a row, such that each file holds an equal range of the `row_id` values of one `state`."""
        file_counts = {state: ceil(size / self.file_size) for state, size in self.state_sizes.items()}
        position = F.shiftright("row_id", 32) + F.lit(2**31)  # in [0, 2^32)
        index_in_state = F.shiftright(position * _look_up_state(file_counts), 32)
        return (_look_up_state(_compute_offsets(file_counts)) + index_in_state).cast("int")


def plan_user_graph_files(
    state_counts: StateCounts, checkin_count: int, user_count: int, graph_size: int
) -> FileLayout:
    """Return the layout of `user_graphs`. `checkin_count` and `user_count` include the excluded states."""
    graphs_per_visit = 1 / graph_size + user_count / checkin_count  # each user's last graph is padded
    visits_per_file = MAX_GRAPH_BYTES / (graphs_per_visit * 4 * graph_size * (HOUR_SLOTS + 5 * graph_size))
    return FileLayout({state: counts["checkins"] for state, counts in state_counts.items()}, visits_per_file)


def choose_partition_count(visit_count: int) -> int:
    """Return a number of partitions that bounds their memory.

    It must not depend on the cores, because the files of `venue_rows`, and so the order of training, follow it.
    """
    small_count = min(PARTITIONS_OF_SMALL_INPUT, ceil(visit_count / MIN_VISITS_PER_PARTITION))
    return max(ceil(visit_count / MAX_VISITS_PER_PARTITION), small_count)


def estimate_state_costs(state_counts: StateCounts) -> dict[str, int]:
    """Return the work of each state's venues, in visits."""
    return {state: n["checkins"] + VENUE_COST_IN_VISITS * n["venues"] for state, n in state_counts.items()}


def add_venue_partition(venues: DataFrame, state_costs: dict[str, int], partition_count: int) -> DataFrame:
    """Add `partition`, which is null in a state that `state_costs` lacks.

    The partitions are ranges of equal cost in the order of state and geohash. Venues that are close share their nearest
    neighbours and their visitors, so little data is replicated between partitions.
    """
    window = (
        Window.partitionBy("state")
        .orderBy(ST_GeoHash(ST_Point("longitude", "latitude"), 8), "venue_id")
        .rowsBetween(Window.unboundedPreceding, Window.currentRow)
    )
    cost_in_state = F.sum(F.col("checkins") + VENUE_COST_IN_VISITS).over(window)
    cumulative_cost = _look_up_state(_compute_offsets(state_costs)) + cost_in_state
    partition = F.floor((cumulative_cost - 1) * partition_count / sum(state_costs.values()))
    return venues.withColumn("partition", partition.cast("int"))


def _compute_offsets(sizes: dict[str, int]) -> dict[str, int]:
    return dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))


def _look_up_state(values: dict[str, int]) -> Column:
    return F.create_map(*(F.lit(item) for entry in values.items() for item in entry))[F.col("state")]
