"""The interface between a model and the code that trains it and predicts with it, and the training loss."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from havana.config.models import ModelConfig, TrainingConfig
from havana.config.settings import ViewsConfig
from havana.data.labels import NO_LABEL
from havana.data.views import Views
from havana.runtime.distributed import DistributedContext

Inputs = dict[str, Tensor]
Statistics = dict[str, np.ndarray]


class VenueArrays(NamedTuple):
    """What a network looks up by venue index, on the device that gathers its inputs."""

    features: Tensor  # the result of `build_venue_features`
    labels: Tensor  # the visible labels with shape (venues + 1, members), after `encode_labels` if it uses priors
    priors: Tensor  # prior probabilities with shape (venues + 1, members, classes), if it uses them


class VenueNetwork(nn.Module, ABC):
    """Classifies the venues in the rows of one table, whose column `venues` lists their indices.

    Arrays indexed by venue have one extra last row for the padding index, -1. The attribute names of parameters,
    buffers and submodules are keys in stored models, so they cannot change. An object is one ensemble member, or
    several after `stack_networks`.

    Args:
        config: The model's section of the settings.
        views: The settings of the views.
        class_count: The number of classes.
    """

    config_type: ClassVar[type[ModelConfig]] = TrainingConfig  # of an external model. Others are in MODEL_CONFIGS
    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]]
    uses_prior_probabilities: ClassVar[bool] = False  # of a venue's neighbours
    is_stackable: ClassVar[bool] = False  # whether it can compute several members at once
    gathers_on_device: ClassVar[bool] = True  # if False, `gather_inputs` needs CPU tensors
    has_static_shapes: ClassVar[bool] = True  # whether a CUDA graph can capture its training step
    requires_names: ClassVar[bool] = False  # whether it can only run on views with venue names
    has_name_head: ClassVar[bool] = False  # whether its predictions are fused with a classifier of the names
    contribution_sources: ClassVar[tuple[str, ...]] = ()  # the terms that its logits decompose into, if any
    class_shares: Tensor  # the class frequencies in the training labels

    def __init__(self, config: Any, views: ViewsConfig, class_count: int) -> None:
        super().__init__()
        self.config, self.class_count = config, class_count
        self.fitted_arrays: dict[str, np.ndarray] = {}  # stored with the state_dict; their shapes may depend on data
        self.register_buffer("class_shares", torch.full((class_count,), 1 / class_count))

    @classmethod
    def from_statistics(cls, config: Any, views: ViewsConfig, class_count: int, statistics: Statistics) -> Self:
        """Return an untrained network. A model whose shapes depend on the training `statistics` overrides this."""
        return cls(config, views, class_count)

    @property
    def member_count(self) -> int:
        return self.class_shares.numel() // self.class_count

    @staticmethod
    def compute_statistics(views: Views, config: Any) -> Statistics:
        """Return label-free arrays from the training views, such as feature scales. They are stored in the model."""
        return {}

    @staticmethod
    def build_venue_features(views: Views, statistics: Statistics, context: DistributedContext) -> np.ndarray:
        """Return a label-free array with shape (venues + 1, ...). `statistics` are those of the training views."""
        return np.empty((views.venue_count + 1, 0))

    def fit_closed_form(self, features: np.ndarray, targets: np.ndarray) -> None:
        """Fit the parts that need no gradient descent. It is called once, before the first training step.

        Args:
            features: The result of `build_venue_features`.
            targets: Class indices with shape (venues + 1,), and NO_LABEL outside the training set.
        """

    def compute_prior_probabilities(self, features: Tensor) -> Tensor:
        """Return label-free probabilities with shape (n, members, classes) for n rows of the venue features.

        Only a model with `uses_prior_probabilities` implements it, and `encode_labels`.
        """
        raise NotImplementedError

    @staticmethod
    def encode_labels(labels: Tensor, priors: Tensor) -> Tensor:
        """Return shape (n, members, classes + 1), from n venues' labels per member and their prior probabilities."""
        raise NotImplementedError

    @abstractmethod
    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        """Return the tensors for `compute_logits`, looked up in `arrays` for a batch of the model's `columns`.

        A venue's own label must not be gathered for it.
        """

    @abstractmethod
    def compute_logits(self, inputs: Inputs) -> Tensor:
        """Return logits with shape (rows, venues per row, classes), after a member dimension if `is_stackable`."""

    def compute_contributions(self, inputs: Inputs) -> Tensor:
        """Return the additive terms of the logits, with shape (members, rows, sources, classes)."""
        raise NotImplementedError

    def forward(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """Return each member's training loss, summed over `targets` with shape (members, rows, venues per row)."""
        return compute_cross_entropy_loss(self.compute_logits(inputs), targets)

    def has_weight_decay(self, parameter_name: str) -> bool:
        """Return whether weight decay and the L2 penalty apply to this parameter."""
        return "weight" in parameter_name


class ClosedFormModel(VenueNetwork):
    """A model without gradient descent: `fit_closed_form` is all of its training."""

    config_type = ModelConfig
    table = "venue_rows"
    columns = ("venues",)
    gathers_on_device = False

    @abstractmethod
    def predict_probabilities(self, features: np.ndarray, venues: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return probabilities with shape (len(venues), classes) for the venue indices `venues`.

        `labels` may contain these venues' own labels, which the model must not read.
        """

    def gather_inputs(self, rows: Inputs, arrays: VenueArrays) -> Inputs:
        features, venues, labels = (each.numpy() for each in (arrays.features, rows["venues"], arrays.labels))
        probabilities = self.predict_probabilities(features, venues.ravel(), labels[:, 0])
        return {"probabilities": torch.tensor(probabilities, dtype=torch.float32).view(*rows["venues"].shape, -1)}

    def compute_logits(self, inputs: Inputs) -> Tensor:
        return inputs["probabilities"].clamp(min=1e-6).log()


def look_up_venues(table: Tensor, venues: Tensor) -> Tensor:
    """Return `table[venues]`, where NO_VENUE is the last row. `index_select` is several times faster on a CPU."""
    return table.index_select(0, venues.flatten() % len(table)).unflatten(0, venues.shape)


def compute_cross_entropy_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return each member's summed loss, for `targets` with shape (members, ...). NO_LABEL adds nothing."""
    losses = cross_entropy(logits.flatten(0, -2), targets.flatten(), ignore_index=NO_LABEL, reduction="none")
    return losses.view(len(targets), -1).sum(dim=1)
