"""`havana setup`: prepares the environment's pyspark for a plain `spark-submit`, and downloads the text encoder."""

from havana.config.settings import Config
from havana.errors import log
from havana.spark.environment import prepare_s3, prepare_spark
from havana.spark.warm_up import archive_classes, compile_python_archives


def set_up_spark(with_s3: bool) -> None:
    """Install Sedona's jar and the default settings. `with_s3` also installs the jars for s3:// paths."""
    compile_python_archives(spark_home := prepare_spark())
    archive_classes(spark_home)
    if with_s3:
        prepare_s3()
    log.info("Spark is ready in %s.", spark_home)


def download_text_encoder(config: Config) -> None:
    """Put `config.text_encoder` into the Hub's cache, so that later runs need no network."""
    from havana.text.encoder import TextEncoder  # loads torch

    if encoder := TextEncoder.resolve(config.text_encoder):
        log.info("The text encoder %s is ready.", encoder.name)
