"""Opens the models that a transfer starts from: the user's --checkpoint, or the pretrained variants in this package."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from havana.config.settings import Config
from havana.data.labels import Labelling
from havana.data.views import Views
from havana.storage.paths import parse_path
from havana.training.model import TrainedModel
from havana.training.model_files import open_model

PRETRAINED_DIRECTORY = Path(__file__).with_name("pretrained")


def open_base_models(views: Views, config: Config) -> list[TrainedModel]:
    """Return models with equal classes, in the order of preference for each venue of `views`."""
    if not config.checkpoint:
        return _open_pretrained_variants()
    model = open_model(parse_path(config.checkpoint))
    Views.open(views.directory, model.views, "--checkpoint")
    model = model.with_configured_encoder(config, views)
    # The new model stores a copy, which needs none of these.
    return [replace(model, labelling=Labelling(), fine_level=None, metrics={}, trained_on={})]


@cache
def _open_pretrained_variants() -> list[TrainedModel]:
    """The first was trained on all areas, and each other one on all but one."""
    return [open_model(path.parent) for path in sorted(PRETRAINED_DIRECTORY.glob("*/model.json"))]
