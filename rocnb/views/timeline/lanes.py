"""The kinds of lane, in the order in which they are drawn. A new kind is a function and an entry here."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import by_device, times_of
from rocnb.analysis.core.intervals import UNKNOWN, gpu_of, integers, window
from rocnb.analysis.core.joins import NO_ROW, launch_rows
from rocnb.analysis.python.flame import flame
from rocnb.model.arrays import categorical_from_codes, coalesce, concat, renamed, with_columns
from rocnb.model.distinct import distinct_values
from rocnb.model.schema import SCHEMA, Trait, tables_with, time_columns
from rocnb.model.tables import Tables
from rocnb.views.tabs.breakdown import idle_gaps
from rocnb.views.timeline import looks
from rocnb.views.timeline.projection import projected_ranges

_WHERE = ["file", "line", "inferred"]
_SHAPE = [f"{size}_{axis}" for size in ("grid", "workgroup") for axis in "xyz"]
_BUILD = ["variant", "vgprs", "agprs", "sgprs", "lds_bytes", "scratch_bytes"]
_COLLECTIVE = ["collective", "group", "message_bytes"]
_LAUNCH = [*_WHERE, "unlaunched"]
_TRANSFERS = [name for name in tables_with(Trait.GPU_WORK) if name != "dispatches"]

Events = Callable[[Tables, "Kind"], pd.DataFrame]


class Kind(NamedTuple):
    """`events` has `process`, `device` or else `thread`, `lane`, `name`, `start_ns`, `end_ns` and `facts`.

    With `value` and `unit` too, its lanes are drawn as levels and not as bars.
    """

    noun: str
    events: Events
    looks: looks.Looks
    facts: Sequence[str] = ()  # what the details show; events that agree in all of these share an entry
    tables: Sequence[str] = ()  # whose rows the events are, one table after another
    cause: str = ""  # the kind among whose events the column `link` counts
    searched: bool = True  # whether the search box finds them
    own_facts: Sequence[str] = ()  # these differ too often for events to share an entry

    @property
    def is_work(self) -> bool:
        return any(Trait.GPU_WORK in SCHEMA[name].traits for name in self.tables)


def fact(tables: Tables, kind: Kind, frame: pd.DataFrame, name: str, rows: np.ndarray) -> Any:
    """Its values in these rows of a kind's events, or None if they have no such fact."""
    if name in frame:
        return frame[name].array[rows]
    if len(kind.tables) == 1 and name in SCHEMA[kind.tables[0]].columns:
        return tables.arrays(kind.tables[0], [name], rows)[name]
    return None


def _rows(tables: Tables, kind: Kind, *more: str) -> pd.DataFrame:
    """The rows of a kind's tables, with what their traits call for. A lone table keeps its own facts."""
    frames = []
    for name in filter(tables.rows, kind.tables):
        table, (start, end) = SCHEMA[name], time_columns(name)
        owner = "device" if Trait.ON_DEVICE in table.traits else "thread"
        facts = [each for each in (*kind.facts, *kind.own_facts) if each in table.columns]
        tables.prefetch(name, [table.label, start, end, "process", owner, *facts, *more])
        found = tables.loader(name)(
            [table.label, start, end, "process", owner, *more, *facts * (len(kind.tables) > 1)]
        )
        found |= {"name": found[table.label], "start_ns": found[start], "end_ns": found[end]}
        frame = pd.DataFrame(found, copy=False)
        if Trait.GPU_WORK in table.traits:
            devices = gpu_of(tables, frame) if frame["device"].hasnans else None
            added = {
                "device": devices,
                "link": launch_rows(tables)[name],
                "unlaunched": _why_no_launch(tables, name),
            }
            frame = with_columns(frame, added)
        if name in _TRANSFERS:
            frame["name"] = coalesce(frame["name"].array, _each(frame, table.unnamed))
        frames.append(frame)
    return concat(frames)


def _why_no_launch(tables: Tables, table: str) -> pd.Categorical:
    linked, starts = launch_rows(tables)[table] != NO_ROW, times_of(tables, table)[0]
    first = starts.min(where=linked, initial=starts.max()) if linked.any() else 0
    selected = bool(tables.meta.details.get("selections"))
    reasons = {
        "a call outside this selection, or one that was not recorded": selected,
        "unknown, as the profile holds no runtime calls": not tables.rows("calls"),
        "unknown, as the profiler gave it no correlation id": tables.column(table, "correlation_id").isna(),
        "a call made before the recording began": starts < first,
        "a call that the profiler did not record": True,
    }
    holding = [~linked & np.asarray(holds) for holds in reasons.values()]
    codes = np.select(holding, np.arange(len(reasons), dtype=np.int8), np.int8(-1))
    return categorical_from_codes(codes, reasons)


