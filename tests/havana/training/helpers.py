import zlib

from havana.config.settings import Config
from havana.data.labels import compute_venue_folds, read_labels
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext
from havana.training.ensemble import train_model

MAIN_MODELS = ["havana-plus", "havana"]


def create_config(model="havana-plus", steps=20, seed=0, **havana_plus):
    """Return the settings for a short training run."""
    havana_plus = {"transfer": False} | havana_plus | {"folds": 3, "members": 3, "min_steps": steps, "max_steps": steps}
    return Config(model=model, seed=seed, havana_plus=havana_plus, havana={"folds": 5, "max_steps": steps})


def train_and_predict(views_directory, config, hidden_fold=None):
    """Return the probabilities of all venues, the model and the labels. Nothing is written."""
    views, context = Views.open(views_directory, config.views), DistributedContext()
    labels = read_labels(views, hidden=compute_venue_folds(views) == hidden_fold)
    model = train_model(views, labels, config, context)
    return model.predict(views, labels, config.reader, context), model, labels


def is_in_fold_0(venues):
    return venues.venue_id.map(lambda venue_id: zlib.crc32(venue_id.encode()) % 5 == 0)
