"""Sets of time as sorted, separate intervals, and the window of a profile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rocnb.analysis.core.cache import once
from rocnb.model.compact import blocks, blockwise
from rocnb.model.schema import Trait, tables_with, time_columns
from rocnb.model.tables import Tables

UNKNOWN = -1  # stands for a missing key, such as the device of a source that names none
_EARLIEST, _LATEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Intervals:
    """Half-open intervals in order, none empty and no two touching. Combine with `|`, `&` and `-`."""

    starts: np.ndarray
    ends: np.ndarray

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: slice | np.ndarray) -> Intervals:
        """Some of them, in order."""
        return Intervals(self.starts[chosen], self.ends[chosen])

    @property
    def lengths(self) -> np.ndarray:
        return self.ends - self.starts

    @cached_property
    def total(self) -> int:
        return sum(int(self[block].lengths.sum()) for block in blocks(len(self)))

    def __or__(self, other: Intervals) -> Intervals:
        return union_of(self, other)

    def __and__(self, other: Intervals) -> Intervals:
        fewer, more = sorted([self, other], key=len)
        if len(fewer) < 2:
            return more.clip(fewer.starts[0], fewer.ends[0]) if fewer else NOTHING
        return Intervals(*more.overlaps(fewer)[:2])

    def __sub__(self, other: Intervals) -> Intervals:
        return self & ~other if self and other else self

    def __invert__(self) -> Intervals:
        return self.gaps(_EARLIEST, _LATEST)

    def overlaps(self, other: Intervals) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The starts and ends of the time in both, and which of these each piece lies in. These may touch."""
        low, high = (
            np.searchsorted(self.ends, other.starts, "right"),
            np.searchsorted(self.starts, other.ends),
        )
        counts = np.maximum(high - low, 0)
        own = np.repeat(low - (np.cumsum(counts) - counts), counts)
        own += np.arange(len(own))
        starts, ends = np.repeat(other.starts, counts), np.repeat(other.ends, counts)
        return (
            np.maximum(starts, self.starts[own], out=starts),
            np.minimum(ends, self.ends[own], out=ends),
            own,
        )

    def clip(self, start: int, end: int) -> Intervals:
        inside = slice(np.searchsorted(self.ends, start, "right"), np.searchsorted(self.starts, end))
        starts, ends = self.starts[inside], self.ends[inside]
        if start >= end or not len(starts):
            return NOTHING
        if start <= starts[0] and ends[-1] <= end:
            return Intervals(starts, ends)
        return Intervals(np.maximum(starts, start), np.minimum(ends, end))

    def gaps(self, start: int, end: int) -> Intervals:
        """The time between `start` and `end` that these intervals leave free."""
        if start >= end:
            return NOTHING
        taken = self.clip(start, end)
        starts, ends = np.append(start, taken.ends), np.append(taken.starts, end)
        kept = slice(int(starts[0] == ends[0]), len(starts) - int(starts[-1] == ends[-1]))
        return Intervals(starts[kept], ends[kept])

    def coverage(self, starts: ArrayLike, ends: ArrayLike) -> np.ndarray:
        """How much of each interval given these cover. Those may overlap and come in any order."""
        starts, ends = np.asarray(starts), np.asarray(ends)
        near = (
            slice(self.ends.searchsorted(starts.min()), self.starts.searchsorted(ends.max()))
            if len(starts)
            else slice(0)
        )
        before = self[near]._counter()
        return blockwise(lambda start, end: before(end) - before(start), starts, ends)

    def before(self, times: ArrayLike) -> np.ndarray:
        """How much these cover before each time. Its differences at bin edges are a histogram."""
        return self._counter()(times)

    def _counter(self) -> Callable[[ArrayLike], np.ndarray]:
        if not self:
            return lambda times: np.zeros(np.shape(times), np.int64)
        by_end = self.lengths
        np.cumsum(by_end, out=by_end)

        def before(times: ArrayLike) -> np.ndarray:
            times = np.maximum(np.asarray(times, np.int64), self.starts[0])
            last = np.searchsorted(self.starts, times, "right") - 1
            return by_end[last] - np.maximum(self.ends[last] - times, 0)

        return before


