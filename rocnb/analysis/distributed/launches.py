"""The launches of communication kernels, with what the trace says of each."""

from enum import IntEnum
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.communication import POINT_TO_POINT, ROOTED, collective_named
from rocnb.analysis.core.intervals import spans
from rocnb.analysis.core.joins import launch_rows
from rocnb.analysis.core.kinds import Kernel, kernel_kinds
from rocnb.model import range_tree
from rocnb.model.arrays import coalesce, coalesce_ints, numbered, plain, renamed, take, within_process
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables

_SAMPLED_RUN = 512  # launches in a row, since they are matched by their neighbours in time


class Tie(IntEnum):
    """How much the launches of one collective are known to have in common."""

    BARRIER = 0  # every rank of a named group takes part, and none leaves before the last has joined
    TIME = 1  # which ranks take part is not known
    ROOTED = 2  # every rank of a named group takes part, but some may leave early


class Launches(NamedTuple):
    """Those of one rank, in order of end. The arrays may hold only a sample of them."""

    total: int
    total_ns: int
    keys: np.ndarray  # equal for launches that may be parts of one collective
    ties: np.ndarray
    starts: np.ndarray
    ends: np.ndarray

    @property
    def sampled(self) -> bool:
        return len(self.keys) < self.total


@once
def communication(tables: Tables) -> pd.DataFrame:
    """The communication kernels, indexed by their rows in `dispatches`."""
    rows = np.flatnonzero(kernel_kinds(tables) == Kernel.COMMUNICATION)
    named = ["kernel", "collective", "group", "group_ranks", "message_bytes"]
    found = tables.take("dispatches", [*named, "process", "device", "start_ns", "end_ns"], rows)
    call = _rccl_calls(tables, rows)
    collective = coalesce(
        renamed(found["collective"], collective_named), renamed(call["name"], collective_named)
    )
    found = found.assign(
        collective=coalesce(collective, renamed(found["kernel"], collective_named)),
        group=coalesce(found["group"].array, call["group"].array),  # type: ignore[arg-type]
        group_size=coalesce_ints(numbered(found["group_ranks"], _listed_ranks), call["group_size"].array),
        message_bytes=coalesce_ints(found["message_bytes"].array, call["bytes"].array),
    )
    whole_group = found["group"].notna() & ~found["collective"].isin(POINT_TO_POINT)
    rooted = found["collective"].isin(ROOTED)
    found["tie"] = np.select([~whole_group, rooted], [Tie.TIME, Tie.ROOTED], Tie.BARRIER)
    return found.assign(key=_keys(found))


def launches_of(found: pd.DataFrame, rows: np.ndarray, since_ns: int, most: int | None) -> Launches:
    """Those in `rows` of `found`, which are in order of end. What lies before `since_ns` is cut off."""
    starts, ends = (found[name].array[rows].to_numpy("int64") for name in ("start_ns", "end_ns"))
    starts = np.maximum(starts, since_ns)
    kept = _sample(len(rows), most)
    keys, ties = (found[name].to_numpy()[rows[kept]] for name in ("key", "tie"))
    return Launches(len(rows), int((ends - starts).sum()), keys, ties, starts[kept], ends[kept])


def _sample(count: int, most: int | None) -> np.ndarray:
    """Evenly spaced runs and the last. Ranks with nearly equal counts choose the same ones."""
    turn = np.arange(count)
    if most is None or count <= most:
        return turn
    stride = 1 << int(np.ceil(np.log2(count / (most - _SAMPLED_RUN))))
    return turn[(turn // _SAMPLED_RUN % stride == 0) | (turn >= count - _SAMPLED_RUN)]


def _listed_ranks(ranks: str) -> int | None:
    """PyTorch leaves the middle out of a long list."""
    return None if "..." in ranks or not ranks.strip("[] ") else ranks.count(",") + 1


def _keys(found: pd.DataFrame) -> np.ndarray:
    """Hashes of text, so that ranks that were reduced on different machines agree."""
    parts = ["kernel", "collective", "group", "group_ranks", "message_bytes"]
    numbers, examples = distinct_rows([found[name].array for name in parts])
    keys = []
    for kernel, collective, group, ranks, size in zip(
        *(plain(found[name].array[examples]) for name in parts), strict=True
    ):
        kind = "sendrecv" if collective in POINT_TO_POINT else collective
        words = repr((group, ranks, kind, kind in ROOTED and size) if group else (kind or kernel,))
        keys.append(int.from_bytes(blake2b(words.encode(), digest_size=7).digest(), "big"))
    return np.array(keys, np.int64)[numbers]


def _rccl_calls(tables: Tables, rows: np.ndarray) -> pd.DataFrame:
    """For each of these dispatches, the RCCL call that it was launched for, or missing values."""
    columns = ["name", "bytes", "group", "group_size"]
    own = np.flatnonzero((tables.column("calls", "domain") == "RCCL").to_numpy()) if len(rows) else rows
    found = np.full(len(rows), -1)
    if len(own):
        calls = tables.table("calls", ["process", "thread", "name", "start_ns", "end_ns"])
        thread = within_process(calls, "thread").to_numpy("int64", na_value=0)
        starts, ends = spans(calls)
        own = own[np.lexsort((starts[own], thread[own]))]
        launch = launch_rows(tables)["dispatches"][rows]
        around = range_tree.innermost(thread[own], starts[own], ends[own], thread[launch], starts[launch])
        # A group's kernel is launched as it ends, for the calls before that.
        closes = (calls["name"].array[own] == "ncclGroupEnd").astype(bool)
        latest = np.maximum.accumulate(np.where(closes, -1, np.arange(len(own))))
        found = np.where((launch >= 0) & (around >= 0), np.append(own, -1)[latest[around]], -1)
    described = tables.table("calls", columns) if len(own) else Tables().table("calls", columns)
    return pd.DataFrame({name: take(described[name], found) for name in columns})
