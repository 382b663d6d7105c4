"""Runs the Spark jobs: the build of the views, and `havana staypoints`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import yaml

from havana.common.inputs.date_partitions import list_period_inputs
from havana.common.inputs.listing import Listing, estimate_text_bytes, list_inputs, warn_skipped_files
from havana.common.inputs.plan import plan_inputs
from havana.common.states import parse_states
from havana.common.staypoints_file import check_staypoints_path
from havana.config.settings import Config
from havana.schema import MANIFEST
from havana.spark.build_cache import compute_build_fingerprint, is_build_current
from havana.spark.java import find_java
from havana.spark.replacement_checks import check_same_source, describe_source
from havana.spark.submit import SMALL_INPUT_BYTES, STAYPOINTS_SCRIPT, VIEWS_SCRIPT, submit_job
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath
from havana.storage.scratch import create_scratch_directory


def run_build(
    inputs: list[str],
    directory: StoragePath,
    config: Config,
    states: str | None,
    overwrite: bool,
    name: str | None = None,
    idle_task: Callable[[], None] | None = None,
) -> None:
    """Build the views of `inputs` in `directory`, unless they are current.

    Args:
        inputs: Files, directories and globs.
        directory: Where the views go.
        config: All settings.
        states: The value of --states.
        overwrite: Whether to build whatever `directory` holds.
        name: Stands for `inputs` in all outputs, if they are a temporary file.
        idle_task: Runs in a thread during a small build, which leaves a core idle while Spark starts.
    """
    state_codes, listing = parse_states(states), list_period_inputs(inputs, config.input)
    if not overwrite and is_build_current(directory, compute_build_fingerprint(listing, states, config)):
        warn_skipped_files(listing.skipped)
        return
    # The job repeats these checks, but only after Spark has started.
    plan_inputs(listing, config.input)
    if not overwrite and (previous := OutputDirectory(directory, MANIFEST).read_manifest()):
        check_same_source(previous, describe_source(inputs, state_codes, name), directory)
    flags = [*_format_flags(output=directory, states=states, name=name), *["--overwrite"] * overwrite]
    _run_job(VIEWS_SCRIPT, [*flags, "--input", *inputs], listing, config, idle_task)


def run_staypoints(inputs: list[str], path: StoragePath, config: Config, name: str | None = None) -> None:
    """Write the stay points of `inputs` to the Parquet file `path`. The other arguments are those of `run_build`."""
    check_staypoints_path(path)
    plan_inputs(listing := list_period_inputs(inputs, config.input), config.input)
    _run_job(STAYPOINTS_SCRIPT, [*_format_flags(output=path, name=name), "--input", *inputs], listing, config)


def _run_job(
    script: str, arguments: list[str], listing: Listing, config: Config, idle_task: Callable[[], None] | None = None
) -> None:
    find_java()
    with create_scratch_directory() as scratch_directory, ThreadPoolExecutor(1) as pool:
        settings_path = scratch_directory / "settings.yaml"
        settings_path.write_text(yaml.safe_dump(config.model_dump(mode="json")))
        input_bytes = estimate_text_bytes(listing.files + list_inputs(config.input.venues).files)
        if idle_task and input_bytes < SMALL_INPUT_BYTES:
            pool.submit(idle_task)
        submit_job(script, [*_format_flags(config=settings_path), *arguments], input_bytes)


def _format_flags(**values: object) -> list[str]:
    return [f"--{flag}={value}" for flag, value in values.items() if value is not None]
