"""The ranks of a job. Each is reduced alone, so that it can be done where its file is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import Activity, by_device, by_process, work_is_missing
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import UNKNOWN, groups, integers
from rocnb.analysis.distributed.launches import Launches, communication, launches_of
from rocnb.model.arrays import records
from rocnb.model.schema import Trait, tables_with, time_columns
from rocnb.model.tables import Tables

_NO_ROWS = np.empty(0, np.intp)


@dataclass(frozen=True)
class Rank:
    """What is kept of one process or, where a process runs collectives on several GPUs, of one of those."""

    process: int | None
    device: int | None
    times: dict[str, int]
    recorded: tuple[int, int]  # its process's first and last moment
    end_ns: int  # of its last GPU work
    launches: Launches
    serialized: bool
    rank: int | None = None
    world_size: int | None = None
    host: str | None = None
    complete: bool | None = None


class Participant(NamedTuple):
    process: int
    device: int | None
    times: dict[str, int]
    start_ns: int
    last_work_ns: int
    rows: np.ndarray  # of `communication`, in order of end


@once
def participants(tables: Tables) -> list[Participant]:
    """Each process that has a rank or used a GPU, or each of its GPUs."""
    found, activities = communication(tables), by_process(tables)
    processes, devices, ends = (integers(found[name]) for name in ("process", "device", "end_ns"))
    timed = np.flatnonzero(found["start_ns"].notna().to_numpy() & (ends > integers(found["start_ns"])))
    timed = timed[np.argsort(ends[timed], kind="stable")]
    own = {process: timed[rows] for process, rows in groups(processes[timed]).items()}
    ranked = tables.table("processes", ["process", "rank"]).dropna()["process"].tolist()
    listed = []
    for process in sorted({*activities, *ranked}):
        rows, activity = own.get(process, _NO_ROWS), activities.get(process)
        rows = rows[ends[rows] > activity.start] if activity else _NO_ROWS
        on = {key: rows[part] for key, part in groups(devices[rows]).items()}
        if len(on) > 1:
            listed += [
                Participant(process, key, *_summary(tables, by_device(tables).get(key)), part)
                for key, part in on.items()
            ]
        else:
            listed.append(Participant(process, None, *_summary(tables, activity), rows))
    return listed


def reduced(tables: Tables, most_collectives: int | None = None) -> list[Rank]:
    described = tables.table("processes", ["process", "rank", "world_size", "host", "complete"])
    facts = {row.pop("process"): row for row in records(described)}
    extents = {key: (first, last) for key, first, last in recorded_extents(tables).itertuples()}
    return [
        Rank(
            None if process == UNKNOWN else process,
            device,
            times,
            extents.get(process, (0, 0)),
            last_work_ns,
            launches_of(communication(tables), rows, start_ns, most_collectives),
            tables.meta.serialized,
            **facts.get(process, {}),
        )
        for process, device, times, start_ns, last_work_ns, rows in participants(tables)
    ]


def _summary(tables: Tables, activity: Activity | None) -> tuple[dict[str, int], int, int]:
    if not activity:
        return {}, 0, 0
    times = {
        name: ns for name, ns in activity.times().items() if name != "idle_ns" or not work_is_missing(tables)
    }
    return times, activity.start, int(activity.busy.ends[-1]) if activity.busy else 0


@once
def recorded_extents(tables: Tables) -> pd.DataFrame:
    """The `first` and `last` moment that each process recorded, on its own clock."""
    parts = []
    for name in [*filter(tables.rows, tables_with(Trait.TIMED, without=Trait.BACKGROUND))] or ["dispatches"]:
        start, end = time_columns(name)
        events = tables.table(name, list({"process", start, end}))
        parts.append(events.groupby("process").agg(first=(start, "min"), last=(end, "max")))
    return pd.concat(parts).groupby(level=0).agg({"first": "min", "last": "max"}).dropna().astype("int64")
