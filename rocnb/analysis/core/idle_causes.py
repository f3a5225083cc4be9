"""What the host was doing while a GPU was idle."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from rocnb.analysis.core.activity import Activity, by_device, calls_of_kind, gaps_are_real, times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import NOTHING, Intervals, in_order_of, union
from rocnb.analysis.core.joins import NO_ROW, launch_rows
from rocnb.model.compact import all_rows, blocks, blockwise, is_long, narrowed
from rocnb.model.hip_api import LAUNCHES, WAITS, Call
from rocnb.model.tables import Tables

CAUSES = ("host", "launch", "sync", "allocation")
_LONGEST_LATENCY_NS = 1_000_000

_Times = tuple[np.ndarray, np.ndarray]


class IdleCauses(NamedTuple):
    """Each array has an item for each of a GPU's idle gaps."""

    totals: dict[str, int]
    largest: np.ndarray  # its place in `CAUSES`
    host_ns: np.ndarray


class _Spans:
    """Those of rows that are roughly in order, read only where they are wanted."""

    def __init__(self, rows: np.ndarray, times: Callable[[np.ndarray], _Times]) -> None:
        self._rows, self._times = rows, times
        self._reaches = []
        for block in blocks(len(rows)) if is_long(len(rows)) else ():
            starts, ends = times(rows[block])
            real = ends > starts
            if real.any():
                self._reaches.append((block, starts[real].min(), ends[real].max()))

    def __bool__(self) -> bool:
        return bool(self._reaches or self.between(0, 0))

    def between(self, start: int, end: int) -> Intervals:
        """All their time between the two, and perhaps more."""
        rows = self._rows
        if is_long(len(rows)):
            near = [rows[block] for block, first, last in self._reaches if first < end and last > start]
            rows = np.concatenate([rows[:0], *near])
        return union(*self._times(rows)) if len(rows) else NOTHING


@once
def idle_causes(tables: Tables) -> dict[int, IdleCauses]:
    """Each GPU's idle time, split among `CAUSES`. Leaves out a GPU for which they cannot be told."""
    found = {}
    for device, activity in by_device(tables).items() if gaps_are_real(tables) else ():
        starting, held = _queued(tables, activity)
        calls = partial(_calls, tables, device)
        # Where two causes meet, the earlier one here has the time.
        causes = {
            "launch": [calls(*LAUNCHES, Call.ASYNC_COPY, Call.FILL), starting],
            "allocation": [calls(Call.ALLOCATION)],
            "sync": [calls(*WAITS), held],
        }
        if any(causes["launch"]):
            found[device] = _shared_out(_stretches(tables, activity), causes)
    return found


def _shared_out(stretches: Iterator[Intervals], causes: dict[str, list[_Spans]]) -> IdleCauses:
    totals, largest, host = np.zeros(len(CAUSES), np.int64), [np.empty(0, np.int8)], [np.empty(0, np.int8)]
    for gaps in stretches:
        explained, shares = NOTHING, {"host": gaps.lengths}
        for cause, sources in causes.items():
            for spans in sources:
                explained |= spans.between(gaps.starts[0], gaps.ends[-1])
            rest = gaps.lengths - explained.coverage(gaps.starts, gaps.ends)
            shares[cause], shares["host"] = shares["host"] - rest, rest
        times = np.stack([shares[cause] for cause in CAUSES])
        totals += times.sum(axis=1)
        largest.append(times.argmax(axis=0).astype(np.int8))
        host.append(narrowed(shares["host"]))
    return IdleCauses(dict(zip(CAUSES, totals.tolist(), strict=True)), *map(np.concatenate, (largest, host)))


def _stretches(tables: Tables, activity: Activity) -> Iterator[Intervals]:
    """The idle gaps, in runs that each have a block of the GPU's work between them."""
    idle = activity.idle
    edges = [
        times_of(tables, table)[0][rows[block][0]]
        for table, rows in activity.work.items()
        for block in list(blocks(len(rows)))[1:]
    ]
    cuts = np.searchsorted(idle.starts, sorted(edges))
    return filter(None, map(Intervals, np.split(idle.starts, cuts), np.split(idle.ends, cuts)))


def _calls(tables: Tables, device: int, *kinds: Call) -> _Spans:
    starts, ends = times_of(tables, "calls")
    rows = in_order_of(starts, calls_of_kind(tables, device, *kinds))
    return _Spans(rows, lambda rows: (starts[rows], ends[rows]))


def _queued(tables: Tables, activity: Activity) -> tuple[_Spans, _Spans]:
    """When a launched kernel was about to start, and when one was held back, as by another GPU's event."""
    kernels, launches = activity.dispatches, launch_rows(tables)["dispatches"]
    starts, (call_starts, call_ends) = times_of(tables, "dispatches")[0], times_of(tables, "calls")

    def is_linked(rows: np.ndarray) -> np.ndarray:
        linked = launches[rows] != NO_ROW
        linked[linked] = call_ends[launches[rows[linked]]] != 0
        return linked

    linked = blockwise(is_linked, kernels)
    first_linked = linked.argmax() if linked.any() else None

    def times(is_held: bool, places: np.ndarray) -> _Times:
        rows = kernels[places]
        launched = np.where(linked[places], call_starts[launches[rows]], starts[rows])
        # Kernels ahead of the first with a recorded launch were in the queue when the recording began.
        launched[places < first_linked] = activity.start
        due = starts[rows] - _LONGEST_LATENCY_NS
        return (launched, due) if is_held else (np.maximum(launched, due), starts[rows])

    places = all_rows(0 if first_linked is None else len(kernels))
    return _Spans(places, partial(times, False)), _Spans(places, partial(times, True))
