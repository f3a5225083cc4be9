"""Following keys from one table to another: work to its launch call, and anything to its range."""

from typing import Any

import numpy as np

from rocnb.analysis.core.cache import once
from rocnb.model.arrays import positions, within_process
from rocnb.model.compact import narrowed
from rocnb.model.schema import Trait, tables_with
from rocnb.model.tables import Tables

NO_ROW = -1
GPU_WORK = tables_with(Trait.GPU_WORK)


@once
def launch_rows(tables: Tables) -> dict[str, np.ndarray]:
    """For each table of GPU work, the row in `calls` that launched each event."""
    return _work_rows(tables, "calls", "correlation_id")


@once
def range_rows(tables: Tables) -> dict[str, np.ndarray]:
    """For each table of GPU work, the row in `ranges` of the innermost range around each launch."""
    return _work_rows(tables, "ranges", "range_id")


def _work_rows(tables: Tables, table: str, key: str) -> dict[str, np.ndarray]:
    def keys(name: str) -> Any:
        return within_process(tables.table(name, ["process", key]), key)

    known = keys(table)
    nothing = np.empty(0, np.int8)
    return {
        name: narrowed(positions(known, keys(name))) if tables.rows(name) else nothing for name in GPU_WORK
    }


def sums(rows: np.ndarray, values: np.ndarray | int, size: int) -> np.ndarray:
    """Exact totals of `values` by row. Those of `NO_ROW` are dropped."""
    totals = np.zeros(size + 1, np.int64)
    np.add.at(totals, rows, values)
    return totals[:-1]
