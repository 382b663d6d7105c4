"""Confidence calibration: temperature scaling, and split conformal prediction sets."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax

COVERAGE = 0.9  # the target fraction of prediction sets that contain the true class
MIN_VENUES = 30
MIN_CLASS_VENUES = 50  # a class that is predicted less often uses the global temperature


class NameSplit(NamedTuple):
    """What a model with names needs to calibrate the venues without one, even if all held-out venues have one."""

    has_name: np.ndarray  # (venues,)
    unnamed_probabilities: np.ndarray  # (venues, classes): the prediction of every venue as if it had no name

    @property
    def named_rows(self) -> np.ndarray:
        """The mask of the venues that calibrate the named ones: all, if too few have a name."""
        return self.has_name | (self.has_name.sum() < MIN_VENUES)

    def take(self, mask: np.ndarray) -> "NameSplit":
        return NameSplit(self.has_name[mask], self.unnamed_probabilities[mask])


@dataclass(frozen=True)
class Calibration:
    """The field names are keys in model.json."""

    # One per predicted class. Class weights would leave the rare classes overconfident under a single temperature.
    temperatures: list[float]
    likely_from: float  # the minimum probability of a class in a prediction set
    unnamed: "Calibration | None" = None  # replaces this one for the venues without a name

    @classmethod
    def from_dict(cls, values: dict[str, Any] | None) -> Self | None:
        """Return the calibration whose `dataclasses.asdict` is `values`."""
        return (
            cls(values["temperatures"], values["likely_from"], cls.from_dict(values.get("unnamed"))) if values else None
        )

    @classmethod
    def fit(cls, probabilities: np.ndarray, targets: np.ndarray, name_split: NameSplit | None = None) -> Self | None:
        """Return the calibration for held-out venues, or None if there are fewer than MIN_VENUES.

        Args:
            probabilities: Shape (venues, classes).
            targets: Class indices with shape (venues,).
            name_split: For a model that uses names.
        """
        if len(targets) < MIN_VENUES:
            return None
        if name_split:
            rows = name_split.named_rows
            named = cls.fit(probabilities[rows], targets[rows])
            return named and replace(named, unnamed=cls.fit(name_split.unnamed_probabilities, targets))
        predictions = probabilities.argmax(axis=1)
        is_correct = predictions == targets
        global_temperature = _fit_temperature(probabilities, is_correct)
        class_masks = (predictions == class_index for class_index in range(probabilities.shape[1]))
        temperatures = [
            _fit_temperature(probabilities[mask], is_correct[mask])
            if mask.sum() >= MIN_CLASS_VENUES
            else global_temperature
            for mask in class_masks
        ]
        return cls(temperatures, 0).refit_prediction_sets(probabilities, targets, None, np.ones(len(targets)))

    def scale_temperatures(self, factor: float) -> Self:
        """Return the calibration with all temperatures multiplied by `factor`."""
        unnamed = self.unnamed and self.unnamed.scale_temperatures(factor)
        return replace(self, temperatures=[factor * each for each in self.temperatures], unnamed=unnamed)

    def refit_prediction_sets(
        self, probabilities: np.ndarray, targets: np.ndarray, name_split: NameSplit | None, weights: np.ndarray
    ) -> Self:
        """Return the calibration with the highest `likely_from` that misses no more targets than COVERAGE allows.

        This is weighted conformal prediction (Tibshirani et al. 2019). `weights` has shape (venues,), and the other
        arguments are those of `fit`.
        """
        if name_split and self.unnamed:
            rows = name_split.named_rows
            named = self.refit_prediction_sets(probabilities[rows], targets[rows], None, weights[rows])
            unnamed = self.unnamed.refit_prediction_sets(name_split.unnamed_probabilities, targets, None, weights)
            return replace(named, unnamed=unnamed)
        predictions = probabilities.argmax(axis=1)
        calibrated = _apply_temperatures(probabilities, np.take(self.temperatures, predictions))
        conformity_scores = np.where(predictions == targets, 1, calibrated[np.arange(len(targets)), targets])
        order = conformity_scores.argsort()
        allowed_weight = (1 - COVERAGE) * (len(targets) + 1) * weights.mean() + 1e-6
        allowed_miss_count = max(int((weights[order].cumsum() <= allowed_weight).sum()), 1)
        return replace(self, likely_from=float(conformity_scores[order[allowed_miss_count - 1]]))

    def apply(self, probabilities: np.ndarray, has_name: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the calibrated probabilities and the prediction sets as a mask, both with shape (venues, classes).

        A set always contains the predicted class. `has_name` has shape (venues,), and None means that none has one.
        """
        if self.unnamed:
            calibrated, in_set = self.unnamed.apply(probabilities)
            if has_name is not None:
                calibrated[has_name], in_set[has_name] = replace(self, unnamed=None).apply(probabilities[has_name])
            return calibrated, in_set
        calibrated = _apply_temperatures(probabilities, np.take(self.temperatures, probabilities.argmax(axis=1)))
        return calibrated, calibrated >= np.minimum(self.likely_from, calibrated.max(axis=1, keepdims=True))


def _fit_temperature(probabilities: np.ndarray, is_correct: np.ndarray) -> float:
    """Return the temperature that minimises the binary cross-entropy between the confidence and `is_correct`."""

    def compute_loss(temperature: float) -> float:
        confidence = _apply_temperatures(probabilities, np.array([temperature])).max(axis=1)
        return -np.log(np.where(is_correct, confidence, 1 - confidence) + 1e-6).mean()

    return float(minimize_scalar(compute_loss, bounds=(0.2, 20), method="bounded", options={"xatol": 1e-3}).x)


def _apply_temperatures(probabilities: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    return softmax(np.log(probabilities + 1e-12) / temperatures[:, None].astype(probabilities.dtype), axis=1)
