"""Gives the kernels that a graph replays the lines, operators and modules that captured them.

Each replay gets a copy of the framework's ranges of the capture, which take no host time.
"""

from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from rocnb.model import range_tree
from rocnb.model.arrays import coalesce, coalesce_ints, concat, positions, strings, take
from rocnb.model.compact import blockwise, index_type, narrowed
from rocnb.model.hip_api import Call, call_kind
from rocnb.model.names import named
from rocnb.model.repair.columns import amended, whole
from rocnb.model.tables import Tables

REPLAY = "graph replay"
_ORIGIN = ("range", "range_id", "file", "line")


@dataclass
class _Graph:
    launches: pd.DataFrame  # in order: `stream`, `work_items`, `file`, `line`, and `range`, a row of `ranges`
    ranges: pd.DataFrame  # the first stands for the replay; `parent_id` and `forward_id` are rows
    sources: pd.DataFrame


# By process and handle. A graph is often captured in one cell and replayed in another.
_graphs: dict[tuple[int, int], _Graph] = {}


def with_graph_origins(tables: Tables, described: np.ndarray, process: int) -> Tables:
    """`tables` are one process's, with ranges numbered by row. `described` are its `GRAPH_CALL` records."""
    if not len(described):
        return tables
    calls = tables.table("calls", ["name", "thread", "start_ns", "end_ns", "correlation_id", *_ORIGIN])
    rows = positions(described["correlation"].astype("int64"), calls["correlation_id"])
    fields = {
        name: np.append(described[name].astype("int64"), 0)[rows] for name in ("handle", "made", "work_items")
    }
    calls = calls.assign(**fields).sort_values("start_ns", ignore_index=True)
    begun: dict[int, int] = {}
    replays: dict[int, tuple[_Graph, list[int]]] = {}
    of_graphs = calls[
        named(calls["name"], lambda name: "Graph" in name or "Capture" in name) & (calls["handle"] != 0)
    ]
    for row, name, handle, made in zip(
        of_graphs.index, *(of_graphs[n] for n in ("name", "handle", "made")), strict=True
    ):
        graph = _graphs.get((process, handle))
        if "BeginCapture" in name:
            begun[handle] = row
        elif call_kind(name) == Call.GRAPH_LAUNCH:
            if graph:
                replays.setdefault(id(graph), (graph, []))[1].append(row)
        else:
            if "EndCapture" in name:
                graph = _captured(tables, calls[begun.pop(handle) : row]) if handle in begun else None
            _graphs.pop((process, made), None)
            if graph:
                _graphs[process, made] = graph
    return _with_replays(tables, [(graph, calls.iloc[rows]) for graph, rows in replays.values()])


def _captured(tables: Tables, calls: pd.DataFrame) -> _Graph:
    """`calls` start with the one that began the capture. A launch that ran at once was on another stream."""
    ran = positions(tables.column("dispatches", "correlation_id"), calls["correlation_id"]) >= 0
    launches = calls[named(calls["name"], lambda name: call_kind(name) == Call.LAUNCH) & ~ran]
    ranges = tables.table("ranges").drop(columns="duration_ns")
    parents, forward = (whole(tables.column("ranges", name)) for name in ("parent_id", "forward_id"))
    inside = np.append(whole(ranges["start_ns"]) >= calls["start_ns"].iat[0], False)
    kept, reached = np.zeros(len(inside), bool), whole(launches["range_id"])
    while len(reached := np.unique(reached[inside[reached] & ~kept[reached]])):
        kept[reached] = True
        reached = np.concatenate([parents[reached], forward[reached]])
    # A copy of one of the user's own ranges would look like another run of it.
    kept[:-1] &= (ranges["kind"] != "user").to_numpy()
    nearest = np.append(np.where(kept[:-1], np.arange(len(ranges)), parents), -1)
    while not np.array_equal(further := nearest[nearest], nearest):
        nearest = further
    places, rows = np.where(kept, np.cumsum(kept), 0), np.flatnonzero(kept)
    copied = ranges.iloc[rows].assign(
        parent_id=places[nearest[parents[rows]]], forward_id=np.where(kept, places, -1)[forward[rows]]
    )
    root = {"name": strings([REPLAY]), "kind": strings(["compiled"]), "parent_id": -1, "forward_id": -1}
    sources = tables.table("sources")
    return _Graph(
        launches[["handle", "work_items", "file", "line"]]
        .rename(columns={"handle": "stream"})
        .assign(range=places[nearest[whole(launches["range_id"])]]),
        concat([pd.DataFrame(root), copied]),
        sources[sources["file"].isin(launches["file"].dropna())],
    )


