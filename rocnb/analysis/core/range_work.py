"""Ranges as a tree, each with the GPU work launched in it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import groups, spans
from rocnb.analysis.core.joins import NO_ROW, range_rows, sums
from rocnb.analysis.core.kinds import codes
from rocnb.model.arrays import positions, within_process
from rocnb.model.compact import narrowed
from rocnb.model.names import label_of
from rocnb.model.range_tree import depths, without_cycles
from rocnb.model.tables import Tables


@dataclass(frozen=True)
class RangeTree:
    """Every array has an item for each row of `ranges`. Totals take in nested ranges."""

    parents: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    gpu_ns: np.ndarray
    copy_ns: np.ndarray
    launches: np.ndarray

    def nearest(self, chosen: np.ndarray) -> np.ndarray:
        """For each range, itself or the closest around it that is chosen. One more item is for `NO_ROW`."""
        rows = np.append(np.where(chosen, np.arange(len(chosen)), self.parents), NO_ROW)
        while not np.array_equal(further := rows[rows], rows):
            rows = further
        return rows

    def outermost(self, labels: np.ndarray) -> np.ndarray:
        """Which ranges lie in none with the same label, so that recursion can be counted once."""
        found = np.ones(len(labels), bool)
        rows, above = np.arange(len(labels)), self.parents
        while len(rows):
            rows, above = rows[above != NO_ROW], above[above != NO_ROW]
            same = labels[rows] == labels[above]
            found[rows[same]] = False
            rows, above = rows[~same], self.parents[above[~same]]
        return found


@once
def range_tree(tables: Tables) -> RangeTree:
    ranges = tables.table("ranges", ["process", "range_id", "parent_id", "start_ns", "end_ns"])
    parents = positions(within_process(ranges, "range_id"), within_process(ranges, "parent_id"))
    parents = without_cycles(parents)
    starts, ends = spans(ranges)
    own = {}
    for name in ("dispatches", "copies"):
        work_starts, work_ends = times_of(tables, name)
        own[name] = sums(range_rows(tables)[name], work_ends - work_starts, len(ranges))
    launches = sums(range_rows(tables)["dispatches"], 1, len(ranges))
    for depth, level in reversed(groups(depths(parents)).items()):
        if depth:
            for totals in (*own.values(), launches):
                np.add.at(totals, parents[level], totals[level])
    return RangeTree(narrowed(parents), starts, ends, own["dispatches"], own["copies"], launches)


@once
def labels(tables: Tables) -> tuple[np.ndarray, pd.Index]:
    """Each range's place among the labels, in which `ProfilerStep#7` and `step 7` lose their numbers."""
    names = tables.column("ranges", "name")
    places, distinct = pd.factorize(pd.Series([*map(label_of, names.cat.categories), ""], dtype=object))
    return narrowed(places)[codes(names)], distinct


@once
def of_kind(tables: Tables, *kinds: str) -> np.ndarray:
    """Which ranges are of these kinds. One whose source gives no kind is the user's."""
    column = tables.column("ranges", "kind")
    return np.isin([*column.cat.categories, "user"], kinds)[codes(column)]
