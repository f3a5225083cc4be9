"""Holding a value for each of millions of events in few bytes, and working on them a block at a time."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

BLOCK_ROWS = 1 << 16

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
    return np.min_scalar_type(-2 * largest - 2)


def all_rows(count: int) -> np.ndarray:
    return np.arange(count, dtype=index_type(count))


def rows_where(chosen: np.ndarray) -> np.ndarray:
    return all_rows(len(chosen))[chosen] if is_long(len(chosen)) else narrowed(np.flatnonzero(chosen))


class CompactColumn:
    """Whole numbers or flags, as their distances from the least. A constant takes no memory."""

    def __init__(self, column: Any, plain: np.ndarray, low: int, high: int) -> None:
        self._make, self._dtype, self._low = type(column), plain.dtype, plain.dtype.type(low)
        missing = column.isna()
        self._missing_code = high - low + 1 if missing.any() else None
        if missing.all() or (low == high and not self._missing_code):
            self._codes = np.broadcast_to(np.uint8(self._missing_code or 0), len(plain))
        else:
            self._codes = np.empty(len(plain), np.min_scalar_type(high - low + 1))
            np.subtract(
                plain.view("u1") if plain.dtype == bool else plain, low, self._codes, casting="unsafe"
            )
            if self._missing_code:
                np.putmask(self._codes, missing, self._missing_code)
        self._remember(column)

    def __getitem__(self, rows: Any) -> Any:
        codes = self._codes[rows]
        values = codes.astype(self._dtype)
        if self._low:
            values += self._low
        return self._make(
            values, codes == self._missing_code if self._missing_code else np.zeros(len(codes), bool)
        )

    def expanded(self) -> Any:
        column = self._expanded()
        return self._remember(self[:]) if column is None else column

    def _remember(self, column: Any) -> Any:
        self._expanded = weakref.ref(column)
        _compacted[id(column)] = self
        weakref.finalize(column, _compacted.pop, id(column), None)
        return column


def compacted(column: Any) -> Any:
    """A `CompactColumn` if that saves much, and otherwise the column itself."""
    if not is_long(len(column)) or not isinstance(column, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        return column
    if known := _compacted.get(id(column)):
        return known
    missing = column.isna()
    plain = column.to_numpy(column.dtype.type, na_value=0 if missing.all() else column[int(missing.argmin())])
    low, high = int(plain.min()), int(plain.max())
    return CompactColumn(column, plain, low, high) if high - low < 2**32 - 1 else column


def expanded(column: Any) -> Any:
    return column.expanded() if isinstance(column, CompactColumn) else column