def _with_replays(tables: Tables, replays: list[tuple[_Graph, pd.DataFrame]]) -> Tables:
    if not replays:
        return tables
    kernels, launched_by, sizes = _replayed_kernels(tables)
    ranges, sources = [tables.table("ranges").drop(columns="duration_ns")], [tables.table("sources")]
    captured, count = concat([graph.launches for graph, _ in replays]), len(ranges[0])
    # For each dispatch, its row of `captured`, and the first of its replay's ranges.
    launches = np.full(tables.rows("dispatches"), -1, index_type(len(captured)))
    first_ranges, earlier = np.zeros(len(launches), np.int64), 0
    for graph, calls in replays:
        pairings: dict[bytes, np.ndarray] = {}
        replay_ids = whole(calls["correlation_id"])
        bounds = zip(*(launched_by.searchsorted(replay_ids, side) for side in ("left", "right")), strict=True)
        for replay, own in enumerate(starmap(slice, bounds)):
            if (key := sizes[own].tobytes()) not in pairings:
                pairings[key] = _paired(graph.launches, sizes[own])
            launches[kernels[own]] = np.where(pairings[key] < 0, -1, earlier + pairings[key])
            first_ranges[kernels[own]] = count + replay * len(graph.ranges)
        paired = np.concatenate([*pairings.values()])
        known, earlier = graph.launches.iloc[paired[paired >= 0]], earlier + len(graph.launches)
        if len(known):
            sources.append(graph.sources)
        if known["range"].any():
            ranges.append(_copies(graph, calls, count, whole(ranges[0]["depth"])))
            count += len(ranges[-1])
    if launches.max(initial=-1) < 0:
        return tables
    all_ranges = concat(ranges).assign(process=tables.column("processes", "process").iat[0])
    first_ranges = narrowed(first_ranges)

    def origins() -> dict[str, Any]:
        given = tables.table("dispatches", _ORIGIN)
        within = np.append(captured["range"], 0)[launches]
        ids = coalesce_ints(
            pd.arrays.IntegerArray(first_ranges + within, within == 0), given["range_id"].array
        )
        return {
            "range_id": ids,
            "range": take(all_ranges["name"], whole(ids)),
            "file": coalesce(take(captured["file"], launches), given["file"].array),  # type: ignore[arg-type]
            "line": coalesce_ints(take(captured["line"], launches), given["line"].array),
        }

    return tables.replace(
        ranges=all_ranges,
        dispatches=amended(tables, "dispatches", _ORIGIN, origins),
        sources=concat(sources).drop_duplicates(["file", "line"]),
    )


def _replayed_kernels(tables: Tables) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their rows, correlation ids and work-items: by that id, and then in the order in which they ran.

    The kernels that the runtime makes of copies and fills are left out.
    """

    def work_items(rows: np.ndarray) -> np.ndarray:
        items = np.ones(len(rows), np.int64)
        for axis in "xyz":
            grid, width = map(
                whole, tables.arrays("dispatches", [f"grid_{axis}", f"workgroup_{axis}"], rows).values()
            )
            items *= -(-grid // np.maximum(width, 1)) * np.maximum(width, 1)
        return items

    ids, starts = (tables.column("dispatches", name) for name in ("correlation_id", "start_ns"))
    # A spool's dispatches are in order of id, which settles ties.
    order = narrowed(np.lexsort((starts.to_numpy("int64", na_value=np.iinfo(np.int64).max), whole(ids))))
    rows = order[
        ~named(tables.column("dispatches", "kernel"), lambda name: name.startswith("__amd_rocclr_"))[order]
    ]
    return rows, whole(ids)[rows], blockwise(work_items, rows)


def _paired(launches: pd.DataFrame, sizes: np.ndarray) -> np.ndarray:
    """For each kernel of a replay, the launch that captured it, or -1.

    The launches of one stream keep their order. Branches may run in any order, so where they launch grids of
    one size, their kernels cannot be told apart.
    """
    found, captured = np.full(len(sizes), -1), launches["work_items"].to_numpy()
    known = captured > 0
    if len(sizes) != len(captured):
        return found
    if launches["stream"][known].nunique() <= 1 and np.array_equal(sizes[known], captured[known]):
        return np.arange(len(sizes))
    if np.array_equal(np.sort(sizes), np.sort(captured)) and launches["stream"].nunique() > 1:
        found[np.argsort(sizes, kind="stable")] = np.argsort(captured, kind="stable")
        streams = launches["stream"].groupby(captured).transform("nunique").to_numpy()
        return np.where(streams[found] == 1, found, -1)
    return found


def _copies(graph: _Graph, calls: pd.DataFrame, first_id: int, depths: np.ndarray) -> pd.DataFrame:
    size = len(graph.ranges)
    rows, call = np.tile(np.arange(size), len(calls)), np.arange(len(calls)).repeat(size)
    parents, forward = (whole(graph.ranges[name]) for name in ("parent_id", "forward_id"))
    around, starts, first = (
        whole(calls["range_id"])[call],
        whole(calls["start_ns"])[call],
        first_id + call * size,
    )
    parent_ids = np.where(rows == 0, around, first + parents[rows])
    return graph.ranges.iloc[rows].assign(
        range_id=first + rows,
        parent_id=pd.arrays.IntegerArray(parent_ids, parent_ids < 0),
        forward_id=pd.arrays.IntegerArray(first + forward[rows], forward[rows] < 0),
        depth=np.append(depths, -1)[around] + 1 + range_tree.depths(parents)[rows],
        thread=whole(calls["thread"])[call],
        start_ns=starts,
        end_ns=np.where(rows == 0, np.maximum(whole(calls["end_ns"])[call], starts), starts),
    )