NOTHING = Intervals(np.empty(0, np.int64), np.empty(0, np.int64))


def union(starts: ArrayLike, ends: ArrayLike) -> Intervals:
    """The time inside at least one of the intervals, which may overlap and come in any order."""
    starts, ends = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
    real = ends > starts
    if not real.all():
        starts, ends = starts[real], ends[real]
    if not len(starts):
        return NOTHING
    return _of_sorted(*(each if is_sorted(each) else np.sort(each, kind="stable") for each in (starts, ends)))


def union_of(*times: Intervals) -> Intervals:
    times = tuple(filter(None, times))
    if len(times) < 2:
        return times[0] if times else NOTHING
    starts, ends = np.concatenate([t.starts for t in times]), np.concatenate([t.ends for t in times])
    starts.sort(kind="stable")
    ends.sort(kind="stable")
    return _of_sorted(starts, ends)


def _of_sorted(starts: np.ndarray, ends: np.ndarray) -> Intervals:
    """Nothing is running where as many intervals have ended as have started, so the two sort separately."""
    apart = starts[1:] > ends[:-1]
    if apart.all():
        return Intervals(starts, ends)
    return Intervals(starts[np.append(True, apart)], ends[np.append(apart, True)])


def is_sorted(values: np.ndarray) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def in_order_of(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`rows`, sorted by their values. Equals keep their order."""
    own = values[rows]
    return rows if is_sorted(own) else rows[np.argsort(own, kind="stable")]


def integers(column: pd.Series, missing: int = UNKNOWN) -> np.ndarray:
    """A column of whole numbers as NumPy's, without a copy where none is missing. Do not write to it."""
    return column.to_numpy("int64", na_value=missing)


def spans(events: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends, row for row. An event with either missing runs from 0 to 0, so it covers nothing.

    They may be the table's own, so do not write to them.
    """
    columns = events["start_ns"], events["end_ns"]
    starts, ends = (integers(column, 0) for column in columns)
    untimed = columns[0].array.isna() | columns[1].array.isna()
    if not untimed.any():
        return starts, ends
    return np.where(untimed, 0, starts), np.where(untimed, 0, ends)


def groups(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that hold each key, in their own order."""
    if not len(keys):
        return {}
    if keys.min() == keys.max():
        return {int(keys[0]): np.arange(len(keys))}
    order = np.argsort(keys, kind="stable")
    rows = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
    return {int(keys[part[0]]): part for part in rows}


def grouped_rows(keys: np.ndarray, rows: np.ndarray) -> dict[int, np.ndarray]:
    """As `groups`, for some of the rows."""
    own = keys[rows]
    if len(own) and own.min() == own.max():
        return {int(own[0]): rows}
    return {key: rows[part] for key, part in groups(own).items()}


@once
def window(tables: Tables) -> tuple[int, int] | None:
    """The measured window, or else from the first event to the last. None if nothing has a time."""
    start, end = tables.meta.start_ns, tables.meta.end_ns
    if start is None or end is None:
        timed = [name for name in tables_with(Trait.TIMED, without=Trait.BACKGROUND) if tables.rows(name)]
        columns = [tables.column(name, time) for name in timed for time in time_columns(name)]
        times = [
            int(time) for column in columns for time in (column.min(), column.max()) if time is not pd.NA
        ]
        if not times:
            return None
        start, end = min(times) if start is None else start, max(times) if end is None else end
    start = max(start, min(counted_from(tables).values(), default=start))
    return start, max(start, end)


@once
def counted_from(tables: Tables) -> dict[int, int]:
    """For each process of a job in which one rank began to record late, when that was."""
    return dict(tables.table("processes", ["process", "counted_from_ns"]).dropna().to_numpy().tolist())


def gpu_of(tables: Tables, events: pd.DataFrame) -> np.ndarray:
    """Each event's device. One that names none belongs to the GPU that ran the kernels, if just one did."""
    devices = integers(events["device"])
    if events["device"].array.isna().any():
        used = tables.column("dispatches", "device").dropna().unique()
        if len(used) == 1:
            return np.where(devices == UNKNOWN, used[0], devices)
    return devices
