"""Where in Python a thread was at each moment.

HIP calls, garbage collections and a PyTorch trace's frames are timed exactly. The time between them is shared
out among the samples that fell in it, so that many gaps too short to be sampled still add up rightly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from rocnb.analysis.core.activity import by_device, owners_of, rows_by_owner, times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import UNKNOWN, Intervals, grouped_rows, integers, is_sorted, union
from rocnb.analysis.core.joins import NO_ROW
from rocnb.analysis.python.call_tree import call_tree, nodes_of
from rocnb.model.tables import Tables

_LONGEST_UNSAMPLED_NS = 2_000_000  # with no sample at all, only a stretch this short goes to the next call
_PART, _MOST_CALLS = 1 << 15, 1 << 16
_NONE = np.empty(0, np.int64)


class Pieces(NamedTuple):
    """Stretches of time that do not overlap, each with a node of the call tree or `NO_ROW`."""

    starts: np.ndarray = _NONE
    ends: np.ndarray = _NONE
    nodes: np.ndarray = _NONE  # right in sum, though the sample may be from another stretch
    nearby: np.ndarray = _NONE  # the best guess for this stretch alone

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @property
    def time(self) -> Intervals:
        return union(self.starts, self.ends)

    def within(self, time: Intervals) -> "Pieces":
        """These must be in order, and so is the result."""
        starts, ends, own = Intervals(self.starts, self.ends).overlaps(time)
        return Pieces(starts, ends, self.nodes[own], self.nearby[own])


def joined(parts: list[Pieces]) -> Pieces:
    return Pieces(*map(np.concatenate, zip(Pieces(), *parts, strict=True)))


def _in_order(starts: np.ndarray, ends: np.ndarray, nodes: np.ndarray) -> Pieces:
    """Where two overlap, as a HIP call does with the RCCL call around it, the earlier has the time."""
    if (starts[1:] < ends[:-1]).any() or (ends <= starts).any():
        order = np.argsort(starts, kind="stable")
        starts, ends, nodes = starts[order], np.maximum.accumulate(ends[order]), nodes[order]
        np.maximum(starts[1:], ends[:-1], out=starts[1:])
        kept = ends > starts
        starts, ends, nodes = starts[kept], ends[kept], nodes[kept]
    return Pieces(starts, ends, nodes, nodes)


@dataclass(frozen=True)
class Thread:
    process: int
    id: int
    is_main: bool  # it stands in for the threads of its process that have no frames
    calls: Pieces
    timed: Pieces
    samples: Pieces
    is_sampled: bool

    def during(self, time: Intervals, with_calls: bool = True) -> Pieces:
        """The parts of `time` for which this thread's stack is known."""
        parts = []
        if self.is_sampled and not self.is_main:
            first = min([*self.calls.starts[:1], *self.samples.starts[:1]], default=0)
            time = time.clip(first, max([*self.calls.ends[-1:], *self.samples.ends[-1:]], default=0))
        for layer in (self.calls, self.timed) if with_calls else (self.timed,):
            if len(layer.starts):
                parts.append(layer.within(time))
                time -= parts[-1].time
        return joined([*parts, self._estimated(time)] if self.is_sampled and time else parts)

    def in_parts(self, time: Intervals) -> Iterator[Intervals]:
        """Also cuts a stretch that holds very many calls, as one does in which the GPU is never idle."""
        for part in in_parts(time):
            first, past = self.calls.starts.searchsorted([part.starts[0], part.ends[-1]])
            cuts = self.calls.starts[first:past][_MOST_CALLS::_MOST_CALLS].tolist()
            yield from filter(None, starmap(part.clip, pairwise([part.starts[0], *cuts, part.ends[-1]])))

    def _estimated(self, time: Intervals) -> Pieces:
        seen = self.samples.within(time)
        if not len(seen.starts):
            brief = time.lengths <= _LONGEST_UNSAMPLED_NS
            nodes = self._next_call(time.starts[brief])
            return Pieces(time.starts[brief], time.ends[brief], nodes, nodes)
        # Each sample has the time up to halfway to the next, on a clock that runs only during `time`.
        halfway = (time.before(seen.ends[:-1]) + time.before(seen.starts[1:])) // 2
        by_end = np.cumsum(time.lengths)
        holder = np.searchsorted(by_end, halfway, "right")
        edges = np.concatenate(
            [time.starts[:1], time.ends[holder] - (by_end[holder] - halfway), time.ends[-1:]]
        )
        numbers = np.arange(len(seen.starts))
        starts, ends, sample, _ = Pieces(edges[:-1], edges[1:], numbers, numbers).within(time)
        holds_it = (starts < seen.ends[sample]) & (seen.starts[sample] < ends)
        nodes = seen.nodes[sample]
        return Pieces(starts, ends, nodes, np.where(holds_it, nodes, self._next_call(starts)))

    def _next_call(self, times: np.ndarray) -> np.ndarray:
        if not len(self.calls.starts):
            return np.full(len(times), NO_ROW)
        return self.calls.nodes.take(np.searchsorted(self.calls.starts, times), mode="clip")


