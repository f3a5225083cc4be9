"""Holding a value for each of millions of events in few bytes, and working on them a block at a time."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

BLOCK_ROWS = 1 << 16
SUMMANDS = 2  # how many narrowed numbers can be added

# By the id of each expanded column that is alive. Tables that hand a column on then share one copy of it.
_compacted: dict[int, CompactColumn] = {}


def blocks(rows: int) -> Iterator[slice]:
    return (slice(first, first + BLOCK_ROWS) for first in range(0, rows, BLOCK_ROWS))


def is_long(rows: int) -> bool:
    return rows > BLOCK_ROWS


def blockwise(function: Callable[..., np.ndarray], *arrays: Any) -> np.ndarray:
    """`function(*arrays)` for one that works row by row. Its temporaries are only as long as a block."""
    if not is_long(rows := len(arrays[0])):
        return function(*arrays)
    result = np.empty(rows, function(*(array[:1] for array in arrays)).dtype)
    for block in blocks(rows):
        result[block] = function(*(array[block] for array in arrays))
    return result


def narrowed(numbers: np.ndarray) -> np.ndarray:
    """Rows or group numbers, from -1 up, in a type just wide enough to add two. Do not multiply them."""
    return numbers.astype(index_type(int(numbers.max(initial=0))), copy=False)


def index_type(largest: int) -> np.dtype[Any]:
    return np.min_scalar_type(-SUMMANDS * (largest + 1))


def all_rows(count: int) -> np.ndarray:
    return np.arange(count, dtype=index_type(count))


def rows_where(chosen: np.ndarray) -> np.ndarray:
    return all_rows(len(chosen))[chosen] if is_long(len(chosen)) else narrowed(np.flatnonzero(chosen))


class CompactArray:
    """Whole numbers or flags, as their distances from the least. A constant takes no memory."""

    def __init__(self, values: np.ndarray) -> None:
        self._dtype, numbers = values.dtype, values.view(np.uint8) if values.dtype == bool else values
        self._low = numbers.min()
        span = int(numbers.max()) - int(self._low)
        kind = np.min_scalar_type(span)
        self._codes = np.empty(len(values), kind) if span else np.broadcast_to(kind.type(0), len(values))
        if span:
            np.subtract(numbers, self._low, self._codes, casting="unsafe")

    @property
    def bytes_per_row(self) -> int:
        return self._codes.strides[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        return np.add(self._codes[rows], self._low, dtype=self._low.dtype, casting="unsafe").view(self._dtype)


class CompactColumn:
    """One of pandas' arrays of whole numbers or flags, which is expanded only for as long as it is used."""

    def __init__(self, column: Any) -> None:
        missing = column.isna()
        some = 0 if missing.all() else column[int(missing.argmin())]
        self._make = type(column)
        self._values = CompactArray(column.to_numpy(column.dtype.type, na_value=column.dtype.type(some)))
        self._missing = CompactArray(missing)
        self._remember(column)

    def __getitem__(self, rows: Any) -> Any:
        return self._make(self._values[rows], self._missing[rows])

    def expanded(self) -> Any:
        column = self._expanded()
        return self._remember(self[:]) if column is None else column

    def _remember(self, column: Any) -> Any:
        self._expanded = weakref.ref(column)
        _compacted[id(column)] = self
        weakref.finalize(column, _compacted.pop, id(column), None)
        return column


def compacted(column: Any) -> Any:
    """A `CompactColumn` if it is long and can be one, and otherwise the column itself."""
    if isinstance(column, pd.arrays.IntegerArray | pd.arrays.BooleanArray) and is_long(len(column)):
        return _compacted.get(id(column)) or CompactColumn(column)
    return column


def expanded(column: Any) -> Any:
    return column.expanded() if isinstance(column, CompactColumn) else column
