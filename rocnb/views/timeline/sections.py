"""The timeline's events, one section for each kind of lane."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.intervals import UNKNOWN, grouped_rows, spans
from rocnb.model.compact import blockwise, rows_where
from rocnb.model.tables import Tables
from rocnb.views.timeline.lanes import KINDS
from rocnb.views.timeline.rows import split, without_slight_overlaps

_PLACING = ["process", "device", "thread", "lane", "start_ns", "end_ns"]


class Lane(NamedTuple):
    process: int
    owner: int  # a device or a thread
    title: str
    rows: int


@dataclass(frozen=True)
class Section:
    """Lanes hold rows, and rows hold events that do not overlap. The arrays run row after row."""

    frame: pd.DataFrame  # without the columns that placed its rows in lanes
    lanes: list[Lane]
    lengths: np.ndarray  # events in each row
    source: np.ndarray  # each event's row in `frame`; for a merged block, that of its longest or highest
    times: tuple[np.ndarray, np.ndarray]  # starts and ends: by row of `frame` until some are merged
    on_device: bool = True
    count: np.ndarray | None = None  # how many events a block stands for, once some are merged
    busy: np.ndarray | None = None  # and their total time

    def __len__(self) -> int:
        return len(self.source)

    def spans(self, bars: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        rows = self.source[bars] if self.count is None else bars
        return self.times[0][rows], self.times[1][rows]

    @property
    def start(self) -> np.ndarray:
        return self.times[0][self.source if self.count is None else slice(len(self))]

    @property
    def end(self) -> np.ndarray:
        return self.times[1][self.source if self.count is None else slice(len(self))]

    @property
    def firsts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @property
    def events(self) -> int:
        return len(self) if self.count is None else int(self.count.sum())

    def head(self, rows: int) -> Section:
        """Only the first rows."""
        lanes, left = [], rows
        for lane in self.lanes:
            if left > 0:
                lanes.append(lane._replace(rows=min(lane.rows, left)))
            left -= lane.rows
        kept = slice(int(self.lengths[:rows].sum()))
        arrays = {name: getattr(self, name) for name in ("source", "count", "busy")}
        cut = {name: array[kept] for name, array in arrays.items() if array is not None}
        return replace(self, lanes=lanes, lengths=self.lengths[:rows], **cut)


def sections(tables: Tables) -> dict[str, Section]:
    """In the order of their lanes. A section with nothing to draw is left out."""
    found = {}
    for name, kind in KINDS.items():
        if not kind.tables or any(map(tables.rows, kind.tables)):
            found[name] = arrange(kind.events(tables, kind))
    return {name: section for name, section in found.items() if section}


def arrange(frame: pd.DataFrame) -> Section | None:
    """Gives a lane to each process, owner and title. An event without both its times cannot be drawn."""
    if not len(frame):
        return None
    start, end = spans(frame)
    timed = (end >= start) & frame["start_ns"].notna().to_numpy() & frame["end_ns"].notna().to_numpy()
    on_device, titles = "device" in frame, frame["lane"].cat
    lanes: list[tuple[tuple[int, ...], np.ndarray]] = [((), rows_where(timed))]
    for column in (frame["process"], frame["device" if on_device else "thread"], titles.codes):
        key = column.to_numpy(column.dtype.type, na_value=UNKNOWN)
        lanes = [
            ((*keys, value), own) for keys, rows in lanes for value, own in grouped_rows(key, rows).items()
        ]
    named, rows = [], []
    for (process, number, title), events in lanes:
        if "value" in frame:
            laid = [events[np.lexsort((end[events], start[events]))]]
        elif blockwise(lambda earlier, later: start[later] >= end[earlier], events[:-1], events[1:]).all():
            laid = [events]
        else:
            laid = [
                events[row]
                for row in split(start[events], without_slight_overlaps(start[events], end[events]))
            ]
        named.append(Lane(process, number, titles.categories[title], len(laid)))
        rows += laid
    source, lengths = np.concatenate(rows or [np.empty(0, np.intp)]), np.fromiter(map(len, rows), np.intp)
    return Section(
        frame.drop(columns=_PLACING, errors="ignore"), named, lengths, source, (start, end), on_device
    )
