"""Models from the user's own modules, which only `havana evaluate` runs. See docs/evaluation.md."""

import sys
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar

import numpy as np

from havana.config.models import EstimatorConfig
from havana.data.labels import NO_LABEL
from havana.errors import UserError
from havana.models.base import ClosedFormModel, VenueNetwork
from havana.models.plus.features import FEATURE_OFFSET
from havana.models.plus.network import HavanaPlus
from havana.runtime.random_state import get_thread_seed


class EstimatorModel(ClosedFormModel):
    """Runs a classifier with scikit-learn's interface on the venue features of havana-plus."""

    estimator_type: ClassVar[type]
    config: EstimatorConfig
    compute_statistics = staticmethod(HavanaPlus.compute_statistics)
    build_venue_features = staticmethod(HavanaPlus.build_venue_features)

    def fit_closed_form(self, features: np.ndarray, targets: np.ndarray) -> None:
        is_labelled, self._estimator = targets != NO_LABEL, self.estimator_type(**self.config.model_extra or {})
        if getattr(self._estimator, "random_state", 0) is None:
            self._estimator.random_state = get_thread_seed()
        self._fitted_classes, dense_targets = np.unique(targets[is_labelled], return_inverse=True)
        self._estimator.fit(features[is_labelled, FEATURE_OFFSET:], dense_targets)

    def predict_probabilities(self, features: np.ndarray, venues: np.ndarray, labels: np.ndarray) -> np.ndarray:
        probabilities = np.zeros((len(venues), self.class_count))
        probabilities[:, self._fitted_classes] = self._estimator.predict_proba(features[venues, FEATURE_OFFSET:])
        return probabilities


@cache
def import_model(name: str) -> type[VenueNetwork]:
    """Return the model for `package.module:Class`. As under `python -m`, the module may be in the working directory."""
    if name.startswith("__main__:"):
        raise UserError(f"the workers cannot import {name}. Define the class in a module of its own.")
    if (working_directory := str(Path.cwd())) not in sys.path:
        sys.path.append(working_directory)
    try:
        value: Any = resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import the model {name}: {error}. Write it as package.module:Class.") from None
    if isinstance(value, type) and issubclass(value, VenueNetwork):
        return value
    if isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict_proba"):
        return type(value.__name__, (EstimatorModel,), {"estimator_type": value})
    raise UserError(
        f"the model {name} neither extends havana.models.base.VenueNetwork, nor is a class with `fit` and "
        "`predict_proba`. See docs/evaluation.md."
    )
