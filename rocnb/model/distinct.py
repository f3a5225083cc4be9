"""Numbering the distinct rows of a table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from rocnb.model.compact import blocks

_FEW = 1024  # or else the hash table is sized as if every row were distinct


def distinct_rows(columns: Iterable[Any]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, from 0 in order of appearance, and the first row that has each number.

    Rows share a number if they agree in every column. A missing value equals another.
    """
    # pandas 2.2 warns of its own wrapper around a NumPy array.
    plain = (each.to_numpy() if type(each) is pd.arrays.NumpyExtensionArray else each for each in columns)
    coded = (pd.factorize(column, size_hint=_FEW) for column in plain)
    numbers, values = next(coded)
    possible = len(values) + 1
    for codes, values in coded:
        if len(values) + (codes < 0).any() > 1:
            if possible * (len(values) + 1) >= 1 << 62:
                numbers, possible = pd.factorize(numbers, size_hint=_FEW)[0], len(numbers)
            numbers *= len(values) + 1
            numbers += codes
            possible *= len(values) + 1
        del codes
    numbers, values = pd.factorize(numbers, size_hint=_FEW)
    return numbers, np.maximum.accumulate(numbers).searchsorted(np.arange(len(values)))


def distinct_values(values: np.ndarray) -> np.ndarray:
    """In order of appearance. By blocks, `pd.unique` needs no hash table with room for every row."""
    return pd.unique(
        np.concatenate([values[:0], *(pd.unique(values[block]) for block in blocks(len(values)))])
    )
