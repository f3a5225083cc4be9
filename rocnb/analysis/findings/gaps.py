"""A GPU's idle gaps, each shared out among explanations so that no two rules claim the same time."""

import re
from bisect import bisect_left
from functools import cached_property
from typing import Any

import numpy as np

from rocnb.analysis.core.activity import (
    by_device,
    calls_of_kind,
    feeding_calls,
    in_calls,
    rows_of,
    time_in,
    times_of,
)
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import NOTHING, UNKNOWN, Intervals, integers, union
from rocnb.analysis.core.joins import NO_ROW, launch_rows, sums
from rocnb.analysis.core.kinds import codes
from rocnb.analysis.core.range_work import of_kind, range_tree
from rocnb.analysis.findings.advice import JAX, framework
from rocnb.analysis.findings.costs import Costs
from rocnb.analysis.findings.finding import LEAST_SAVING_NS, LEAST_SHARE, MS, US, place
from rocnb.analysis.python.library_time import COMPILERS, JAX_READS, time_in_library
from rocnb.analysis.trace.steps import steps
from rocnb.model.compact import blocks, blockwise
from rocnb.model.hip_api import COPIES, LAUNCHES, WAITS, Call
from rocnb.model.names import named
from rocnb.model.tables import Tables

_LEAST_GAP_NS = 100  # PyTorch's profiler puts 1 ns between kernels that ran back to back
_SLOW_LAUNCH_NS = 5 * MS  # a kernel's first launch loads its code
_BLOCKING_NS = 250 * US  # far more than a call takes when nothing holds it up
_HOOK_NS = 15 * US  # what `--ops` may add to an operator
_COMPILING = re.compile(r"dynamo_timed|compile_inner|entire_frame_compile|backend_compile|^compiling ")

RUN = 16
_TINY_KERNEL_NS = 25 * US
_LAUNCH_GAP_NS = 250 * US


@once
def _warm_ups(tables: Tables) -> dict[int, tuple[int, int]]:
    """For each process whose first steps are slow, when they began and ended."""
    table = steps(tables)
    spans = table[table["phase"] == "warm-up"].groupby("process").agg({"start_ns": "min", "end_ns": "max"})
    return {process: (start, end) for process, start, end in spans.itertuples()}


@once
def _compiling_ranges(tables: Tables) -> np.ndarray:
    return named(tables.column("ranges", "name"), _COMPILING)


