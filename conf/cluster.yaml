# Initial settings for all states on a cluster. Pass this file to every step, and set the master with spark-submit.
spark:
  spark.executor.cores: 4
  spark.executor.memory: 6g
  spark.executor.memoryOverhead: 6g  # the Python workers run outside the JVM and use about 1.5 GB per core
checkpoint_seconds: 120
