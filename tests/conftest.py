import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import settings

from havana.common.inputs.listing import list_inputs
from havana.common.inputs.plan import plan_inputs
from havana.common.sample_data import write_sample
from havana.config.input import InputConfig
from havana.config.settings import Config
from havana.spark.environment import prepare_spark
from havana.spark.submit import C1_ONLY_JVM_OPTION
from tests import awkward

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

STORED_VIEWS = Path(__file__).parent / "data" / "sample_views"
REAL_DATA = Path(__file__).parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """Start with the end-to-end tests in this directory. They take longest, and would otherwise end alone."""
    items.sort(key=lambda item: item.path.parent != Path(__file__).parent)


@pytest.fixture(scope="session", autouse=True)
def set_pseudonym_key():
    """No test reads or makes the developer's own key."""
    os.environ["HAVANA_KEY"] = "the tests' key"


@pytest.fixture(scope="session")
def spark():
    from spark_jobs.runtime.session import start_session

    os.environ["SPARK_HOME"] = str(prepare_spark())
    os.environ["SPARK_SUBMIT_OPTS"] = C1_ONLY_JVM_OPTION
    session = start_session(
        {"spark.sql.shuffle.partitions": 1, "spark.sql.adaptive.enabled": False, "spark.havana.redactErrors": "false"}
    )
    yield session
    session.stop()


@pytest.fixture(scope="session")
def build(spark, tmp_path_factory):
    """A function that builds views in the shared session, and returns their directory."""
    from spark_jobs import pipeline

    def build_views(*inputs, output=None, config=None, **options):
        output = output or tmp_path_factory.mktemp("views")
        pipeline.build([str(path) for path in inputs], output, config or Config(), **options)
        return output

    return build_views


@pytest.fixture(scope="session")
def read(spark):
    """A function that reads check-ins as a build does, with keyword arguments as the `input` settings."""
    from pyspark.sql import functions as F

    from spark_jobs.ingest.categories import normalize_category_spellings
    from spark_jobs.ingest.loading import load_checkins

    def read_checkins(*inputs, **settings):
        config = InputConfig(**settings)
        checkins, _ = load_checkins(spark, plan_inputs(list_inputs(list(map(str, inputs))), config), config)
        return replace(
            checkins, frame=normalize_category_spellings(checkins.frame.withColumn("rows", F.lit(1)), None).drop("rows")
        )

    return read_checkins


@pytest.fixture(scope="session")
def real_file():
    def find_real_file(name):
        if not (REAL_DATA / name).exists():
            pytest.skip(f"the real check-ins are not part of the repository, and {REAL_DATA / name} is absent")
        return REAL_DATA / name

    return find_real_file


@pytest.fixture(scope="session")
def awkward_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("awkward") / "checkins.csv"
    awkward.generate_checkins().to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def awkward_views(build, awkward_file):
    return build(awkward_file)


@pytest.fixture(scope="session")
def sample_file(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample")
    write_sample(directory, seed=0)
    return directory / "checkins.csv"


@pytest.fixture(scope="session")
def sample_views():
    """The stored views of `sample_file`, so that model tests start no Spark. Copy them before any change."""
    return STORED_VIEWS
