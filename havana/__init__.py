"""Semantic venue annotation: from check-ins or GPS points to a category for every venue. See docs/python.md."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from havana.api.functions import (
        annotate,
        build_views,
        evaluate_models,
        explain_venue,
        generate_staypoints,
        load_model,
        predict_categories,
        train_model,
    )
    from havana.api.results import Annotation, Evaluation, Model
    from havana.data.hetero_data import to_hetero_data
    from havana.errors import CommandError, UserError

__version__ = "0.3.0"
__all__ = [
    "Annotation",
    "CommandError",
    "Evaluation",
    "Model",
    "UserError",
    "annotate",
    "build_views",
    "evaluate_models",
    "explain_venue",
    "generate_staypoints",
    "load_model",
    "predict_categories",
    "to_hetero_data",
    "train_model",
]
_MODULE_BY_NAME = (
    dict.fromkeys(__all__, "api.functions")
    | dict.fromkeys(["Annotation", "Evaluation", "Model"], "api.results")
    | dict.fromkeys(["CommandError", "UserError"], "errors")
    | {"to_hetero_data": "data.hetero_data"}
)


def __getattr__(name: str) -> Any:
    """Import `name` on first use, so that `import havana` loads no large library."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"havana.{_MODULE_BY_NAME[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
