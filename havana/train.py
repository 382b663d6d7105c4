"""Train a model on the views, in one process or under torchrun."""

from argparse import ArgumentParser

from havana.commands.train import train
from havana.config import arguments
from havana.config.arguments import parse_path_argument
from havana.errors import handle_command_errors, log
from havana.storage.schedule_root import track_step


def main() -> None:
    parser = ArgumentParser(prog="torchrun havana/train.py", description=__doc__)
    parser.add_argument(
        "--views",
        type=parse_path_argument,
        default="data/views",
        help="the directory of the training views (data/views)",
    )
    parser.add_argument(
        "--output", type=parse_path_argument, default="data/model", help="the directory for the model (data/model)"
    )
    arguments.add_model_argument(parser)
    arguments.add_text_encoder_argument(parser)
    arguments.add_reader_argument(parser)
    arguments.add_device_argument(parser)
    arguments.add_taxonomy_argument(parser)
    arguments.add_labels_argument(parser)
    arguments.add_transfer_arguments(parser)
    arguments.add_config_argument(parser)
    with handle_command_errors():
        args = parser.parse_args()
        with track_step("train", args.output.parent):
            train(args.views, args.output, arguments.read_config(args))
        log.info("The model is in %s.", args.output)


if __name__ == "__main__":
    main()
