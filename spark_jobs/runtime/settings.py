"""Spark settings of a build."""

from havana.spark.environment import SEDONA_SETTINGS

LOG_LEVEL_KEY = "spark.log.level"
REDACT_ERRORS_KEY = "spark.havana.redactErrors"
MATERIALIZE_ON_DISK_KEY = "spark.havana.materializeOnDisk"

# The results depend on these, so they override the user's values.
REQUIRED_SETTINGS = SEDONA_SETTINGS | {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.csv.parser.columnPruning.enabled": "false",  # otherwise a wrong number of fields is not detected
}

# spark-submit's flags, spark-defaults.conf and the config's `spark` section override all of the following.
DEFAULT_SETTINGS = {
    "spark.master": "local[*]",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "500000",
    "spark.sql.codegen.cache.maxEntries": "1000",  # a build generates more classes than the default 100
    # The first-level hash map holds 65,536 groups, and most aggregations have far more or far fewer.
    "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
    "spark.sql.icu.caseMappings.enabled": "false",  # ICU takes a second to load
    # Otherwise the Python workers return each large array to the kernel, and page-fault on the next.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(2**25),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**28),
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.ui.explainMode": "simple",
    "spark.sql.adaptive.advisoryPartitionSizeInBytes": "16m",  # compressed size: larger partitions are slow to sort
    "spark.sql.autoBroadcastJoinThreshold": "64m",
    "spark.python.sql.dataFrameDebugging.enabled": "false",  # inspects the Python stack for each column expression
    "spark.sql.parquet.compression.codec": "zstd",
}
LOCAL_MODE_SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.sql.artifact.isolation.enabled": "false",  # a class loader per session slows down code generation
}
CLUSTER_SETTINGS = {
    # Sedona's jar adds classes to a JTS package of which Spark has a copy. The whole package must come from the jar.
    "spark.executor.userClassPathFirst": "true",
    # The partition count depends on the registered cores. On a standalone master, this requires spark.cores.max.
    "spark.scheduler.minRegisteredResourcesRatio": "0.8",
    "spark.executor.syncLogLevel.enabled": "true",  # applies spark.log.level to the executors
    "spark.io.encryption.enabled": "true",  # scratch files hold raw user ids. The key exists only in memory
}
# Apply if the UI or the event log is enabled. Both would show the names of input files, which can be user ids.
MONITORING_SETTINGS = {
    "spark.sql.maxMetadataStringLength": "4",  # truncates a scan's list of files
    "spark.sql.sources.parallelPartitionDiscovery.threshold": str(2**31 - 1),  # a listing job is named after a file
}
