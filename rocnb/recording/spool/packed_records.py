"""Records of one kind in fewer bytes than their slots take."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from rocnb.model.compact import CompactArray, is_long, narrowed

_SCATTERED = ("name", "stack", "stream", "exec_mask")  # few values, but far apart


class PackedRecords:
    """Starts and ends are arrays that tables can share. The other fields are kept in fewer bytes."""

    def __init__(self, records: np.ndarray) -> None:
        self._count = len(records)
        self._fields = {name: _packed(name, records[name].copy()) for name in records.dtype.names or ()}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, name: str) -> np.ndarray:
        return self._fields[name]()


def _packed(name: str, values: np.ndarray) -> Callable[[], np.ndarray]:
    if name in ("start_ns", "end_ns") or not is_long(len(values)):
        return values.view
    if name not in _SCATTERED:
        compact = CompactArray(values)
        return lambda: compact[:]
    codes, distinct = pd.factorize(values, size_hint=1024)
    return partial(distinct.take, narrowed(codes))
