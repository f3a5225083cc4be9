"""Giving a column the type that the schema names."""

from typing import Any

import numpy as np
import pandas as pd

from rocnb.model.schema import FLAG, FLOAT, INT32, INT64, TEXT, UINT64

_WHOLE = (INT64, INT32, UINT64)
_NO_TEXT = pd.CategoricalDtype(pd.Index([], dtype=str))


def unwrapped(values: pd.Series) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def as_column(values: Any, dtype: str, rows: int) -> Any:
    """An array of that type, from a constant or anything that a Series can hold."""
    if isinstance(values, int | np.integer):
        values = np.full(rows, values, dtype.lower() if dtype in _WHOLE else None)
    elif not isinstance(values, pd.Series | np.ndarray | pd.api.extensions.ExtensionArray):
        values = pd.Series(values, pd.RangeIndex(rows))
    if isinstance(values, pd.Series):
        values = unwrapped(values)
    if values.dtype.name == dtype:
        return values
    if dtype in _WHOLE and values.dtype.kind in "iu":
        return _fitted(values, dtype)
    if dtype == TEXT and pd.isna(values).all():
        return missing_column(dtype, rows)
    typed = pd.Series(values, copy=False).astype(dtype)  # type: ignore[call-overload]
    return typed.to_numpy() if dtype == FLOAT else typed.array


def _fitted(values: Any, dtype: str) -> Any:
    """As `astype`, in a fifth of its time."""
    plain = values if isinstance(values, np.ndarray) else values.to_numpy(values.dtype.type, na_value=0)
    limits = np.iinfo(dtype.lower())
    if not np.can_cast(plain.dtype, limits.dtype) and not (
        limits.min <= int(plain.min(initial=0)) and int(plain.max(initial=0)) <= limits.max
    ):
        raise OverflowError(f"a value is out of range for its column, which is {dtype}")
    missing = np.zeros(len(plain), bool) if plain is values else np.asarray(values.isna())
    return pd.arrays.IntegerArray(plain.astype(limits.dtype, copy=False), missing)


def missing_column(dtype: str, rows: int) -> Any:
    # Untouched zeros take no memory, so a column that a format lacks costs one byte a row.
    if dtype == TEXT:
        return pd.Categorical.from_codes(np.full(rows, -1, np.int8), dtype=_NO_TEXT, validate=False)  # type: ignore[call-arg]
    if dtype == FLOAT:
        return np.full(rows, np.nan)
    masked = pd.arrays.BooleanArray if dtype == FLAG else pd.arrays.IntegerArray
    return masked(np.zeros(rows, bool if dtype == FLAG else dtype.lower()), np.ones(rows, bool))
