"""Puts a folder's files together. Each pass was a run of its own, with its own times."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rocnb.columns import frame, positions, stacked, take
from rocnb.errors import Error, Notice
from rocnb.formats.delimited import NoHeader
from rocnb.formats.rocprof_compute.markers import markers
from rocnb.formats.rocprof_compute.passes import Recording, is_long, numbered_alike, open_sheet, recording
from rocnb.formats.rocprof_compute.system import ceilings, system
from rocnb.formats.source import reading
from rocnb.metrics.counters import UNGATING, reduction, unmeasured
from rocnb.tables import Meta, Tables

_JOINED = "pmc_perf"
_PASSES = r"results_.+|pmc_perf_\d+|SQC?_[A-Z_]+"
_LEVELS = r"SQC?_[A-Z_]+"


def is_workload(folder: Path) -> bool:
    with reading(folder):
        return folder.is_dir() and bool(
            _files(folder, _JOINED) or (_files(folder, "sysinfo") and _files(folder, _PASSES))
        )


def read(folder: Path) -> Tables:
    with reading(folder):
        notices: list[Notice] = []
        facts = _system(folder, notices)
        dispatches, counters = _joined(folder, notices)
        dispatches, ranges = _with_ranges(folder, dispatches, notices)
        rows = counters.pop("row").to_numpy()
        counters["value"] = _corrected(counters, facts, notices)
        counters = counters.assign(**{key: dispatches[key].array[rows] for key in ("process", "dispatch_id")})
    versions = {"rocm": facts.pop("rocm")} if "rocm" in facts else {}
    meta = Meta(facts.pop("workload", ""), "rocprof-compute", versions=versions, serialized=True)
    devices, processes = (dispatches[key].dropna().unique() for key in ("device", "process"))
    data = {
        "dispatches": dispatches,
        "counters": counters,
        "ranges": ranges,
        "devices": frame(len(devices), {"device": devices, **facts}),
        "processes": frame(len(processes), {"process": processes, "host": facts.get("host")}),
    }
    return Tables(data, meta, notices)


def _files(folder: Path, stem: str) -> list[Path]:
    return sorted(path for path in folder.iterdir() if re.fullmatch(rf"({stem})\.csv(\.gz)?", path.name))


def _system(folder: Path, notices: list[Notice]) -> dict[str, Any]:
    facts = {name: fact for path in _files(folder, "sysinfo")[:1] for name, fact in system(path).items()}
    if "gfx" not in facts:
        message = f"{folder} has no sysinfo.csv that names the GPU, so its counters give no metrics."
        notices.append(Notice("unknown_gpu", message, "Copy the whole workload folder."))
    for path in _files(folder, "roofline")[:1]:
        try:
            facts |= ceilings(path)
        except NoHeader:
            message = f"{path} holds no ceilings, so the roofline uses computed ones."
            notices.append(Notice("no_ceilings", message, "Run `rocprof-compute profile --roof-only` again."))
    return facts


def _recordings(folder: Path, notices: list[Notice]) -> list[Recording]:
    """The passes' own files, unless the joined one is wide: rocprof-compute has then settled their times."""
    joined = [open_sheet(path) for path in _files(folder, _JOINED)[:1]]
    wide = bool(joined) and not is_long(joined[0])
    # Omniperf 1 left the passes that accumulate a level out of the joined file.
    paths = [
        path
        for path in _files(folder, _LEVELS if wide else _PASSES)
        if not (wide and _stem(path) in joined[0])
    ]
    sheets = []
    for path in sorted(paths, key=lambda path: re.fullmatch(_LEVELS, _stem(path)) is not None):
        try:
            sheets.append(open_sheet(path))
        except NoHeader:
            message = f"{path} holds no counters, so the metrics that need its pass are absent."
            notices.append(Notice("empty_pass", message, "Profile again."))
    if wide:
        return [recording(joined[0]), *(recording(sheet, beside=joined[0]) for sheet in sheets)]
    return [recording(sheet) for sheet in sheets or joined]


def _stem(path: Path) -> str:
    return path.name.partition(".")[0]


