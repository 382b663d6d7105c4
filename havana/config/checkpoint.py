"""Identifies the model of --checkpoint, without loading torch."""

from havana.common.output_files import MODEL_MANIFEST
from havana.config.settings import Config
from havana.errors import UserError
from havana.storage.output import OutputDirectory
from havana.storage.paths import parse_path


def read_checkpoint_id(config: Config) -> str | None:
    """Return the id of the model in `config.checkpoint`, if that is set. Raises UserError if there is no model."""
    if not config.checkpoint:
        return None
    if not (manifest := OutputDirectory(parse_path(config.checkpoint), MODEL_MANIFEST).read_manifest()):
        raise UserError(
            f"there is no model in {config.checkpoint}. Give --checkpoint the directory that contains {MODEL_MANIFEST}."
        )
    return manifest.get("id")
