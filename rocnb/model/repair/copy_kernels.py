"""Moves to `copies` the transfers that were recorded as kernels.

HIP makes small copies with a kernel of its own, and PyTorch on ROCm 7.1 files every copy among the kernels.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from rocnb.model.arrays import coalesce, concat, renamed, take
from rocnb.model.hip_api import COPY_KERNEL, direction_in_name
from rocnb.model.names import named
from rocnb.model.repair.columns import calls_of
from rocnb.model.schema import SCHEMA, Trait, tables_with
from rocnb.model.tables import Arrays, Tables

_SHARED = [name for name in SCHEMA["copies"].columns if name in SCHEMA["dispatches"].columns]


def with_copy_kernels_moved(tables: Tables) -> Tables:
    @cache
    def moved() -> pd.DataFrame | None:
        return _as_copies(tables)

    def dispatches(columns: Sequence[str] | None) -> Arrays:
        if (gone := moved()) is None:
            return tables.loader("dispatches")(columns)
        kept = np.ones(tables.rows("dispatches"), bool)
        kept[gone.index] = False
        found = {name: values[kept] for name, values in tables.loader("dispatches")(columns).items()}
        if "kernel" in found:
            found["kernel"] = found["kernel"].remove_unused_categories()
        return Arrays(len(kept) - len(gone), found)

    def copies(columns: Sequence[str] | None) -> pd.DataFrame | Arrays:
        added = moved()
        return tables.loader("copies")(columns) if added is None else concat([tables.table("copies"), added])

    return tables.replace(dispatches=dispatches, copies=copies)


def _as_copies(tables: Tables) -> pd.DataFrame | None:
    """Those whose name or call says what they copied, by their rows in `dispatches`."""
    kernels = tables.column("dispatches", "kernel")
    rows = np.flatnonzero(named(kernels, COPY_KERNEL))
    # Counters and samples refer to their kernels.
    if not len(rows) or any(map(tables.rows, tables_with(Trait.PER_DISPATCH))):
        return None
    calls = calls_of(tables, "dispatches")[rows]
    sizes, asked = (take(tables.column("calls", name), calls) for name in ("bytes", "direction"))
    stated = renamed(kernels.iloc[rows], direction_in_name)
    known = ~(sizes.isna() & stated.isna())
    if not known.any():
        return None
    directions = coalesce(stated, asked)
    names = coalesce(renamed(directions, lambda way: f"MEMORY_COPY_{way.upper()}"), kernels.array[rows])  # type: ignore[arg-type]
    copies = tables.take("dispatches", _SHARED, rows)
    # A call may split its copy among several kernels, which then share its size.
    parts = pd.Series(calls).groupby(calls).transform("size").to_numpy()
    return copies.assign(name=names.remove_unused_categories(), direction=directions, bytes=sizes // parts)[
        known
    ]
