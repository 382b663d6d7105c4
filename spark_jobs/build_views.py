"""Turn check-in files into Parquet views, partitioned by state."""

from argparse import ArgumentParser
from contextlib import nullcontext

from havana.common.inputs.error_reasons import add_redacted_reason
from havana.config import arguments
from havana.storage.schedule_root import track_step
from spark_jobs.pipeline import build
from spark_jobs.runtime.driver import run_driver


def main() -> None:
    parser = ArgumentParser(prog="spark-submit spark_jobs/build_views.py", description=__doc__)
    parser.add_argument(
        "--input", nargs="+", default=["data/checkins"], help="files, directories or globs (data/checkins)"
    )
    parser.add_argument(
        "--output", type=arguments.parse_path_argument, default="data/views", help="output directory (data/views)"
    )
    arguments.add_build_arguments(parser)
    with run_driver(parser) as args, track_step("build", args.output.parent) as plan:
        if plan:  # the period is the planned one, also after midnight
            args.since, args.until = plan.since or args.since, plan.until or args.until
        config = arguments.read_config(args)
        with add_redacted_reason([*args.input, *config.input.venues]) if plan else nullcontext():
            build(args.input, args.output, config, args.states, args.overwrite, args.name)


if __name__ == "__main__":
    main()
