"""rocprof v1's traces, from its database or its Chrome trace. Both hold the same rows."""

from __future__ import annotations

import re
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rocnb.columns import field, frame, renamed, stacked, texts, wholes
from rocnb.errors import Notice
from rocnb.formats import csv_layouts, rocprof_csv, sdk
from rocnb.formats.assembly import assemble
from rocnb.formats.json_text import Layout, Record, decode
from rocnb.formats.launches import runtime_of
from rocnb.formats.source import NotAProfile, Source
from rocnb.formats.sqlite import Database, quoted
from rocnb.tables import Meta, Tables

_NAMES = {
    "BeginNs": "start_ns",
    "EndNs": "end_ns",
    "pid": "process",
    "tid": "thread",
    "Index": "correlation_id",
    "dev-id": "device",
    "queue-id": "queue",
    "Name": "name",
}
_SECTIONS = {"Markers and Ranges": "rocTX", "CPU HIP API": "HIP", "CPU HSA API": "HSA", "COPY": "COPY"}
_NOT_KERNELS = re.compile(r"<barrier packet>|Marker|Barrier|FillBuffer|Copy\w+To\w+")


def holds(database: Database) -> bool:
    return any("BeginNs" in database.columns(name) for name in ("HIP", "HSA", "OPS", "COPY")) or (
        "KernelName" in database.columns("KERN")
    )


def read_database(database: Database) -> list[Tables]:
    sections = {
        name: database.read(name, list(_NAMES)[:-1], ["Name"]).rename(columns=_NAMES)
        for name in ("HIP", "HSA", "OPS", "COPY", "rocTX")
    }
    profiled = _profiled_kernels(database)
    if profiled is not None and not any(map(len, sections.values())):
        return [profiled]
    return [_tables(database.source, "rocprof v1 database", sections, profiled, [])]


def _profiled_kernels(database: Database) -> Tables | None:
    """Table KERN has the columns of results.csv, counters included."""
    present = database.columns("KERN")
    spellings = {name: ours for ours, names in csv_layouts.WHOLES.items() for name in names}
    numbers = {name: ours for name in present if (ours := csv_layouts.spelled(name, spellings))}
    rows = database.read("KERN", list(numbers), ["KernelName", "gpu-id"])
    if rows.empty:
        return None
    rows = rows.rename(columns={**numbers, "KernelName": "kernel", "gpu-id": "agent"})
    rows["kernel"] = renamed(rows["kernel"], _unquoted)
    counters = csv_layouts.counter_columns(present)
    for name in counters:
        values = database.query(f"SELECT CAST({quoted(name)} AS REAL) FROM KERN NOT INDEXED")
        rows[name] = values.column(0).to_numpy().astype(float)
    return rocprof_csv.read(
        [csv_layouts.Sheet(database.source, "dispatches", rows, "rocprof v1 database", counters)]
    )


class _Arguments(Record, rename={"device": "dev-id", "gpu": "gpu-id", "queue": "queue-id"}):
    BeginNs: int | None = None
    EndNs: int | None = None
    pid: int | None = None
    tid: int | None = None
    device: int | None = None
    gpu: int | None = None
    queue: int | None = None
    name: str = ""


class _Event(Record):
    ph: str = ""
    name: str = ""
    pid: int | None = None
    args: _Arguments = msgspec.field(default_factory=_Arguments)


class _Trace(Record):
    traceEvents: tuple[_Event, ...] = ()


def read(source: Source) -> list[Tables]:
    """The Chrome trace, which lacks the ids that tie kernels to calls."""
    no_events = NotAProfile(f"{source} holds no events. Load the .csv or .db file beside it.", expected=True)
    if b'"BeginNs"' not in source.head:
        raise no_events
    trace, notices = decode(source, _Trace, Layout(rb"ph|ts", b"]}"))
    events = np.fromiter(trace.traceEvents, object)
    phase, section = texts(field(events, "ph")), wholes(field(events, "pid")).to_numpy("int64", na_value=-1)
    named = {_SECTIONS.get(event.args.name): event.pid for event in events[phase == "M"]}
    rows = {name: (section == named.get(name, -2)) & (phase == "X") for name in _SECTIONS.values()}
    rows["OPS"] = (phase == "X") & ~np.logical_or.reduce(list(rows.values()))
    sections = {name: _section(events[chosen]) for name, chosen in rows.items()}
    return [_tables(source, "rocprof v1 JSON", sections, None, notices)]


def _section(events: np.ndarray) -> pd.DataFrame:
    stored = {"BeginNs": "start_ns", "EndNs": "end_ns", "pid": "process", "tid": "thread", "queue": "queue"}
    columns: dict[str, Any] = {ours: wholes(field(events, f"args.{name}")) for name, ours in stored.items()}
    device, gpu = (pd.Series(wholes(field(events, f"args.{name}"))) for name in ("device", "gpu"))
    return frame(len(events), {**columns, "device": device.fillna(gpu), "name": texts(field(events, "name"))})


def _unquoted(name: str) -> str:
    return name.removeprefix('"').removesuffix('"')


def _tables(
    source: Source,
    origin: str,
    sections: dict[str, pd.DataFrame],
    profiled: Tables | None,
    notices: list[Notice],
) -> Tables:
    sections = {name: rows.assign(name=renamed(rows["name"], _unquoted)) for name, rows in sections.items()}
    operations, markers = sections["OPS"], sections["rocTX"].drop(columns=["device", "queue"])
    kernels = operations.assign(
        kernel=renamed(operations["name"], lambda n: None if _NOT_KERNELS.fullmatch(n) else n)
    )
    kernels = kernels.dropna(subset=["kernel"]).drop(columns="name")
    kernels = kernels.assign(dispatch_id=np.arange(1, len(kernels) + 1))
    # HSA calls have a count of their own for an index, which would clash with HIP's correlation ids.
    hsa = sections["HSA"].drop(columns="correlation_id", errors="ignore")
    calls = stacked([sections["HIP"], hsa]).drop(columns=["device", "queue"])
    copies = sections["COPY"].drop(columns="queue")
    markers = markers.drop(columns="correlation_id", errors="ignore")
    instant = (markers["end_ns"] - markers["start_ns"] <= 1).fillna(False)
    data = {
        "dispatches": kernels if profiled is None else profiled.dispatches,
        "counters": pd.DataFrame() if profiled is None else profiled.counters,
        "copies": copies.assign(direction=renamed(copies["name"], sdk.direction)),
        "fills": operations[operations["name"] == "FillBuffer"].drop(
            columns=["name", "thread", "queue"], errors="ignore"
        ),
        "calls": calls.assign(domain=renamed(calls["name"], lambda name: runtime_of(name) or "HIP")),
        "ranges": markers[~instant].assign(kind="user"),
        "marks": markers[instant].drop(columns="end_ns").rename(columns={"start_ns": "time_ns"}),
    }
    pids = sorted(
        {int(pid) for rows in data.values() if "process" in rows for pid in rows["process"].dropna().unique()}
    )
    used = (
        pd.concat([data[name]["device"].astype("Int64") for name in ("dispatches", "copies")])
        .dropna()
        .unique()
    )
    data |= {
        "processes": pd.DataFrame({"process": pids, "pid": pids}),
        "devices": pd.DataFrame({"device": used}),
    }
    meta = Meta(origin=origin, gpu_traced=len(data["dispatches"]) > 0, serialized=len(data["counters"]) > 0)
    return assemble(source, data, meta, notices)
