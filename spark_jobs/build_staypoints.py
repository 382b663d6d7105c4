"""Turn GPS points into one Parquet file of stay points with venue ids."""

from argparse import ArgumentParser
from functools import partial

from havana.common.inputs.date_partitions import list_period_inputs
from havana.common.inputs.listing import warn_skipped_files
from havana.common.pseudonym_key import load_pseudonym_key
from havana.common.staypoints_file import check_staypoints_path
from havana.config import arguments
from havana.config.settings import Config
from havana.spark.environment import check_libraries
from havana.storage.paths import StoragePath
from spark_jobs.ingest.summary import describe_inputs
from spark_jobs.input_stages import find_venue_id_dtypes, open_job_session, plan_files, read_visits
from spark_jobs.runtime.driver import run_driver
from spark_jobs.runtime.errors import retry_after_executor_loss, translate_spark_errors
from spark_jobs.runtime.progress import create_stage_logger
from spark_jobs.runtime.session import start_session
from spark_jobs.views.staypoints import build_staypoints, write_staypoints


def build_staypoints_file(inputs: list[str], path: StoragePath, config: Config, name: str | None = None) -> None:
    """Write the stays of the files `inputs` to the Parquet file `path`. `name` stands for temporary `inputs`."""
    check_libraries()
    check_staypoints_path(path)
    plan, input_bytes = plan_files(list_period_inputs(inputs, config.input), config, name)
    warn_skipped_files(plan.skipped)

    @translate_spark_errors()
    def run_staypoint_stages() -> None:
        log_stage, key = create_stage_logger(), load_pseudonym_key()
        with open_job_session(partial(start_session, config.spark), plan, input_bytes) as spark:
            checkins, final_plan, stays = read_visits(spark, plan, config.input, log_stage)
            describe_inputs(final_plan, checkins.time_forms)
            table = build_staypoints(stays.frame if stays else checkins.frame, key, config.mask_coordinates)
            row_count = write_staypoints(table, path, find_venue_id_dtypes(final_plan))
            log_stage("staypoints", f"{row_count:,} rows in {path}")

    retry_after_executor_loss(run_staypoint_stages)


def main() -> None:
    parser = ArgumentParser(prog="spark-submit spark_jobs/build_staypoints.py", description=__doc__)
    parser.add_argument("--input", nargs="+", required=True, help="files, directories or globs")
    arguments.add_staypoints_arguments(parser)
    with run_driver(parser) as args:
        build_staypoints_file(args.input, args.output, arguments.read_config(args), args.name)


if __name__ == "__main__":
    main()
