"""Builds views from a DataFrame of a running Spark session."""

import secrets
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import CalendarIntervalType, UserDefinedType, VariantType, YearMonthIntervalType

from havana.common.inputs.input_file import InputFile
from havana.common.inputs.listing import DATAFRAME_NAME, Listing
from havana.common.inputs.plan import plan_inputs
from havana.common.states import parse_states
from havana.config.arguments import join_flag_values
from havana.config.settings import load_config
from havana.errors import UserError, show_progress, translate_os_errors
from havana.spark.replacement_checks import describe_source
from havana.storage.paths import StoragePath, parse_path
from spark_jobs.ingest.readers.nested import detect_table_layout
from spark_jobs.pipeline import BuildRequest, run_stages
from spark_jobs.runtime.errors import retry_after_executor_loss
from spark_jobs.runtime.session import open_isolated_session

BYTES_PER_CHECKIN = 80  # as text
NON_ARROW_TYPES = UserDefinedType | YearMonthIntervalType | CalendarIntervalType | VariantType


@show_progress()
@translate_os_errors()
def views_from_frame(
    checkins: DataFrame,
    output: str | StoragePath,
    *,
    states: str | Iterable[str] | None = None,
    overwrite: bool = False,
    config: str | StoragePath | None = None,
    **settings: Any,
) -> None:
    """Build the views of `checkins`, as `build_views.py` does from files.

    Args:
        checkins: One row per check-in, with the columns of docs/input-values.md.
        output: The directory of the views.
        states: The states to keep, as a list or as `FL,CA,TX`. None keeps all.
        overwrite: Whether to replace any views in `output`.
        config: A YAML file of settings.
        **settings: Flags and keys of the config, such as `utc=True`.
    """
    if not isinstance(checkins, DataFrame):
        raise UserError(
            f"checkins must be a Spark DataFrame, but is a {type(checkins).__name__}. "
            "Pass a pandas DataFrame to `havana.annotate`."
        )
    build_config, state_codes = load_config(config, **settings), parse_states(join_flag_values(states))
    view_name = f"havana_{secrets.token_hex(8)}"
    with ExitStack() as stack:
        spark = stack.enter_context(open_isolated_session(checkins.sparkSession, build_config.spark))
        _cast_non_arrow_columns(checkins).createGlobalTempView(view_name)  # only a global view crosses sessions
        stack.callback(checkins.sparkSession.catalog.dropGlobalTempView, view_name)

        file = InputFile(Path(DATAFRAME_NAME), DATAFRAME_NAME, table=f"global_temp.{view_name}")
        plan = plan_inputs(Listing(), build_config.input, {file: detect_table_layout(spark, file, build_config.input)})
        input_bytes = checkins.count() * BYTES_PER_CHECKIN
        request = BuildRequest(
            describe_source([], state_codes, DATAFRAME_NAME), plan, input_bytes, parse_path(output), overwrite
        )
        retry_after_executor_loss(lambda: run_stages(lambda _: spark, request, build_config))


def _cast_non_arrow_columns(frame: DataFrame) -> DataFrame:
    """Return `frame` with text in place of the types that Arrow lacks. Sedona's geometries become WKT."""
    names = [field.name for field in frame.schema if isinstance(field.dataType, NON_ARROW_TYPES)]
    return frame.withColumns({name: frame[f"`{name.replace('`', '``')}`"].cast("string") for name in names})