def _each(frame: pd.DataFrame, text: str) -> pd.Categorical:
    return categorical_from_codes(np.zeros(len(frame), np.int8), [text])


def _in_lane(title: str, events: Events = _rows) -> Events:
    return lambda tables, kind: events(tables, kind).assign(lane=lambda frame: _each(frame, title))


def _kernels(tables: Tables, kind: Kind) -> pd.DataFrame:
    """A kernel's lane is its stream or, where the source names none, its queue."""
    frame = _rows(tables, kind)
    tables.prefetch("dispatches", ["stream", "queue"])
    lanes, streams = _numbered(tables.column("dispatches", "stream"))
    titles = [f"Stream {stream}" for stream in streams]
    if (streamless := tables.column("dispatches", "stream").isna()).any():
        places, queues = _numbered(tables.column("dispatches", "queue"))
        titles += ["Kernels" if queue == UNKNOWN else f"Queue {queue}" for queue in queues]
        lanes = np.where(streamless, len(streams) + places, lanes)
    return frame.assign(lane=categorical_from_codes(lanes, titles))


def _numbered(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    values = integers(column)
    distinct = np.sort(distinct_values(values))
    return distinct.searchsorted(values), distinct


def _calls(tables: Tables, kind: Kind) -> pd.DataFrame:
    frame = _rows(tables, kind, "domain")
    titles = ["Calls", *(f"{domain} calls" for domain in frame["domain"].cat.categories)]
    return frame.assign(lane=categorical_from_codes(frame["domain"].cat.codes.to_numpy() + 1, titles))


def _readings(tables: Tables, kind: Kind) -> pd.DataFrame:
    """A value holds until the next one, and the last until the end of the profile."""
    frame = _rows(tables, kind, "value", "unit").sort_values("time_ns", kind="stable")
    series = frame.groupby(["process", "device", "name"], observed=True, dropna=False)["time_ns"]
    last = frame["time_ns"].clip(lower=(window(tables) or (0, 0))[1])
    frame["end_ns"] = series.shift(-1).fillna(last).where(np.isfinite(frame["value"]))
    titles = [looks.capitalized(name) for name in ["reading", *frame["name"].cat.categories]]
    frame["lane"] = categorical_from_codes(frame["name"].cat.codes.to_numpy() + 1, titles)
    return frame.sort_index()


def _idle(tables: Tables, _: Kind) -> pd.DataFrame:
    """A gap is named for the Python function that the host was in, or else for its cause."""
    frame = idle_gaps.longest(tables)
    processes = {device: activity.processes[0] for device, activity in by_device(tables).items()}
    causes = coalesce(renamed(frame["cause"], looks.capitalized), _each(frame, "Idle"))
    name, devices = coalesce(frame["label"].array, causes), integers(frame["device"])
    return frame.assign(name=name, process=[processes[device] for device in devices])


KINDS = {
    "projected": Kind(
        "Range, on the GPU",
        _in_lane("Ranges", lambda tables, _: projected_ranges(tables)),
        looks.ranges,
        ["kind"],
        cause="ranges",
    ),
    "kernels": Kind(
        "Kernel",
        _kernels,
        looks.kernels,
        [*_SHAPE, *_BUILD, *_COLLECTIVE, *_LAUNCH],
        ["dispatches"],
        "calls",
        own_facts=["dispatch_id", "range"],
    ),
    "copies": Kind(
        "Copy",
        _in_lane("Copies"),
        looks.copies,
        ["direction", "bytes", *_LAUNCH],
        _TRANSFERS,
        "calls",
        own_facts=["range"],
    ),
    "gaps": Kind(
        "The GPU is idle",
        _in_lane("Idle", _idle),
        looks.all_alike("#8a93a040"),
        ["cause", "file", "line", "caller", "caller_file", "caller_line"],
        searched=False,
    ),
    "readings": Kind("Reading", _readings, looks.all_alike("#9db8dc"), tables=["readings"], searched=False),
    "ranges": Kind(
        "Range", _in_lane("Ranges"), looks.ranges, ["kind", "path", "shapes", "dtypes"], ["ranges"]
    ),
    "python": Kind(
        "Python function", _in_lane("Python", lambda tables, _: flame(tables)), looks.frames, ["file", "line"]
    ),
    "calls": Kind("Call", _calls, looks.calls, _WHERE, ["calls"]),
    "marks": Kind("Mark", _in_lane("Marks"), looks.all_alike("#b9a8e0"), tables=["marks"]),
}
