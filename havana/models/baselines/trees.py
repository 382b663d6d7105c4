"""Gradient-boosted trees on the venue features of havana-plus. They use no neighbour's label."""

import sys
from functools import cached_property

import lightgbm
import numpy as np
import torch

from havana.config.models import TreesConfig
from havana.data.labels import NO_LABEL
from havana.models.base import ClosedFormModel
from havana.models.plus.features import FEATURE_OFFSET
from havana.models.plus.network import HavanaPlus
from havana.runtime.random_state import get_thread_seed


class Trees(ClosedFormModel):
    config: TreesConfig
    compute_statistics = staticmethod(HavanaPlus.compute_statistics)
    build_venue_features = staticmethod(HavanaPlus.build_venue_features)

    def fit_closed_form(self, features: np.ndarray, targets: np.ndarray) -> None:
        parameters = {
            "objective": "multiclass",
            "num_class": self.class_count,
            "learning_rate": self.config.learning_rate,
            "num_leaves": self.config.leaves,
            "feature_fraction": self.config.feature_share,
            "lambda_l2": self.config.l2,
            "seed": get_thread_seed(),
            "deterministic": True,
            "force_col_wise": True,
            "max_bin": 63,
            "num_threads": _get_thread_count(),
            "feature_pre_filter": False,
            "verbose": -1,
        }
        is_labelled = targets != NO_LABEL
        dataset = lightgbm.Dataset(features[is_labelled, FEATURE_OFFSET:], targets[is_labelled], params=parameters)
        booster = lightgbm.train(parameters, dataset, self.config.rounds)
        self.fitted_arrays = {"text": np.frombuffer(booster.model_to_string().encode(), np.uint8)}

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.fitted_arrays["text"].tobytes().decode())

    def predict_probabilities(self, features: np.ndarray, venues: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return np.asarray(self._booster.predict(features[venues, FEATURE_OFFSET:], num_threads=_get_thread_count()))


def _get_thread_count() -> int:
    """On macOS, torch and LightGBM each load an OpenMP runtime, and a worker thread of the second one crashes."""
    return 1 if sys.platform == "darwin" else torch.get_num_threads()
