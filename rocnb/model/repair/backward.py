"""Gives PyTorch's backward pass, which a thread of its own launches, to the range that called `backward()`.

The caller waits until the pass has been launched, so the ranges that it had open then are what caused it.
"""

import re
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from rocnb.model.arrays import coalesce, coalesce_ints, positions, take, within_process
from rocnb.model.compact import all_rows, blockwise, index_type, rows_where
from rocnb.model.distinct import distinct_rows
from rocnb.model.names import named
from rocnb.model.range_tree import innermost
from rocnb.model.repair.columns import amended, calls_of, whole
from rocnb.model.schema import SCHEMA, Trait, tables_with, time_columns
from rocnb.model.tables import Tables

_NODE = re.compile(r"^autograd::engine::evaluate_function|^\w+Backward\d*($|, )")
_KERNEL = re.compile(r"[bB]ackward|(?<![a-z])(bwd|wrw)|Bwd|Wrw|[Gg]radInput")
_ORIGIN = ("range", "range_id", "inferred")


def with_backward_adopted(tables: Tables) -> Tables:
    adoption = _Adoption(tables)
    launched = {
        name: amended(tables, name, _ORIGIN, partial(adoption.origins, name))
        for name in tables_with(Trait.LAUNCHED)
    }
    return tables.replace(
        None, (), ranges=amended(tables, "ranges", ["parent_id"], adoption.parents), **launched
    )


