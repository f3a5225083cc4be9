"""The steps of a loop, with warm-up and outliers set apart from the rest."""

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import times_of, work_by_process
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import UNKNOWN, groups
from rocnb.analysis.core.joins import GPU_WORK, sums
from rocnb.analysis.trace.step_finding import TRAINING_STEP, find_steps, launch_times
from rocnb.model.distinct import distinct_rows
from rocnb.model.names import MIXED, PREFILL
from rocnb.model.tables import Tables

_DEVIATIONS = 7.5  # median absolute ones, so five standard ones of a normal distribution
_LEAST_EXCESS = 0.2  # of the median: among very even steps, a slight difference is no outlier


def step_of(tables: Tables, table: str) -> np.ndarray:
    """For each row of a table of GPU work, the row in `steps` that launched it, or `NO_ROW`."""
    return find_steps(tables).of_work[table]


@once
def steps(tables: Tables) -> pd.DataFrame:
    """One row for each step. Its time runs from when it could start until its GPU work had ended."""
    found = find_steps(tables)
    count, finishes = len(found.starts), np.append(found.ends, 0)
    for name in GPU_WORK:
        np.maximum.at(finishes, found.of_work[name], times_of(tables, name)[1])
    (elapsed, medians), ready = np.zeros((2, count), np.int64), found.ready
    for process, part in groups(found.processes).items():
        starts, done = found.starts[part], np.maximum.accumulate(finishes[:-1][part])
        # The host may run far ahead of the GPU, so a step waits for the work of the one before.
        free = min(_backlog_end(tables, process, starts[0]), done[0])
        elapsed[part] = np.maximum(done - np.maximum(ready[part], np.append(free, done[:-1])), 0)
    phases = np.full(count, "steady", object)
    for part in groups(distinct_rows([found.processes, found.stages])[0]).values():
        # A prefill takes as long as its prompts are, so none is unusual.
        if found.stages[part][0] not in (PREFILL, MIXED):
            phases[part] = _phases(elapsed[part])
        medians[part] = np.median(elapsed[part][phases[part] == "steady"])
    starts, ends = times_of(tables, "dispatches")
    launches, gpu_ns = (sums(found.of_work["dispatches"], values, count) for values in (1, ends - starts))
    hostless = (found.labels == TRAINING_STEP) & (not tables.rows("calls"))
    return pd.DataFrame(
        {
            "process": pd.arrays.IntegerArray(found.processes.astype(np.int32), found.processes == UNKNOWN),
            "range": pd.Series(found.labels, dtype=object),
            "stage": pd.Series(found.stages, dtype=object),
            "step": found.numbers,
            "phase": phases,
            "elapsed_ns": elapsed,
            "median_ns": medians,
            "host_ns": pd.arrays.IntegerArray(found.ends - found.starts, hostless),
            "gpu_ns": pd.arrays.IntegerArray(
                gpu_ns, (launches > 0) & (gpu_ns == 0) | (not tables.meta.gpu_traced)
            ),
            "launches": launches,
            "start_ns": found.starts,
            "end_ns": finishes[:-1],
        }
    )


def _backlog_end(tables: Tables, process: int, start: int) -> int:
    """When the GPU had finished the kernels that stood ahead of those launched from `start` on."""
    if not tables.rows("calls") or process not in (works := work_by_process(tables)):
        return start
    rows = works[process]["dispatches"]
    later = launch_times(tables, "dispatches", rows) >= start
    if not later.any() or later[0]:
        return start
    starts, ends = times_of(tables, "dispatches")
    return min(ends[rows[: later.argmax()]].max(), starts[rows[later.argmax()]])


def _phases(elapsed: np.ndarray) -> np.ndarray:
    median = np.median(elapsed)
    distance = np.abs(elapsed - median)
    unusual = distance > max(_DEVIATIONS * float(np.median(distance)), _LEAST_EXCESS * float(median))
    warming = np.logical_and.accumulate(unusual & (elapsed > median))
    return np.where(warming, "warm-up", np.where(unusual, "outlier", "steady"))
