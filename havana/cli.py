"""The `havana` command. Each subcommand imports its module when it runs, so that --help loads no heavy library."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from havana import __version__
from havana.config import arguments
from havana.config.arguments import parse_local_path_argument, parse_path_argument
from havana.errors import handle_command_errors
from havana.models import MODELS

ROOT_HELP = "the directory that holds the runs and current.json"


def _run_annotate(args: Namespace) -> None:
    from havana.commands.annotate import run_annotation

    run_annotation(args.inputs, args.output, arguments.read_config(args), args.states, args.overwrite)


def _run_predict(args: Namespace) -> None:
    from havana.storage.schedule_root import track_step

    with track_step("predict", args.output):
        config = arguments.read_config(args)

        from havana.commands.predict import predict

        predict(args.views, args.model_directory, args.output, config)


def _run_staypoints(args: Namespace) -> None:
    from havana.commands.build import run_staypoints

    run_staypoints(args.inputs, args.output, arguments.read_config(args))


def _run_explain(args: Namespace) -> None:
    from havana.commands.explain import explain_venue

    arguments.read_config(args)
    print(explain_venue(args.output, args.venue_id))


def _run_review(args: Namespace) -> None:
    config = arguments.read_config(args)

    from havana.commands.review import write_private_review

    write_private_review(args.output, config)


def _run_evaluate(args: Namespace) -> None:
    config = arguments.read_config(args)

    from havana.commands.evaluate import run_evaluation
    from havana.cross_validation.grid import Grid

    grid = Grid(args.models, args.protocol, args.folds, args.seeds, args.per_state, args.sweep, tuple(args.predictions))
    run_evaluation(args.views, args.output, config, grid, args.scheduler, args.workers)


def _run_plan(args: Namespace) -> None:
    from havana.commands.schedule import plan_run
    from havana.storage.schedule_root import ScheduleRoot

    with ScheduleRoot(args.root).record_errors(None, "plan"):
        if run_directory := plan_run(args.inputs, args.root, args.states, arguments.read_config(args)):
            print(run_directory)


def _run_publish(args: Namespace) -> None:
    from havana.commands.schedule import publish_run
    from havana.storage.schedule_root import track_step

    with track_step("publish", args.directory):
        print(json.dumps(publish_run(args.directory, args.force, arguments.read_config(args), args.keep)))


def _run_fail(args: Namespace) -> None:
    from havana.commands.schedule import fail_run

    arguments.read_config(args)
    fail_run(args.directory, args.step, args.reason)


def _run_rollback(args: Namespace) -> None:
    from havana.commands.schedule import roll_back_run

    arguments.read_config(args)
    print(json.dumps(roll_back_run(args.root)))


def _run_sample(args: Namespace) -> None:
    from havana.commands.sample import create_sample

    create_sample(args.directory, arguments.read_config(args).seed, args.gps)


def _run_setup(args: Namespace) -> None:
    from havana.commands.setup import download_text_encoder, set_up_spark

    config = arguments.read_config(args)
    set_up_spark(args.s3)
    if args.names:
        download_text_encoder(config)


def _add_directory_argument(parser: ArgumentParser, flag: str, description: str, dest: str | None = None) -> None:
    parser.add_argument(flag, type=parse_path_argument, required=True, metavar="DIR", help=description, dest=dest)


def _add_predictions_argument(parser: ArgumentParser) -> None:
    description = "holds the predictions (default: out)"
    parser.add_argument("--output", type=parse_path_argument, default="out", metavar="DIR", help=description)


def _add_inputs_argument(parser: ArgumentParser) -> None:
    description = "CSV, JSON Lines, Parquet, xlsx, GPX, GeoLife's PLT or a Delta table: a file, directory or glob"
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help=description)


def _add_job_arguments(parser: ArgumentParser) -> None:
    _add_inputs_argument(parser)
    arguments.add_build_arguments(parser)
    arguments.add_model_argument(parser)
    arguments.add_text_encoder_argument(parser)
    arguments.add_labels_argument(parser)
    arguments.add_transfer_arguments(parser)
    arguments.add_private_report_argument(parser)
    arguments.add_device_argument(parser)


def _add_predict_arguments(parser: ArgumentParser) -> None:
    _add_directory_argument(parser, "--views", "the views to label")
    _add_directory_argument(parser, "--checkpoint", "the trained model", dest="model_directory")
    _add_directory_argument(parser, "--output", "the directory for the predictions")
    arguments.add_taxonomy_argument(parser)
    arguments.add_labels_argument(parser)
    arguments.add_mask_argument(parser)
    arguments.add_private_report_argument(parser)
    arguments.add_reader_argument(parser)
    arguments.add_device_argument(parser)
    arguments.add_text_encoder_argument(parser)


def _add_evaluate_arguments(parser: ArgumentParser) -> None:
    _add_directory_argument(parser, "--views", "the views to train and test on")
    add = parser.add_argument
    add("--output", type=parse_local_path_argument, required=True, metavar="DIR", help="for results and cached trials")
    add("--models", metavar="A,B", help=f"among {', '.join(MODELS)} (default: all), or package.module:Class")
    description = "also score this table of venue_id,predicted_category, made elsewhere on the same folds"
    add("--predictions", type=parse_path_argument, action="append", default=[], metavar="FILE", help=description)
    add("--protocol", default="venue", metavar="venue,name,paper", help="hold out venues (default), names or graphs")
    add("--per-state", action="store_true", help="train on each state separately, as the paper does")
    add("--folds", metavar="0,1", help="run only these of the five folds")
    add("--seeds", type=int, default=1, metavar="N", help="repeat every trial with N seeds")
    add("--sweep", type=parse_path_argument, metavar="FILE", help="YAML with lists of settings to tune")
    add("--workers", type=int, metavar="N", help="local processes (default: one per GPU, or else per core)")
    add("--scheduler", metavar="ADDRESS", help="a running Dask scheduler, instead of local processes")
    arguments.add_device_argument(parser)
    arguments.add_text_encoder_argument(parser)
    arguments.add_taxonomy_argument(parser)
    arguments.add_labels_argument(parser)


def build_parser() -> ArgumentParser:
    """Return the parser of all subcommands. Each sets `run` to its handler."""
    parser = ArgumentParser(prog="havana", description="Predict the category of each venue from check-ins or GPS.")
    parser.add_argument("--version", action="version", version=f"havana {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def add_command(name: str, handler: Callable[[Namespace], None], description: str) -> ArgumentParser:
        subparser = subparsers.add_parser(name, help=description, description=description)
        subparser.set_defaults(run=handler)
        arguments.add_config_argument(subparser)
        return subparser

    annotate = add_command("annotate", _run_annotate, "build the views, train, and predict every venue's category")
    _add_job_arguments(annotate)
    _add_directory_argument(annotate, "--output", "the directory for the results")

    staypoints = add_command("staypoints", _run_staypoints, "detect the stays in GPS points, and give each a venue")
    _add_inputs_argument(staypoints)
    arguments.add_staypoints_arguments(staypoints)

    _add_predict_arguments(add_command("predict", _run_predict, "run a trained model on views, with or without labels"))

    explain = add_command("explain", _run_explain, "explain the prediction for one venue")
    explain.add_argument("venue_id", metavar="VENUE_ID", help="as spelled in the input")
    _add_predictions_argument(explain)
    _add_predictions_argument(add_command("review", _run_review, "write a private report, to review hidden venues too"))

    _add_evaluate_arguments(add_command("evaluate", _run_evaluate, "compare models by cross-validation"))

    plan = add_command("plan", _run_plan, "print a scheduled run's directory, or nothing if the input is unchanged")
    _add_job_arguments(plan)
    _add_directory_argument(plan, "--root", ROOT_HELP)
    description = "predict with the published model until it is N days old or the data drifts (default: always train)"
    plan.add_argument("--retrain-days", metavar="N", help=description)

    publish = add_command("publish", _run_publish, "point current.json at a finished run that passes the quality gate")
    publish.add_argument("directory", type=parse_path_argument, metavar="RUN", help="as printed by `havana plan`")
    publish.add_argument("--force", action="store_true", help="skip the quality gate")
    publish.add_argument("--keep", type=int, metavar="N", help="delete the runs before the last N published ones")
    arguments.add_device_argument(publish)

    fail = add_command("fail", _run_fail, "set the status of a run to failed, after one of its steps was killed")
    fail.add_argument("directory", type=parse_path_argument, metavar="RUN", help="as printed by `havana plan`")
    fail.add_argument("--step", required=True, help="the step that has failed")
    fail.add_argument("--reason", required=True, metavar="TEXT", help="for summary.json")

    rollback = add_command("rollback", _run_rollback, "point current.json at the previously published run")
    rollback.add_argument("root", type=parse_path_argument, metavar="DIR", help=ROOT_HELP)

    sample = add_command("sample", _run_sample, "write synthetic check-ins in FL, CA and TX")
    sample.add_argument("directory", type=parse_local_path_argument, metavar="DIR", help="receives checkins.csv")
    sample.add_argument("--gps", action="store_true", help="write gps.csv and pois.csv for one city instead")

    setup = add_command("setup", _run_setup, "install Sedona's jar and default settings into this environment's Spark")
    setup.add_argument("--s3", action="store_true", help="also download the jars for reading from S3 (650 MB)")
    setup.add_argument("--names", action="store_true", help="also download the text encoder for venue names (220 MB)")
    return parser


def main(argv: list[str] | None = None) -> None:
    """Run the subcommand in `argv`, which defaults to the process's arguments."""
    with handle_command_errors():
        args = build_parser().parse_args(argv)
        args.run(args)