class _Adoption:
    """A thread is known by a key that holds its process too."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def parents(self) -> dict[str, Any]:
        if not len(self._autograd):
            return {}
        ranges = self._ranges
        return {
            "parent_id": coalesce_ints(ranges["parent_id"].array, take(ranges["range_id"], self._adopters))
        }

    def origins(self, table: str) -> dict[str, Any]:
        """For what autograd's threads did outside any range."""
        if not len(self._autograd):
            return {}
        tables, start = self._tables, time_columns(table)[0]
        tables.prefetch(table, [*_ORIGIN, "process", "thread", start])

        def is_loose(rows: np.ndarray) -> np.ndarray:
            events = tables.arrays(table, ["process", "thread", "range_id"], rows)
            return np.isin(_threads(events), self._autograd) & events["range_id"].isna()

        loose = rows_where(blockwise(is_loose, all_rows(tables.rows(table))))
        if not len(loose):
            return {}
        rows = np.full(tables.rows(table), -1, index_type(len(self._ranges)))
        if table == "dispatches" and not tables.rows("calls"):
            rows[loose] = self._of_previous_launch()[loose]
        else:
            if Trait.GPU_WORK in SCHEMA[table].traits:
                times = whole(take(tables.column("calls", "start_ns"), calls_of(tables, table)[loose]))
            else:
                times = whole(tables.arrays(table, [start], loose)[start])
            processes = tables.arrays(table, ["process"], loose)["process"]
            rows[loose] = self._open(self._feeders(processes), times)
        events = tables.table(table, _ORIGIN)
        return {
            "range": coalesce(events["range"].array, take(self._ranges["name"], rows)),  # type: ignore[arg-type]
            "range_id": coalesce_ints(events["range_id"].array, take(self._ranges["range_id"], rows)),
            "inferred": events["inferred"].mask(rows >= 0, True).array,
        }

    @cached_property
    def _ranges(self) -> pd.DataFrame:
        keys = ["process", "thread", "range_id", "parent_id", "forward_id"]
        return self._tables.table("ranges", [*keys, "name", "kind", "depth", "start_ns", "end_ns"])

    @cached_property
    def _outermost(self) -> np.ndarray:
        return whole(self._ranges["depth"]) == 0

    @cached_property
    def _launches(self) -> pd.DataFrame:
        """How many times each thread launched each kernel, with and without frames of its own."""
        names = ["process", "thread", "kernel", "inferred"]
        self._tables.prefetch("dispatches", names)
        numbers, firsts = distinct_rows(self._tables.column("dispatches", name).array for name in names)
        kinds = self._tables.take("dispatches", names, firsts)
        return kinds.assign(launches=np.bincount(numbers, minlength=len(firsts))).dropna(subset="thread")

    @cached_property
    def _autograd(self) -> np.ndarray:
        """The threads that run backward passes for others."""
        if not self._tables.rows("ranges"):
            return np.empty(0, np.int64)
        ranges, threads = self._ranges, _threads(self._ranges)
        # The caller runs the nodes that need no GPU itself, but inside its own ranges.
        nodes = named(ranges["name"], _NODE)
        outermost = pd.Series(self._outermost[nodes]).groupby(threads[nodes]).mean()
        # Where the nodes were not recorded, a thread is known by its kernels or by having no Python frames.
        launching = _threads(self._launches)
        by_kernels = np.setdiff1d(launching[named(self._launches["kernel"], _KERNEL)], threads)
        labelled = threads[self._outermost & named(ranges["kind"], lambda kind: kind == "user")]
        frameless = np.setdiff1d(
            launching[self._launches["inferred"].to_numpy(bool, na_value=False)], labelled
        )
        return np.concatenate([outermost.index[outermost > 0.5], by_kernels, frameless])

    @cached_property
    def _adopters(self) -> np.ndarray:
        """For each outermost range of autograd's threads, the row of the range that it belongs in."""
        ranges, threads = self._ranges, _threads(self._ranges)
        loose = np.flatnonzero(self._outermost & np.isin(threads, self._autograd))
        times = whole(ranges["start_ns"])[loose]
        # Where several threads train at once, the one that ran the forward operator is the caller.
        forward = positions(within_process(ranges, "range_id"), within_process(ranges, "forward_id"))[loose]
        by_forward = self._open(np.append(threads, -1)[forward], times)
        by_feeder = self._open(self._feeders(ranges["process"].iloc[loose]), times)
        rows = np.full(len(ranges), -1)
        rows[loose] = np.where(by_forward >= 0, by_forward, by_feeder)
        return rows

    def _of_previous_launch(self) -> np.ndarray:
        """With no calls there are no launch times, but `backward()` itself launches the first gradient."""
        work = self._tables.table("dispatches", ["process", "thread", "dispatch_id", "range_id"])
        rows = positions(within_process(self._ranges, "range_id"), within_process(work, "range_id"))
        callers = work.assign(row=np.where(_threads(work) == self._feeders(work["process"]), rows, np.nan))
        previous = callers.sort_values("dispatch_id").groupby("process", dropna=False)["row"].ffill()
        return previous.sort_index().fillna(-1).to_numpy(np.intp)

    def _feeders(self, processes: Any) -> np.ndarray:
        """For each process given, the thread that launches most kernels, of those that have ranges."""
        threads = _threads(self._launches)
        callers = np.isin(threads, np.setdiff1d(_threads(self._ranges), self._autograd))
        keys = [whole(self._launches["process"])[callers], threads[callers]]
        counts = self._launches["launches"][callers].groupby(keys).sum().rename_axis(["process", "thread"])
        busiest = counts.sort_values(ascending=False, kind="stable").reset_index()
        return np.append(busiest["thread"], -1)[positions(busiest["process"], whole(processes))]

    def _open(self, threads: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The row of the innermost range that each thread had open at each time, or -1."""
        ranges, own = self._ranges, _threads(self._ranges)
        rows = np.flatnonzero(ranges["depth"].notna() & ~np.isin(own, self._autograd))
        starts, ends = (whole(ranges[name])[rows] for name in ("start_ns", "end_ns"))
        return np.append(rows, -1)[innermost(own[rows], starts, ends, threads, times)]


def _threads(events: Any) -> np.ndarray:
    return within_process(events, "thread").to_numpy("int64", na_value=-2)
