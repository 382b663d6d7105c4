"""Flags that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from havana.config.settings import Config
    from havana.storage.paths import StoragePath


def parse_path_argument(text: str) -> "StoragePath":
    from havana.storage import paths  # imported here to keep --help fast

    return paths.parse_path(text)


def parse_local_path_argument(text: str) -> Path:
    if "://" in text:
        raise ArgumentTypeError(f"{text} is a URL, but a local or mounted path is required")
    return Path(text)


def add_config_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=parse_path_argument, metavar="FILE", help="YAML that overrides the default settings"
    )


def add_build_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--states", metavar="FL,CA,TX", help="keep only these states (default: everything)")
    parser.add_argument(
        "--overwrite", action="store_true", help="rebuild the views, even if they are current or of another input"
    )
    add_taxonomy_argument(parser)
    add_mask_argument(parser)
    _add_input_arguments(parser)


def add_staypoints_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--output", type=parse_path_argument, required=True, metavar="FILE.parquet", help="the table of stay points"
    )
    add_mask_argument(parser)
    _add_input_arguments(parser)


def _add_input_arguments(parser: ArgumentParser) -> None:
    add_argument = parser.add_argument_group("reading the input (see docs/input.md)").add_argument
    add_switch = partial(add_argument, action="store_const", const=True)  # None if absent, so that --config applies
    add_argument("--since", metavar="DATE|90d", help="keep the check-ins from this day or time on")
    add_argument("--until", metavar="DATE|1d", help="keep the check-ins up to and including this day or time")
    add_argument("--run-date", metavar="DATE", help="the day from which 90d counts back (default: today, in UTC)")
    add_argument(
        "--venues",
        action="append",
        metavar="FILE",
        help="a table of venues or POIs, with coordinates, categories or names",
    )
    add_argument("--keep-columns", metavar="address,...", help="further venue columns to copy into the outputs")
    add_argument(
        "--columns",
        type=_parse_column_mapping,
        metavar="user_id=uid,...",
        help="the names or numbers of columns that are not recognised",
    )
    add_argument("--encoding", metavar="NAME", help="the encoding of text files that are not UTF-8, such as cp1252")
    add_argument("--date-order", metavar="dmy|mdy|ymd", help="the field order of ambiguous dates such as 03/04/2010")
    add_argument(
        "--time-format",
        metavar="FORMAT",
        help="the format of times that are plain numbers: epoch, excel, excel1904, or a layout such as yymmddhhmm",
    )
    add_switch("--clock-24h", help="times are on a 24-hour clock, even if every hour is in 1 to 12")
    add_switch("--utc", help="times without an offset are UTC")
    add_switch("--local-time", help="times without an offset are local time at the venue")

    add_argument = parser.add_argument_group("positions without venue ids (see docs/gps.md)").add_argument
    add_argument("--input-kind", metavar="gps|staypoints|checkins", help="what the rows are (default: inferred)")
    add_argument("--stay-distance-m", metavar="N", help="a stay ends this far from its first point")
    add_argument("--stay-duration-minutes", metavar="N", help="the shortest stay")
    add_argument("--stay-gap-minutes", metavar="N", help="the longest time without a point inside a stay")
    add_argument(
        "--include-last-stay", action="store_const", const=True, help="keep a stay at the end of a user's data"
    )
    add_argument("--match-distance-m", metavar="N", help="the largest distance between a stay and its POI")
    add_argument("--cluster-diameter-m", metavar="N", help="the largest distance between two stays of a cluster")


def add_taxonomy_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--taxonomy", metavar="FILE", help="maps fine categories to classes: a CSV of name,category")


def add_labels_argument(parser: ArgumentParser) -> None:
    help_text = "corrections and new labels: a CSV of venue_id,category. If repeated, a later file takes precedence"
    parser.add_argument("--labels", action="append", metavar="FILE", help=help_text)


def add_transfer_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--classes", metavar="cafe,gym,...", help="your own classes, which need names but no labels")
    parser.add_argument("--checkpoint", metavar="DIR", help="a model to start from, instead of the pretrained one")


def add_mask_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--mask-coordinates", metavar="METRES", help="coarsen the locations to a grid this wide")


def add_private_report_argument(parser: ArgumentParser) -> None:
    help_text = "include venues with under 3 visitors, which may be homes, in the report"
    parser.add_argument("--private-report", action="store_const", const=True, help=help_text)


def add_reader_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--reader", help="the Parquet reader: pyarrow (the default) or petastorm")


def add_device_argument(parser: ArgumentParser) -> None:
    help_text = "cuda fails without a usable GPU for each rank, where auto (the default) uses the CPU"
    parser.add_argument("--device", metavar="auto|cpu|cuda", type=str.lower, help=help_text)


def add_text_encoder_argument(parser: ArgumentParser) -> None:
    help_text = "the pretrained encoder of venue names: a model on the Hugging Face Hub, a directory, or none"
    parser.add_argument("--text-encoder", metavar="NAME|DIRECTORY|none", help=help_text)


def add_model_argument(parser: ArgumentParser) -> None:
    parser.add_argument("--model", help="havana-plus (the default), havana for the paper's model, or a baseline")


def read_config(args: Namespace) -> "Config":
    """Load the file `args.config`. Each flag in `args` overrides the setting of the same name."""
    from havana.config.input import InputConfig
    from havana.config.settings import Config, load_config

    # The flags --input and --views are paths, not the sections of these names.
    settings = (Config.model_fields.keys() | InputConfig.model_fields.keys()) - {"input", "views"}
    return load_config(args.config, **{name: value for name, value in vars(args).items() if name in settings})


def join_flag_values(names: str | Iterable[str] | None) -> str | None:
    """Return `names` in the flag's form `CA,FL,TX`. The Python API also accepts a list."""
    return names if names is None or isinstance(names, str) else ",".join(sorted(names))


def _parse_column_mapping(text: str) -> dict[str, str]:
    pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
    if not all(separator for _, separator, _ in pairs):
        raise ArgumentTypeError("write it as user_id=uid,time=when")
    return {column.strip().lower(): name.strip() for column, _, name in pairs}
