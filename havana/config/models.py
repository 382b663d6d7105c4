"""The settings of every model, with their defaults. See docs/configuration.md."""

from pkgutil import resolve_name
from typing import Literal, Self

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from havana.config.base import ConfigSection, UnitFraction

# The attention of havana-plus covers only this many nearby venues. The cheaper kernels of the area cover all of them.
MAX_ATTENDED_NEARBY = 24


class ModelConfig(ConfigSection):
    """The settings that all models have."""

    folds: NonNegativeInt = 10  # ensemble member k never sees the labels of fold k; 0 holds nothing out
    members: PositiveInt = 1
    balance: float = Field(default=0.4, ge=0, le=1)  # see havana/metrics/class_weights.py

    @model_validator(mode="after")
    def _check_fold_count(self) -> Self:
        if self.folds == 1 or 0 < self.folds < self.members:
            raise ValueError(
                f"folds is {self.folds}, but must be 0, or at least 2 and at least members ({self.members})"
            )
        return self


class RuleBasedConfig(ModelConfig):
    """For a model with its own decision rule, which class weights would override."""

    balance: float = Field(default=0, ge=0, le=1)


class TrainingConfig(ModelConfig):
    """For a model that is trained by gradient descent."""

    epochs: PositiveInt = 40
    min_steps: NonNegativeInt = 0  # adds epochs on small data
    max_steps: PositiveInt | None = None  # removes epochs on large data
    max_rows: PositiveInt | None = None  # removes epochs too, but leaves one
    batch_size: PositiveInt = 256  # summed over all ranks
    batch_growth_rows: PositiveInt | None = None  # beyond this many rows, the batch grows with their square root
    learning_rate: PositiveFloat = 1e-3
    schedule: Literal["constant", "linear"] = "constant"
    l2: NonNegativeFloat = 0  # adds l2 * sum(w²) to the loss
    weight_decay: NonNegativeFloat = 0  # divided by the label count, it is AdamW's weight decay
    patience: PositiveInt | None = None  # validations without improvement before early stopping; None disables it
    cuda_graphs: bool = True  # whether a GPU replays the steps
    validation_share: float = Field(default=0.1, gt=0, lt=1)  # the fraction of the labels used for early stopping

    @model_validator(mode="after")
    def _check_single_regularizer(self) -> Self:
        if self.l2 and self.weight_decay:
            raise ValueError(f"l2 is {self.l2} and weight_decay is {self.weight_decay}, but one of them must be 0")
        return self


class HavanaPlusConfig(TrainingConfig):
    """For the default model."""

    members: PositiveInt = 10
    epochs: PositiveInt = 11
    min_steps: NonNegativeInt = 70
    max_rows: PositiveInt | None = 256_000
    batch_growth_rows: PositiveInt | None = 60_000
    learning_rate: PositiveFloat = 8e-3
    schedule: Literal["constant", "linear"] = "linear"
    weight_decay: NonNegativeFloat = 12_000

    transfer: bool = True  # whether few labels start from the pretrained model
    use_names: bool = True  # if the views have any
    channels: PositiveInt = 256
    view_channels: PositiveInt = 32
    heads: PositiveInt = 1
    dropout: UnitFraction = 0.3
    feature_dropout: UnitFraction = 0.4
    feature_noise: NonNegativeFloat = 0.6
    profile_noise: NonNegativeFloat = 0.7
    label_dropout: UnitFraction = 0.25  # the upper bound of a rate that is sampled per row
    trunk_loss: NonNegativeFloat = 0.5


class NamesOnlyConfig(ModelConfig):
    members: PositiveInt = 10


class UserGraphConfig(TrainingConfig):
    """For a model on the `user_graphs` table."""

    max_steps: PositiveInt | None = 10_000
    learning_rate: PositiveFloat = 3e-3
    patience: PositiveInt | None = 5

    channels: PositiveInt = 20
    mlp_channels: PositiveInt = 40
    dropout: UnitFraction = 0.3
    duration_scale_hours: PositiveFloat = 10
    distance_scale_km: PositiveFloat = 10


class HavanaConfig(UserGraphConfig):
    """For the paper's model and its ablations."""

    attention_channels: PositiveInt = 50


class StpaConfig(TrainingConfig):
    min_steps: NonNegativeInt = 200
    max_steps: PositiveInt | None = 5000
    learning_rate: PositiveFloat = 1e-2
    patience: PositiveInt | None = 5

    channels: PositiveInt = 64
    dropout: UnitFraction = 0.3


class KFnConfig(RuleBasedConfig):
    neighbours: int = Field(default=3, ge=1, le=256)


class HmrmConfig(ModelConfig):
    factors: PositiveInt = 20
    dimensions: PositiveInt = 50
    weight: float = Field(default=0.5, gt=0, lt=1)  # of the venue terms; the hour terms have 1 - weight
    l2: PositiveFloat = 0.001
    sweeps: PositiveInt = 10
    svm_c: PositiveFloat = 1


class TreesConfig(ModelConfig):
    rounds: PositiveInt = 200
    learning_rate: PositiveFloat = 0.05
    leaves: int = Field(default=15, ge=2, le=4096)
    feature_share: float = Field(default=0.25, gt=0, le=1)
    l2: NonNegativeFloat = 5


class EstimatorConfig(ModelConfig):
    """For a classifier with scikit-learn's interface. Any further key is an argument of its constructor."""

    model_config = ConfigDict(extra="allow")


# The keys are the values of --model. `havana.models.MODELS` maps the same keys to the implementations.
MODEL_CONFIGS: dict[str, type[ModelConfig]] = {
    "havana-plus": HavanaPlusConfig,
    "havana": HavanaConfig,
    "m-arma": HavanaConfig,
    "m-gat": HavanaConfig,
    "m-no-agg": HavanaConfig,
    "pgc-nn": UserGraphConfig,
    "stpa": StpaConfig,
    "stpa-text": StpaConfig,
    "names-only": NamesOnlyConfig,
    "k-fn": KFnConfig,
    "hmrm": HmrmConfig,
    "trees": TreesConfig,
    "lookup": RuleBasedConfig,
    "majority": RuleBasedConfig,
}


def is_external_model(model: str) -> bool:
    """Return whether `model` is the user's own, as `package.module:Class`."""
    return ":" in model


def find_config_type(model: str) -> type[ModelConfig]:
    """Return the class that validates the settings of `model`. An external model states it as `config_type`."""
    if is_external_model(model):
        return getattr(resolve_name(model), "config_type", EstimatorConfig)
    return MODEL_CONFIGS[model]


def get_section_name(model: str) -> str:
    """Return the YAML section with the settings of `model`. The ablations share the section `havana`."""
    if is_external_model(model):
        return model
    return "havana" if MODEL_CONFIGS[model] is HavanaConfig else model.replace("-", "_")