class Gaps:
    """Time after the GPU's last work is no gap. What is left of each is worked out anew, to save memory."""

    def __init__(self, tables: Tables, device: int) -> None:
        self.tables, self.device, self.activity = tables, device, by_device(tables)[device]
        self.wall_ns = self.activity.wall_ns
        self.least_ns = max(LEAST_SHARE * self.wall_ns, LEAST_SAVING_NS)
        self.calls = feeding_calls(tables)[device]
        slow_steps = [span for key in self.activity.processes if (span := _warm_ups(tables).get(key))]
        self.warm_up = union(*np.reshape(slow_steps, (-1, 2)).T)
        every = self.activity.busy.gaps(self.activity.start, int(self.activity.busy.ends[-1]))
        real = every.lengths >= _LEAST_GAP_NS
        self.time = every if real.all() else every[real]

    def place(self, gap: int, last: int | None = None) -> dict[str, Any]:
        """Points at one gap or at several, and at the launch that ended the first."""
        span = {"start_ns": self.time.starts[gap], "end_ns": self.time.ends[gap if last is None else last]}
        nexts = []
        for table, rows in self.activity.work.items():
            starts = times_of(self.tables, table)[0]
            if (index := bisect_left(rows, self.time.ends[gap], key=starts.__getitem__)) < len(rows):  # type: ignore[call-overload]
                nexts.append((starts[rows[index]], table, rows[index]))
        where = place(self.tables, *min(nexts)[1:]) if nexts else {}
        return {**where, **span, "device": None if self.device == UNKNOWN else self.device}

    def holding(self, times: np.ndarray) -> np.ndarray:
        """The gap that each time falls in, or `NO_ROW`."""
        gaps = np.searchsorted(self.time.ends, times)
        inside = gaps < len(self.time)
        inside[inside] = self.time.starts[gaps[inside]] <= times[inside]
        return np.where(inside, gaps, NO_ROW)

    def calls_of(self, *kinds: Call) -> np.ndarray:
        return calls_of_kind(self.tables, self.device, *kinds)

    def lengths(self, gaps: Any) -> Any:
        return self.time.ends[gaps] - self.time.starts[gaps]

    @cached_property
    def ranges(self) -> np.ndarray:
        """The rows of those in the processes that use this GPU."""
        return rows_of(self.tables, "ranges", self.activity.processes)

    def _covered(self, time: Intervals) -> Costs:
        return Costs.of(time.coverage(self.time.starts, self.time.ends)) if time else Costs()

    def _without(self, *explained: Costs) -> np.ndarray:
        """What is left of each gap without these, and without the profiler's own doing."""
        left = self.time.lengths
        for costs in (self._profilers, *explained):
            left[costs.gaps] -= costs.ns
        return left

    @cached_property
    def _profilers(self) -> Costs:
        """Pauses, and hooks on operators."""
        paused = self._covered(self.activity.paused)
        hooked = self.ranges[~of_kind(self.tables, "user")[self.ranges]]
        if self.tables.meta.origin != "capture" or not len(hooked):
            return paused
        ns = sums(self.holding(range_tree(self.tables).starts[hooked]), _HOOK_NS, len(self.time))
        ns[paused.gaps] += paused.ns
        return Costs.of(np.minimum(ns, self.time.lengths, out=ns))

    @cached_property
    def loading(self) -> Costs:
        """Long gaps in which code was compiled or loaded, or the runtime started."""
        left = self._without()
        long = np.flatnonzero(left >= MS)
        if not len(long):
            return Costs()
        left, starts, ends = left[long], self.time.starts[long], self.time.ends[long]
        time = in_calls(self.tables, self.device, Call.LOAD) | self._loads() | self._compiling()
        loaded = (time.coverage(starts, ends) > 0) | (self._first_calls().coverage(starts, ends) >= MS)
        # A compiler may load its code only after other work, such as a copy of the inputs, has run.
        compiling = self._in_library(COMPILERS).coverage(starts, ends)
        return Costs.of(np.where(loaded | (2 * compiling > left), left, compiling), long)

    def _in_library(self, functions: tuple[str, ...]) -> Intervals:
        return time_in_library(self.tables, list(self.activity.processes), functions)

    def _loads(self) -> Intervals:
        rows = rows_of(self.tables, "code_objects", self.activity.processes)
        times = integers(self.tables.column("code_objects", "time_ns").iloc[rows])
        return union(times[times > 0], times[times > 0] + 1)

    def _compiling(self) -> Intervals:
        rows = self.ranges[_compiling_ranges(self.tables)[self.ranges]]
        return time_in(self.tables, "ranges", rows)

    def _first_calls(self) -> Intervals:
        """Where a file does not list loads, they show as a slow first launch."""
        if self._loads() or self.tables.meta.origin in ("capture", "run"):
            return NOTHING
        starts, ends = times_of(self.tables, "calls")
        kernels = self.activity.dispatches
        _, firsts = np.unique(codes(self.tables.column("dispatches", "kernel"))[kernels], return_index=True)
        launches = np.intersect1d(
            launch_rows(self.tables)["dispatches"][kernels[firsts]], self.calls_of(*LAUNCHES)
        )
        # A launch also blocks when the queue is full, but then the GPU is busy.
        launches = launches[self.time.coverage(starts[launches], ends[launches]) >= _SLOW_LAUNCH_NS]
        return time_in(self.tables, "calls", launches)

    @cached_property
    def warming(self) -> Costs:
        """The other gaps of the slow steps that a loop began with, which say nothing of the later steps."""
        covered = self._covered(self.warm_up)
        gaps = covered.gaps[2 * covered.ns > self.lengths(covered.gaps)]
        return Costs.of(self._without(self.loading)[gaps], gaps)

    def _warm(self, *explained: Costs) -> np.ndarray:
        return self._without(self.loading, self.warming, *explained)

    @cached_property
    def blocking(self) -> tuple[np.ndarray, np.ndarray]:
        """The calls that launch, copy or wait, and during which the GPU was long idle, and for how long."""
        starts, ends = times_of(self.tables, "calls")
        rows = self.calls_of(*LAUNCHES, *COPIES, Call.FILL, Call.SYNC)
        rows = rows[blockwise(lambda own: ends[own] - starts[own] >= _BLOCKING_NS, rows)]
        near = self._covered(time_in(self.tables, "calls", rows)).gaps
        idle = self.time[near[self._warm()[near] > 0]] - self.activity.paused
        costs = idle.coverage(starts[rows], ends[rows])
        return rows[costs >= _BLOCKING_NS], costs[costs >= _BLOCKING_NS]

    @cached_property
    def allocating(self) -> Costs:
        gaps, covered = self._covered(in_calls(self.tables, self.device, Call.ALLOCATION))
        return Costs.of(np.minimum(covered, self._warm()[gaps]), gaps)

    @cached_property
    def _blocked(self) -> Costs:
        return self._covered(time_in(self.tables, "calls", self.blocking[0]))

    def outside_calls(self) -> np.ndarray:
        left = self._warm(self.allocating, self._blocked)
        return np.maximum(left, 0, out=left)

    @cached_property
    def waits(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The calls that waited for the GPU and returned in a gap, those gaps, and the cost of each.

        Without the wait, the host would have been ahead by at most the time for which it waited.
        """
        starts, ends = times_of(self.tables, "calls")
        rows = self.calls_of(*WAITS)
        in_hip = rows, self.holding(ends[rows]), ends[rows] - starts[rows]
        rows, gaps, waited = map(np.concatenate, zip(in_hip, self._jax_reads(), strict=True))
        order = np.argsort(-waited, kind="stable")
        gaps, longest = np.unique(gaps[order], return_index=True)
        chosen, gaps = order[longest[gaps != NO_ROW]], gaps[gaps != NO_ROW]
        return rows[chosen], gaps, np.minimum(self.outside_calls()[gaps], waited[chosen])

    def _jax_reads(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each gap that began in a read of an array: the read's copy call, the gap, the read's length."""
        reads = self._in_library(JAX_READS) if framework(self.tables) == JAX else NOTHING
        copies = self.calls_of(Call.ASYNC_COPY)
        if not reads or not len(copies):
            return copies[:0], copies[:0], copies[:0]
        starts = times_of(self.tables, "calls")[0]
        copies = copies[np.argsort(starts[copies])]
        gaps = np.flatnonzero(reads.coverage(self.time.starts, self.time.starts + 1))
        own = np.searchsorted(reads.ends, self.time.starts[gaps], "right")
        rows = copies[np.searchsorted(starts[copies], reads.ends[own]) - 1]
        copied = (reads.starts[own] <= starts[rows]) & (starts[rows] < reads.ends[own])
        return rows[copied], gaps[copied], reads.lengths[own[copied]]

    def _unexplained(self) -> np.ndarray:
        _, gaps, costs = self.waits
        left = self.outside_calls()
        left[gaps] -= costs
        return left

    @cached_property
    def _launch_bound(self) -> np.ndarray:
        """Which gaps are in a run of tiny kernels during which the GPU was more idle than busy."""
        if len(self.time) <= RUN:
            return np.zeros(len(self.time), bool)

        def over_runs(values: np.ndarray) -> np.ndarray:
            return np.convolve(values, np.ones(RUN, values.dtype), "valid")

        unexplained, bound = self._unexplained(), []
        for block in blocks(len(self.time) - RUN):
            own = slice(block.start, block.stop + RUN)
            time = self.time[own]
            busy = over_runs(time.starts[1:] - time.ends[:-1])
            tiny = (busy <= RUN * _TINY_KERNEL_NS) & (over_runs(unexplained[own][1:]) >= busy)
            bound.append(tiny & ~over_runs(time.lengths[1:] > _LAUNCH_GAP_NS))
        return np.append(False, np.convolve(np.concatenate(bound), np.ones(RUN, bool)))

    def launching(self) -> Costs:
        bound, left = self._launch_bound, self._unexplained()
        return Costs.of(np.multiply(left, bound, out=left))

    def rest(self) -> np.ndarray:
        bound, left = self._launch_bound, self._unexplained()
        return np.multiply(left, ~bound, out=left)
