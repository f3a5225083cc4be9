"""Following keys from one table to another: work to its launch call, and anything to its range."""

import numpy as np
import pandas as pd

from rocnb.analysis.intervals import integers
from rocnb.analysis.memo import once
from rocnb.tables import Tables

NO_ROW = -1


def rows_of(wanted: pd.DataFrame, known: pd.DataFrame) -> np.ndarray:
    """For each (process, key) in `wanted`, the first row of `known` with the same, or `NO_ROW`."""
    (wanted_process, wanted_key), (known_process, known_key) = (
        [integers(column) for _, column in frame.items()] for frame in (wanted, known)
    )
    usable = np.flatnonzero(known_key >= 0)[::-1]
    if not len(usable) or not len(wanted_key):
        return np.full(len(wanted_key), NO_ROW)
    keys = _compact(np.concatenate([known_key[usable], wanted_key]))
    processes = np.concatenate([known_process[usable], wanted_process])
    if processes.min() != processes.max():
        keys = _compact(pd.factorize(processes)[0] * (keys.max() + 1) + keys)
    rows = np.full(keys.max() + 1, NO_ROW)
    rows[keys[: len(usable)]] = usable
    return rows[keys[len(usable) :]]


def _compact(keys: np.ndarray) -> np.ndarray:
    """Equal keys as equal numbers, small enough to index an array."""
    low = int(keys.min())
    return keys - low if int(keys.max()) - low < 4 * len(keys) else pd.factorize(keys)[0]


@once
def launch_rows(tables: Tables) -> dict[str, np.ndarray]:
    """For `dispatches` and `copies`, the row in `calls` that launched each."""
    return _work_rows(tables, "calls", ["process", "correlation_id"])


@once
def range_rows(tables: Tables) -> dict[str, np.ndarray]:
    """For `dispatches` and `copies`, the row in `ranges` of the innermost range around each launch."""
    return _work_rows(tables, "ranges", ["process", "range_id"])


def _work_rows(tables: Tables, table: str, key: list[str]) -> dict[str, np.ndarray]:
    known = tables.table(table, key)
    return {name: rows_of(tables.table(name, key), known) for name in ("dispatches", "copies")}


def sums(rows: np.ndarray, values: np.ndarray | int, size: int) -> np.ndarray:
    """Exact totals of `values` by row. Those of `NO_ROW` are dropped."""
    totals = np.zeros(size + 1, np.int64)
    np.add.at(totals, rows, values)
    return totals[:-1]
