"""`havana annotate`: builds the views, trains a model and predicts."""

from importlib import import_module

from havana.commands.build import run_build
from havana.common.output_files import MANIFEST
from havana.config.checkpoint import read_checkpoint_id
from havana.config.settings import Config
from havana.data.label_rows import read_label_rows
from havana.inference.edit_protection import check_replaceable
from havana.storage.output import OutputDirectory
from havana.storage.paths import StoragePath, parse_path


def run_annotation(
    inputs: list[str],
    directory: StoragePath,
    config: Config,
    states: str | None,
    overwrite: bool,
    name: str | None = None,
) -> None:
    """Write the views, the model and the predictions for `inputs` to `directory`.

    Args:
        inputs: Files, directories and globs.
        directory: The output directory.
        config: All settings.
        states: The value of --states.
        overwrite: Whether to build the views whatever their directory holds.
        name: Stands for `inputs` in all outputs, if they are a temporary file.
    """
    config.check_sections()
    check_replaceable(OutputDirectory(directory, MANIFEST))
    for source in config.labels:
        read_label_rows(parse_path(source))  # a wrong path or header is reported before the build
    read_checkpoint_id(config)
    views, checkpoint = directory / "views", directory / "model"
    run_build(inputs, views, config, states, overwrite, name, _import_trainer)

    # These load torch, which takes seconds that an error in the input should not wait for.
    from havana.commands.predict import predict
    from havana.commands.train import train

    # The views store the taxonomy, and the model stores the labels.
    loader = train(views, checkpoint, config.with_overrides(taxonomy=None))
    predict(views, checkpoint, directory, config.with_overrides(taxonomy=None, labels=[]), loader)


def _import_trainer() -> None:
    for name in ("havana.commands.train", "havana.commands.predict", "torch._dynamo"):  # an optimizer loads the last
        import_module(name)
