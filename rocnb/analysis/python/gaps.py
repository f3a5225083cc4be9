"""The GPU's idle gaps, each with the Python function that the host was in."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import by_device, gaps_are_real
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.idle_causes import CAUSES, idle_causes
from rocnb.analysis.core.intervals import UNKNOWN, Intervals
from rocnb.analysis.core.joins import NO_ROW, sums
from rocnb.analysis.python.call_tree import call_tree
from rocnb.analysis.python.host_time import idle_pieces, in_parts
from rocnb.model.arrays import categorical_from_codes, frame, plain
from rocnb.model.tables import Tables


class Culprit(NamedTuple):
    """The deepest function in which most of some idle time was spent."""

    label: str
    share: float  # of that time
    is_cell: bool  # the cell or block that was profiled, and nothing that it calls
    is_collection: bool
    caller: str | None  # the innermost function of the user's on the way there, which may be the same
    file: str | None
    line: int | None


def gaps(tables: Tables, most: int | None = None) -> pd.DataFrame:
    """Longest first. There are none where counting or selecting made gaps that the program did not."""
    idle = {device: activity.idle for device, activity in _activities(tables).items()}
    lengths = np.concatenate([np.empty(0, np.int64), *(time.lengths for time in idle.values())])
    longest = _longest(lengths, most)
    chosen = np.sort(longest)
    parts, offset = [np.empty((4, 0), np.int64)], 0
    for device, time in idle.items():
        own = chosen[slice(*np.searchsorted(chosen, [offset, offset + len(time)]))] - offset
        offset += len(time)
        if shown := time[own]:
            found = _causes(tables, device, own), _dominant(tables, device, shown)
            parts.append(np.stack([np.full(len(own), device), shown.starts, *found]))
    devices, starts, causes, nodes = np.concatenate(parts, axis=1)[:, np.searchsorted(chosen, longest)]
    tree = call_tree(tables)
    callers = tree.describe(tree.user_frames[nodes])
    columns = {
        "device": pd.arrays.IntegerArray(devices.astype(np.int32), devices == UNKNOWN),
        "start_ns": starts,
        "duration_ns": lengths[longest],
        "cause": categorical_from_codes(causes, CAUSES),
        **tree.describe(nodes),
        "label": categorical_from_codes(nodes, tree.labels[:-1]),
        "caller": callers["function"],
        "caller_file": callers["file"],
        "caller_line": callers["line"],
    }
    return frame(len(longest), columns)


def culprit(tables: Tables, device: int, time: Intervals) -> Culprit | None:
    """None if no stacks were recorded, or no function had more than half of `time`."""
    if not tables.rows("stacks"):
        return None
    tree, time = call_tree(tables), time - by_device(tables)[device].paused
    own = _by_node(tables, device, time)
    nodes, times = np.arange(NO_ROW, len(tree)), np.append(time.total - own.sum(), own)
    node = tree.dominant(np.zeros_like(nodes), nodes, times, 1)
    if node[0] == NO_ROW:
        return None
    same = (tree.functions == tree.functions[node]) & tree.outermost(tree.functions)
    caller, file, line = (plain(column)[0] for column in tree.describe(tree.user_frames[node]).values())
    is_cell = bool(tree.depths[node[0]] == 0 and file is not None and file == tables.meta.cell_file)
    share = float((own if is_cell else tree.with_callees(own))[same].sum() / time.total)
    if is_cell and share <= 0.5:
        return None
    is_collection = bool(tree.stacks["kind"].iat[node[0]] == "gc")
    return Culprit(tree.labels[node[0]], share, is_cell, is_collection, caller, file, line)


@once
def idle_by_node(tables: Tables) -> np.ndarray | None:
    """The idle time in each node itself, added up over GPUs. None if it cannot be told."""
    if not _activities(tables):
        return None
    return np.sum([_by_node(tables, device, each.idle) for device, each in _activities(tables).items()], 0)


def _by_node(tables: Tables, device: int, time: Intervals) -> np.ndarray:
    totals = np.zeros(len(call_tree(tables)), np.int64)
    for part in in_parts(time) if len(totals) else ():
        pieces = idle_pieces(tables, device, part)
        totals += sums(pieces.nodes, pieces.lengths, len(totals))
    return totals


def _activities(tables: Tables) -> dict[int, Any]:
    return by_device(tables) if tables.meta.gpu_traced and gaps_are_real(tables) else {}


def _causes(tables: Tables, device: int, gaps: np.ndarray) -> np.ndarray:
    causes = idle_causes(tables).get(device)
    return causes.largest[gaps] if causes else np.full(len(gaps), NO_ROW)


def _longest(lengths: np.ndarray, most: int | None) -> np.ndarray:
    least = np.partition(lengths, -most)[-most] if most and most < len(lengths) else 0
    rows = np.flatnonzero(lengths >= least)
    return rows[np.argsort(-lengths[rows], kind="stable")[:most]]


def _dominant(tables: Tables, device: int, time: Intervals) -> np.ndarray:
    if not tables.rows("stacks"):
        return np.full(len(time), NO_ROW)
    found = []
    for part in in_parts(time):
        pieces = idle_pieces(tables, device, part)
        owners = np.searchsorted(part.ends, pieces.starts, "right")
        found.append(call_tree(tables).dominant(owners, pieces.nearby, pieces.lengths, len(part)))
    return np.concatenate(found)
