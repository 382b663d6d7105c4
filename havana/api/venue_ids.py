"""Converts venue ids between the user's dtype and the text that the views store."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_integer_dtype, is_numeric_dtype, is_object_dtype

UUID_DTYPE = "uuid"
OBJECT_DTYPES = {"integer": "Int64", "mixed-integer": "Int64", "floating": "float64"}  # by the result of `infer_dtype`


def list_dtypes(column: pd.Series) -> list[str]:
    """Return the dtypes through which `restore_venue_ids` casts text back to the values of `column`."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return [*list_dtypes(column.cat.categories.to_series()), "category"]
    if is_object_dtype(column):
        is_uuid = any(isinstance(value, UUID) for value in column[:100])
        return [*filter(None, [UUID_DTYPE if is_uuid else OBJECT_DTYPES.get(infer_dtype(column))]), "object"]
    is_castable = is_numeric_dtype(column) or isinstance(column.dtype, pd.StringDtype)
    return [str(column.dtype)] if is_castable and not isinstance(column.dtype, pd.SparseDtype) else []


def restore_venue_ids(ids: pd.Series, dtypes: Sequence[str]) -> pd.Series:
    """Return the text `ids` cast through `dtypes`. If some do not fit, as those of clusters, they stay text."""
    for dtype in dtypes:
        if parse := _select_parser(dtype):
            ids = pd.Series([_parse_if_exact(text, parse) for text in ids], ids.index, object, ids.name)
            if any(isinstance(value, str) for value in ids):
                return ids
        with suppress(OverflowError, TypeError):  # an id from another table, or a UUID
            ids = ids.astype(dtype)
    return ids


def format_venue_id(value: object) -> str:
    """Return `value` as the views store it, where 7.0 is 7."""
    return re.sub(r"\.0$", "", str(value)) if isinstance(value, float | np.floating) else str(value)


def _select_parser(dtype: str) -> Callable[[str], Any] | None:
    if dtype == UUID_DTYPE:
        return UUID
    return int if is_integer_dtype(dtype) else float if is_numeric_dtype(dtype) else None


def _parse_if_exact(text: str, parse: Callable[[str], Any]) -> Any:
    """`007` stays text, because it is another venue than `7`."""
    with suppress(ValueError):
        if format_venue_id(value := parse(text)) == text:
            return value
    return text