@once
def threads(tables: Tables) -> list[Thread]:
    """Those that ran Python and called HIP, and each process's main one."""
    if not tables.rows("stacks"):
        return []
    spans, calls = (_rows_by_thread(tables, name) for name in ("stack_spans", "calls"))
    sampled = tables.column("stack_spans", "sampled").to_numpy(bool, na_value=False)
    is_collection = np.append(call_tree(tables).stacks["kind"] == "gc", False)[
        nodes_of(tables, "stack_spans")
    ]
    borrowed = tables.column("calls", "inferred").to_numpy(bool, na_value=False)
    pids = dict(tables.table("processes", ["process", "pid"]).dropna().to_numpy().tolist())

    def pieces(table: str, rows: np.ndarray, are_samples: bool = False) -> Pieces:
        """A sample lasts at least 1 ns, and one with no stack says that the thread was not in Python."""
        rows = rows if are_samples else rows[nodes_of(tables, table)[rows] != NO_ROW]
        starts, ends = times_of(tables, table)
        own = slice(None) if len(rows) == len(starts) and is_sorted(rows) else rows
        return _in_order(
            starts[own], ends[own] + 1 if are_samples else ends[own], nodes_of(tables, table)[own]
        )

    found = []
    for process in spans.keys() | calls.keys():
        own_spans, own_calls = spans.get(process, {}), calls.get(process, {})
        every = np.concatenate([_NONE, *own_spans.values()])
        is_traced = (~sampled[every] & ~is_collection[every]).any()
        candidates = own_spans if is_traced else own_calls | own_spans
        main = pids.get(process) if pids.get(process) in candidates else None
        main = main or max(candidates, key=lambda thread: len(candidates[thread]))
        for thread in (thread for thread in candidates if thread == main or thread in own_calls):
            rows, made = own_spans.get(thread, _NONE), own_calls.get(thread, _NONE)
            if is_traced:
                layers = Pieces(), pieces("stack_spans", rows), Pieces()
            else:
                # A collection holds the GIL, so it stops every thread.
                layers = (
                    pieces("calls", made[~borrowed[made]]),
                    pieces("stack_spans", every[~sampled[every]]),
                    pieces("stack_spans", rows[sampled[rows]], are_samples=True),
                )
            found.append(Thread(process, thread, thread == main, *layers, is_sampled=not is_traced))
    return sorted(found, key=lambda thread: (thread.process, not thread.is_main, thread.id))


def recorded_time(tables: Tables) -> Intervals:
    """The measured window or, where a source has none, all that it has stacks for; without the pauses."""
    (starts, ends), meta = times_of(tables, "stack_spans"), tables.meta
    start = starts.min(initial=2**63 - 1) if meta.start_ns is None else meta.start_ns
    end = ends.max(initial=0) if meta.end_ns is None else meta.end_ns
    return union(*times_of(tables, "pauses")).gaps(start, end)


def _rows_by_thread(tables: Tables, table: str) -> dict[int, dict[int, np.ndarray]]:
    ids = integers(tables.column(table, "thread"))
    return {process: grouped_rows(ids, rows) for process, rows in rows_by_owner(tables, table).items()}


def in_parts(time: Intervals) -> Iterator[Intervals]:
    """Working on a part at a time keeps the memory that a million gaps need small."""
    for first in range(0, len(time), _PART):
        yield time[first : first + _PART]


def idle_pieces(tables: Tables, device: int, gaps: Intervals) -> Pieces:
    """Where the host was in some of a GPU's gaps. Each belongs to the thread whose launch ended it."""
    starts, processes, launchers = _launchers(tables, device)
    following = np.searchsorted(starts, gaps.ends)
    processes, launchers = processes[following], launchers[following]
    parts = []
    for main in (thread for thread in threads(tables) if thread.is_main):
        own = processes == main.process
        rest = gaps[own]
        for thread in threads(tables) if rest else ():
            if thread.process == main.process and not thread.is_main:
                ended = own & (launchers == thread.id)
                found = thread.during(gaps[ended])
                parts.append(Pieces(*(column[found.nodes != NO_ROW] for column in found)))
                rest -= parts[-1].time
        parts.append(main.during(rest))
    unknown = gaps - joined(parts).time
    nowhere = np.full(len(unknown), NO_ROW)
    return joined([*parts, Pieces(unknown.starts, unknown.ends, nowhere, nowhere)])


@once
def _launchers(tables: Tables, device: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The last start of each run of a GPU's work from one thread, its process and its thread.

    One more process and thread are for the time after the last.
    """
    parts = []
    for table, rows in by_device(tables)[device].work.items():
        borrowed = tables.column(table, "inferred").to_numpy(bool, na_value=False)[rows]
        ids = np.where(borrowed, UNKNOWN, integers(tables.column(table, "thread"))[rows])
        parts.append((times_of(tables, table)[0][rows], owners_of(tables, table)[rows], ids))
    starts, processes, ids = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(starts, kind="stable")
    order = order[np.append((np.diff(processes[order]) != 0) | (np.diff(ids[order]) != 0), True)]
    return starts[order], processes[np.append(order, order[-1])], np.append(ids[order], UNKNOWN)