def _joined(folder: Path, notices: list[Notice]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first pass's dispatches, and all passes' counters. Launches pair up by kernel, shape and turn."""
    runs = _recordings(folder, notices)
    notices += [notice for run in runs for notice in run.notices]
    runs = [run for run in runs if len(run.dispatches)]
    if not runs:
        raise Error(f"{folder} holds no dispatches. Profile again with a filter that matches a kernel.")
    dispatches, counters = _timed(folder, runs[0]), [runs[0].counters]
    if len(runs) > 1:
        rows = np.split(_pairs(runs), np.cumsum([len(run.dispatches) for run in runs]))
        unpaired = sum(
            int(np.count_nonzero(own < 0)) + len(dispatches) - int((own >= 0).sum()) for own in rows[:-1]
        )
        if unpaired:
            message = (
                f"The passes in {folder} did not all launch the same kernels: {unpaired:,} launches have no "
                "partner in the first pass, or lack one in a later. Metrics use the launches that do."
            )
            notices.append(Notice("passes_differ", message, "Profile a program that does the same each run."))
        passes = np.cumsum([run.counters["pass"].to_numpy().max(initial=-1) + 1 for run in runs])
        for run, own, first in zip(runs[1:], rows[1:], passes, strict=False):
            moved = {
                "row": own[run.counters["row"]],
                "pass": run.counters["pass"].to_numpy() + np.int32(first),
            }
            counters.append(frame(len(run.counters), {**dict(run.counters.items()), **moved}))  # type: ignore[dict-item]
    joined = stacked(counters)
    if "dispatch_id" not in dispatches or dispatches["dispatch_id"].nunique() < len(dispatches):
        dispatches = dispatches.assign(dispatch_id=np.arange(len(dispatches)))
    paired = joined["row"].to_numpy() >= 0
    return dispatches, joined if paired.all() else joined[paired]


def _pairs(runs: list[Recording]) -> np.ndarray:
    """For the dispatches of every run in turn, the row of the same launch in the first run, or -1."""
    shared = [
        name for name in ("dispatch_id", "kernel", "grid_x", "workgroup_x") if name in runs[0].dispatches
    ]
    launches = stacked(
        [frame(len(run.dispatches), {n: run.dispatches.get(n) for n in shared}) for run in runs]
    )
    run = np.repeat(np.arange(len(runs)), [len(run.dispatches) for run in runs])
    shape = numbered_alike([launches[name].array for name in shared if name != "dispatch_id"], len(run))
    ids = launches["dispatch_id"].to_numpy("int64", na_value=0) if "dispatch_id" in shared else run
    order = np.lexsort((ids, shape, run))
    starts = np.diff(run[order] * len(run) + shape[order], prepend=-1) != 0
    turn = np.empty(len(run), np.int64)
    turn[order] = np.arange(len(run)) - np.flatnonzero(starts)[np.cumsum(starts) - 1]
    keys = shape * len(run) + turn
    return positions(keys[run == 0], keys)


def _timed(folder: Path, first: Recording) -> pd.DataFrame:
    """Under the first rocprof, times came from a run without counters."""
    dispatches = first.dispatches
    if "start_ns" in dispatches or not (paths := _files(folder, "timestamps")):
        return dispatches
    timed = recording(open_sheet(paths[0]))
    rows = _pairs([timed, first])[len(timed.dispatches) :]
    return dispatches.assign(**{name: take(timed.dispatches[name], rows) for name in ("start_ns", "end_ns")})


def _with_ranges(
    folder: Path, dispatches: pd.DataFrame, notices: list[Notice]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Adds `process`, `file` and `line`. Only the markers of the first pass share the dispatches' clock."""
    runs = dispatches.pop("run") if "run" in dispatches else None
    columns: dict[str, Any] = {"process": 0 if runs is None else pd.factorize(runs)[0], "device": 0}
    if "device" in dispatches:
        del columns["device"]
    for path in _files(folder, ".*_marker_api_trace"):
        ranges, found = markers(path)
        if runs is not None and "run" in ranges:
            ranges = ranges[ranges["run"].isin(runs.unique())]
            processes = dict(
                zip(*(ranges.drop_duplicates("run")[name] for name in ("run", "process")), strict=True)
            )
            own = [processes.get(run, number) for number, run in enumerate(runs.cat.categories)]
            columns["process"] = np.array([*own, 0])[runs.cat.codes] if processes else columns["process"]
        elif len(ranges):
            columns["process"] = ranges["process"].iloc[0]
        if len(ranges):
            notices += found
            dispatches = dispatches.assign(**columns)
            if "correlation_id" in dispatches:
                rows = positions(_keys(ranges, "range_id"), _keys(dispatches, "correlation_id"))
                dispatches = dispatches.assign(
                    **{n: take(ranges[n], rows) for n in ("file", "line", "thread")}
                )
            return dispatches, ranges.drop(columns=["run", "file", "line"], errors="ignore")
    return dispatches.assign(**columns), pd.DataFrame()


def _keys(table: pd.DataFrame, column: str) -> pd.Series:
    return table[column].astype("Int64") + table["process"].astype("Int64") * (1 << 40)


def _corrected(counters: pd.DataFrame, facts: dict[str, Any], notices: list[Notice]) -> np.ndarray:
    """Clocks, which were added over chiplets, become one chiplet's, and gated counters become missing."""
    names, codes = counters["counter"].cat.categories.tolist(), counters["counter"].cat.codes.to_numpy()
    values = counters["value"].to_numpy()
    totals = np.bincount(codes.astype(np.intp) + 1, np.nan_to_num(values), len(names) + 1)[1:]
    gated = unmeasured(dict(zip(names, totals, strict=True)), facts.get("gfx", ""), None)
    if gated:
        message = (
            f"{len(gated)} counters, such as {min(gated, key=len)}, read zero throughout, as they do on "
            f"{facts['gfx']} at performance level auto. They and their metrics are shown as not measured."
        )
        notices.append(Notice("gated_counters", message, f"Run `{UNGATING}` and profile again."))
    chiplets = facts.get("xccs", 1)
    parts = [
        np.nan if n in gated else chiplets if reduction(n) == "max" and not n.endswith("_max") else 1
        for n in names
    ]
    return values / np.array([*parts, 1])[codes]
