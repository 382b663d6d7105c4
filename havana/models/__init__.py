"""The model registry. A model's module is imported on demand, because torch and LightGBM take seconds to load."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from havana.errors import UserError

if TYPE_CHECKING:
    from havana.models.base import VenueNetwork

# `havana.config.models.MODEL_CONFIGS` maps the same keys to the config classes.
MODELS = {
    "havana-plus": "havana.models.plus.network:HavanaPlus",
    "havana": "havana.models.paper:Havana",
    "m-arma": "havana.models.paper:ArmaOnly",
    "m-gat": "havana.models.paper:GatOnly",
    "m-no-agg": "havana.models.paper:NoAggregation",
    "pgc-nn": "havana.models.baselines.pgc_nn:PgcNn",
    "stpa": "havana.models.baselines.stpa:Stpa",
    "stpa-text": "havana.models.baselines.stpa_text:StpaText",
    "names-only": "havana.models.baselines.names_only:NamesOnly",
    "k-fn": "havana.models.baselines.k_fn:KFn",
    "hmrm": "havana.models.baselines.hmrm:Hmrm",
    "trees": "havana.models.baselines.trees:Trees",
    "lookup": "havana.models.baselines.lookup:Lookup",
    "majority": "havana.models.baselines.majority:Majority",
}


def find_model(name: str) -> type["VenueNetwork"]:
    """Import and return the class of the model that --model or --models calls `name`."""
    from havana.config.models import is_external_model  # loads pydantic, which --help must not wait for

    if is_external_model(name):
        return resolve_name("havana.models.external:import_model")(name)
    check_builtin_model(name)
    return resolve_name(MODELS[name])


def check_builtin_model(name: str) -> None:
    """Raise UserError unless `name` is in MODELS. A name from a stored file must never import code."""
    if name not in MODELS:
        raise UserError(f"unknown model {name!r}. This release has {', '.join(MODELS)}.")
