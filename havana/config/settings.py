"""The top-level settings, and how a YAML file and flags override their defaults. See docs/configuration.md."""

import re
from typing import Any, Literal, Self, TypeVar

import yaml
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError, field_validator

from havana.common.names import MISSING_CATEGORIES, normalize_category, normalize_whitespace
from havana.config.base import ConfigSection, FilePath, UnitFraction
from havana.config.basemap import BasemapConfig
from havana.config.input import InputConfig
from havana.config.models import (
    MODEL_CONFIGS,
    HavanaConfig,
    HavanaPlusConfig,
    ModelConfig,
    find_config_type,
    get_section_name,
    is_external_model,
)
from havana.errors import UserError
from havana.storage.paths import PathSource, StoragePath, parse_path

SectionT = TypeVar("SectionT", bound=ConfigSection)

CLASS_SEPARATORS = "[,;\n\uff0c\u3001]"  # the last two are the commas of Chinese and Japanese


class ViewsConfig(ConfigSection):
    """The settings that determine the views. A model only runs on views built with the values it was trained with."""

    max_dwell_hours: PositiveFloat = 12
    cooccurrence_window: int = Field(default=5, ge=1, le=50)
    cooccurrence_top: PositiveInt = 32
    graph_size: int = Field(default=3, ge=2, le=32)
    # The length of each neighbour list.
    nearby: int = Field(default=128, ge=1, le=256)
    moves: int = Field(default=8, ge=1, le=256)
    covisited: int = Field(default=64, ge=1, le=256)


class Config(ConfigSection):
    # The sections of the baselines are extra fields, so that a new model needs only an entry in MODEL_CONFIGS.
    model_config = ConfigDict(extra="allow")

    model: str = "havana-plus"
    reader: Literal["pyarrow", "petastorm"] = "pyarrow"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    text_encoder: FilePath = Field(default="ibm-granite/granite-embedding-107m-multilingual", min_length=1)
    seed: int = Field(default=0, ge=0, lt=2**32)
    taxonomy: FilePath | None = None
    labels: list[FilePath] = []  # a later file takes precedence
    classes: list[str] = []  # the classes to predict, instead of those of the labels
    checkpoint: FilePath | None = None  # the model to start from, instead of the pretrained one
    mask_coordinates: float | None = Field(default=None, ge=1, le=1e6)  # metres
    private_report: bool = False
    basemap: BasemapConfig = BasemapConfig()
    checkpoint_seconds: NonNegativeFloat = 60
    retrain_days: PositiveInt | None = None  # of a schedule. Null trains in every run
    category_margin: UnitFraction = 0.07  # of a schedule: the lead in probability that replaces a published category
    input: InputConfig = InputConfig()
    views: ViewsConfig = ViewsConfig()
    spark: dict[str, str | bool | int | float] = {}  # Spark properties, by their full names
    havana_plus: HavanaPlusConfig = HavanaPlusConfig()
    havana: HavanaConfig = HavanaConfig()

    @field_validator("model")
    @classmethod
    def _check_model_name(cls, name: str) -> str:
        if name not in MODEL_CONFIGS:
            raise ValueError(f"choose among {', '.join(MODEL_CONFIGS)}")
        return name

    @field_validator("labels", mode="before")
    @classmethod
    def _list_label_files(cls, paths: object) -> object:
        return [path for path in (paths if isinstance(paths, list | tuple) else [paths]) if path not in (None, "")]

    @field_validator("classes", mode="before")
    @classmethod
    def _parse_classes(cls, names: object) -> object:
        if not isinstance(names, str):
            return names
        if len(parts := [name for name in re.split(CLASS_SEPARATORS, names) if name.strip()]) < 2:
            raise ValueError("give at least two classes, separated by commas")
        return parts

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, names: list[str]) -> list[str]:
        distinct = {normalize_category(name): normalize_whitespace(name) for name in reversed(names)}
        if reserved := distinct.keys() & set(MISSING_CATEGORIES):
            raise ValueError(f"{min(reserved)!r} means no label, and cannot be a class")
        if len(distinct) == 1:
            raise ValueError("give at least two different classes")
        return sorted(distinct.values())

    @property
    def allows_transfer(self) -> bool:
        """Whether the selected model can start from another model."""
        return self.model == "havana-plus" and self.havana_plus.transfer

    @property
    def training(self) -> ModelConfig:
        """The validated section of the selected model."""
        section_name = get_section_name(self.model)
        return _validate_section(find_config_type(self.model), getattr(self, section_name, {}), None, section_name)

    def check_sections(self) -> None:
        """Raise UserError if the section of a baseline is invalid, whether or not that model is selected."""
        for name, values in (self.model_extra or {}).items():
            if is_external_model(name):  # validating it would import code, which only --models may ask for
                continue
            model = name.replace("_", "-")
            if model not in MODEL_CONFIGS:
                raise UserError(f"unknown key {name}. See docs/configuration.md.")
            if get_section_name(model) != name:
                raise UserError(f"unknown key {name}: {model} takes the settings of {get_section_name(model)}.")
            _validate_section(MODEL_CONFIGS[model], values, None, name)

    def with_overrides(self, **values: Any) -> Self:
        """Return a copy with these top-level values, which are not validated."""
        return self.model_copy(update=values)

    def with_training(self, values: dict[str, Any], source: StoragePath | None = None) -> Self:
        """Return a copy with `values` in the selected model's section. An error names the file `source`."""
        section_name = get_section_name(self.model)
        merged = self.training.model_dump() | values
        return self.with_overrides(
            **{section_name: _validate_section(find_config_type(self.model), merged, source, section_name)}
        )


def load_config(source: PathSource | None = None, **flags: Any) -> Config:
    """Return the defaults, overridden by the YAML file `source`, overridden by the `flags` that are not None."""
    path = parse_path(source) if source else None
    values = read_yaml(path)
    for name, value in flags.items():
        section = values.setdefault("input", {}) if name in InputConfig.model_fields else values
        if value is not None and isinstance(section, dict):
            section[name] = value
    known_keys = Config.model_fields.keys() | {name.replace("-", "_") for name in MODEL_CONFIGS}
    if unknown_keys := [key for key in values if key not in known_keys and not is_external_model(str(key))]:
        raise UserError(f"{path or 'settings'}: unknown key {unknown_keys[0]}. See docs/configuration.md.")
    return _validate_section(Config, values, path)


def read_yaml(path: StoragePath | None) -> dict[str, Any]:
    """Return the mapping in a YAML file. An empty file, or no `path`, gives an empty one."""
    try:
        values = (yaml.safe_load(path.read_bytes()) if path else None) or {}
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise UserError(f"{path} must contain a mapping of `key: value` lines. See docs/configuration.md.")
    return values


def _validate_section(
    section_type: type[SectionT], values: object, source: StoragePath | None, *key_prefix: str
) -> SectionT:
    try:
        return section_type.model_validate(values)
    except ValidationError as error:
        descriptions = "; ".join(_format_validation_error(details, *key_prefix) for details in error.errors())
        raise UserError(f"{source or 'settings'}: {descriptions}. See docs/configuration.md.") from None


def _format_validation_error(details: Any, *key_prefix: str) -> str:
    key = ".".join(map(str, (*key_prefix, *details["loc"])))
    if details["type"] == "extra_forbidden":
        return f"unknown key {key}"
    return f"{key} is {details['input']!r}: {details['msg']}"
