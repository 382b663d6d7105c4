import pandas as pd
import pytest

from havana.config.settings import Config


@pytest.fixture
def run_staypoints(spark, tmp_path):
    """A function that runs `havana staypoints` in the shared session, with keyword arguments as the input settings."""
    from spark_jobs.build_staypoints import build_staypoints_file

    def read_staypoints(*inputs, mask_metres=None, **settings):
        build_staypoints_file(
            list(map(str, inputs)), tmp_path / "stays.parquet", Config(input=settings, mask_coordinates=mask_metres)
        )
        return pd.read_parquet(tmp_path / "stays.parquet")

    return read_staypoints
