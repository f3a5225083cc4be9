"""What each GPU was doing at each moment, and which calls fed it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import and_, or_

import numpy as np

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import (
    NOTHING,
    UNKNOWN,
    Intervals,
    counted_from,
    gpu_of,
    grouped_rows,
    in_order_of,
    integers,
    spans,
    union,
    union_of,
)
from rocnb.analysis.core.joins import GPU_WORK, NO_ROW, launch_rows
from rocnb.analysis.core.kinds import Kernel, call_kinds, kernel_kinds
from rocnb.model.compact import all_rows, rows_where
from rocnb.model.distinct import distinct_values
from rocnb.model.hip_api import Call
from rocnb.model.repair.lost_kernels import LOST_KERNELS
from rocnb.model.tables import Tables

_ROWS = np.empty(0, np.int8)

Work = dict[str, np.ndarray]
"""For each table of GPU work, the rows of timed events in order of start."""


@dataclass(frozen=True)
class Activity:
    """The work of one GPU or one rank within a window."""

    start: int
    end: int
    work: Work
    processes: list[int]
    busy: Intervals
    # Where work overlaps, compute hides communication and both hide copies.
    exposed_communication: Intervals
    exposed_copying: Intervals
    communication_ns: int
    copying_ns: int
    paused: Intervals  # when one of those processes was not recording, so the GPU may have been busy unseen

    @property
    def dispatches(self) -> np.ndarray:
        return self.work["dispatches"]

    @property
    def idle(self) -> Intervals:
        return self.busy.gaps(self.start, self.end) - self.paused

    @cached_property
    def idle_ns(self) -> int:
        return self.idle.total

    @property
    def compute_ns(self) -> int:
        return self.busy.total - self.exposed_copying.total - self.exposed_communication.total

    @property
    def wall_ns(self) -> int:
        return self.busy.total + self.idle_ns

    def in_kernels(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """For how much of each interval given the GPU computed or communicated."""
        return self.busy.coverage(starts, ends) - self.exposed_copying.coverage(starts, ends)

    def times(self) -> dict[str, int]:
        return {
            "wall_ns": self.wall_ns,
            "compute_ns": self.compute_ns,
            "copy_ns": self.exposed_copying.total,
            "exposed_communication_ns": self.exposed_communication.total,
            "idle_ns": self.idle_ns,
            "hidden_communication_ns": self.communication_ns - self.exposed_communication.total,
        }


def work_is_missing(tables: Tables) -> bool:
    """Whether records of GPU work were lost."""
    noticed = any(notice.code == LOST_KERNELS for notice in tables.notices)
    return noticed or bool(tables.meta.details.get("work_missing"))


@once
def gaps_are_real(tables: Tables) -> bool:
    """Counting makes gaps of its own, and so does leaving work out of a profile."""
    return not (tables.meta.serialized or tables.meta.details.get("filtered") or work_is_missing(tables))


@once
def times_of(tables: Tables, table: str) -> tuple[np.ndarray, np.ndarray]:
    """The `spans` of a table."""
    return spans(tables.table(table, ["start_ns", "end_ns"]))


@once
def owners_of(tables: Tables, table: str) -> np.ndarray:
    """The process of each row. That of a lone process takes no memory."""
    owners = tables.column(table, "process").to_numpy("int32", na_value=UNKNOWN)
    return np.broadcast_to(owners[0], len(owners)) if len(owners) and owners.min() == owners.max() else owners


def rows_of(tables: Tables, table: str, processes: list[int]) -> np.ndarray:
    """The rows that belong to these processes."""
    return _joined([rows_by_owner(tables, table).get(key, _ROWS) for key in processes])


@once
def rows_by_owner(tables: Tables, table: str) -> dict[int, np.ndarray]:
    return grouped_rows(owners_of(tables, table), all_rows(tables.rows(table)))


@once
def by_device(tables: Tables) -> dict[int, Activity]:
    work = _ordered_work(tables, lambda name: gpu_of(tables, tables.table(name, ["device"])))
    return _activities(tables, work, _bounds(tables))


def by_process(tables: Tables) -> dict[int, Activity]:
    """Each from its own first GPU work to its last, which needs no common clock."""
    return _activities(tables, work_by_process(tables))


@once
def work_by_process(tables: Tables) -> dict[int, Work]:
    return _ordered_work(tables, partial(owners_of, tables))


def busy(tables: Tables) -> dict[int, Intervals]:
    """When each GPU ran a kernel, a copy or a fill."""
    return {device: activity.busy for device, activity in by_device(tables).items() if activity.busy}


@once
def busy_ns(tables: Tables) -> int | None:
    """How long at least one GPU was busy. None if that was not measured."""
    untimed = not busy(tables) and tables.rows("dispatches") > 0
    return None if untimed or not tables.meta.gpu_traced else union_of(*busy(tables).values()).total


def pauses(tables: Tables) -> Intervals:
    """When the recording was paused for every GPU."""
    paused = [activity.paused for activity in by_device(tables).values()]
    return reduce(and_, paused) if paused else union(*times_of(tables, "pauses"))


def _bounds(tables: Tables) -> tuple[int, int] | None:
    """The measured window, or else from the first GPU work to the last. Several hosts have none in common."""
    if tables.rows("processes") > 1 and tables.column("processes", "host").nunique() > 1:
        return None
    work = [times_of(tables, name) for name in GPU_WORK]
    first = min(starts.min(where=ends > starts, initial=np.iinfo(np.int64).max) for starts, ends in work)
    last = max(ends.max(initial=0) for _, ends in work)
    start, end = tables.meta.start_ns, tables.meta.end_ns
    return int(first if start is None else start), int(last if end is None else end)


def _ordered_work(tables: Tables, keys_of: Callable[[str], np.ndarray]) -> dict[int, Work]:
    """By key, given one for every row of each table of GPU work."""
    ordered = {name: _in_order(keys_of(name), *times_of(tables, name)) for name in GPU_WORK}
    keys = sorted({key for by_key in ordered.values() for key in by_key})
    return {key: {name: by_key.get(key, _ROWS) for name, by_key in ordered.items()} for key in keys}


def _activities(
    tables: Tables, works: dict[int, Work], bounds: tuple[int, int] | None = None
) -> dict[int, Activity]:
    paused = _in_order(owners_of(tables, "pauses"), *times_of(tables, "pauses"))
    found = {}
    for key, work in works.items():
        launches = work["dispatches"]
        kinds = kernel_kinds(tables)[launches]
        times = {kind: time_in(tables, "dispatches", launches[kinds == kind]) for kind in Kernel}
        transfers = (time_in(tables, name, rows) for name, rows in work.items() if name != "dispatches")
        times[Kernel.COPY] = reduce(or_, transfers, times[Kernel.COPY] | times.pop(Kernel.FILL))
        used = [time for time in times.values() if time]
        start, end = bounds or (min(int(t.starts[0]) for t in used), max(int(t.ends[-1]) for t in used))
        owners = (distinct_values(owners_of(tables, name)[rows]).tolist() for name, rows in work.items())
        processes = sorted(set().union(*owners))
        start = max(start, min(counted_from(tables).get(process, start) for process in processes))
        compute, copying, communication = (time.clip(start, end) for time in times.values())
        own = time_in(tables, "pauses", np.concatenate([paused.get(p, _ROWS) for p in {*processes, UNKNOWN}]))
        kernels = compute | communication
        exposed = communication - compute, copying - kernels
        totals = communication.total, copying.total
        found[key] = Activity(start, end, work, processes, kernels | copying, *exposed, *totals, own)
    return found


def time_in(tables: Tables, table: str, rows: np.ndarray) -> Intervals:
    """The time inside at least one of these rows."""
    starts, ends = times_of(tables, table)
    return union(starts[rows], ends[rows]) if len(rows) else NOTHING


def _in_order(keys: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> dict[int, np.ndarray]:
    return grouped_rows(keys, in_order_of(starts, rows_where(ends > starts)))


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate([_ROWS, *parts])


@once
def feeding_calls(tables: Tables) -> dict[int, np.ndarray]:
    """For each GPU, the calls of the threads that launch its work. Other threads cannot hold it up."""
    processes, threads = owners_of(tables, "calls"), integers(tables.column("calls", "thread"))
    found = dict.fromkeys(by_device(tables), _ROWS)
    for device, activity in by_device(tables).items() if len(processes) else ():
        launches = np.concatenate([launch_rows(tables)[name][rows] for name, rows in activity.work.items()])
        launches, parts = launches[launches != NO_ROW], []
        for process in activity.processes:
            rows, own = rows_of(tables, "calls", [process]), launches[processes[launches] == process]
            feeding = np.isin(threads[rows], distinct_values(threads[own]))
            parts.append(rows[feeding] if len(own) and not feeding.all() else rows)
        found[device] = _joined(parts)
    return found


def calls_of_kind(tables: Tables, device: int, *kinds: Call) -> np.ndarray:
    """Those of `feeding_calls`."""
    rows = feeding_calls(tables)[device]
    return rows[np.array([kind in kinds for kind in range(max(Call) + 1)])[call_kinds(tables)[rows]]]


def in_calls(tables: Tables, device: int, *kinds: Call) -> Intervals:
    """When a thread that feeds the GPU was in a call of these kinds."""
    return time_in(tables, "calls", calls_of_kind(tables, device, *kinds))
