"""`autotuning()`: the builds that Triton's tuner tried, and the one that it chose."""

import re

import numpy as np
import pandas as pd

from rocnb.analysis.builds.kernels import described
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.variants import build_numbers
from rocnb.model.distinct import distinct_rows
from rocnb.model.names import named
from rocnb.model.schema import SCHEMA
from rocnb.model.stacks import parent_rows, stack_rows
from rocnb.model.tables import Tables

_TUNER_FILE = re.compile(r"triton/runtime/autotuner\.py$|_inductor/runtime/triton_heuristics\.py$")
_TUNER_FUNCTION = re.compile(r"^(_bench|bench)$")


@once
def trials(tables: Tables) -> np.ndarray:
    """For each dispatch, whether a tuner launched it while it was timing a candidate."""
    stacks = tables.table("stacks", ["process", "stack_id", "parent_id", "function", "file"])
    inside = np.append(named(stacks["function"], _TUNER_FUNCTION) & named(stacks["file"], _TUNER_FILE), False)
    if not inside.any():
        return np.zeros(tables.rows("dispatches"), bool)
    above = np.append(parent_rows(stacks), -1)
    for _ in range(len(stacks).bit_length()):
        inside, above = inside | inside[above], above[above]
    return inside[stack_rows(stacks, tables.table("dispatches", ["process", "stack_id"]))]


@once
def tunings(tables: Tables) -> list[tuple[np.ndarray, int | None]]:
    """In order, the dispatches of each tuning's candidates, and the launch of its choice if that followed."""
    tried, builds, found = trials(tables), build_numbers(tables)[0], []
    if not tried.any():
        return []
    launches = tables.table("dispatches", ["process", "thread", "kernel", "dispatch_id"])
    launches = launches[launches["kernel"].isin(launches["kernel"][tried])].sort_values("dispatch_id")
    for _, own in launches.groupby(["process", "thread", "kernel"], observed=True, dropna=False):
        rows = own.index.to_numpy()
        edges = np.flatnonzero(np.diff(tried[rows], prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            # The tuner's other launches, such as those that flush the cache, have one build.
            if len(np.unique(builds[rows[first:end]])) > 1:
                found.append((rows[first:end], int(rows[end]) if end < len(rows) else None))
    return sorted(found, key=lambda tuning: tuning[0][0])


@once
def candidates(tables: Tables) -> pd.DataFrame:
    """A row for each build in each tuning, fastest first."""
    builds, found = build_numbers(tables)[0], tunings(tables)
    rows = np.concatenate([np.zeros(0, int), *(tried for tried, _ in found)])
    numbers = np.repeat(np.arange(len(found)), [len(tried) for tried, _ in found])
    chosen = np.array([-1 if launch is None else builds[launch] for _, launch in found], int)
    own = tables.replace(
        dispatches=tables.take("dispatches", list(SCHEMA["dispatches"].columns), rows)
        if found
        else pd.DataFrame()
    )
    keys = own.table("dispatches", ["kernel", "variant"]).assign(winner=builds[rows] == chosen[numbers])
    keys.insert(0, "tuning", numbers + 1)
    groups, firsts = distinct_rows([numbers, builds[rows]])
    table = described(own, keys, groups, firsts).drop(columns="share")
    origins = own.table("dispatches", ["file", "line"]).iloc[firsts].reset_index(drop=True)
    table = table.assign(file=origins["file"].astype(object), line=origins["line"])
    return table.sort_values(["tuning", "median_ns"], ignore_index=True)
