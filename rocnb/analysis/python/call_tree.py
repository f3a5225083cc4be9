"""The `stacks` table as a tree. A node is a row: one line of a function, reached by one path of calls."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import groups, integers
from rocnb.analysis.core.joins import NO_ROW, sums
from rocnb.model.arrays import renamed, take
from rocnb.model.compact import narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.frameworks import FRAMEWORKS
from rocnb.model.range_tree import depths
from rocnb.model.stacks import parent_rows, stack_rows
from rocnb.model.tables import Tables

_INSTALLED = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+t?)/")
_IN_CHECKOUT = re.compile(rf"^/.*/(?=(?:{'|'.join(FRAMEWORKS)})/)")

# These pass a call on, so their time is their caller's.
_WRAPPERS = (
    *("__torch_function__", "__torch_dispatch__", "handle_torch_function"),
    *("_call_impl", "_wrapped_call_impl", "decorate_context", "decorate_autocast", "_engine_run_backward"),
)


@dataclass(frozen=True)
class CallTree:
    stacks: pd.DataFrame
    parents: np.ndarray
    depths: np.ndarray
    functions: np.ndarray  # a number for each function, whatever its line or caller

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        every = np.arange(len(self))
        return [every[rows] for rows in groups(self.depths).values()]

    @cached_property
    def is_user(self) -> np.ndarray:
        return (self.stacks["kind"] == "user").to_numpy()

    @cached_property
    def user_frames(self) -> np.ndarray:
        """For each node, itself or the closest caller that is the user's. One more item is for `NO_ROW`."""
        return self.nearest(self.is_user)

    @cached_property
    def unwrapped(self) -> np.ndarray:
        """As `user_frames`, for the closest that is not one of PyTorch's wrappers."""
        wrapper = self.stacks["function"].isin(_WRAPPERS).to_numpy() & ~self.is_user
        return self.nearest(~wrapper | (self.parents == NO_ROW))

    def nearest(self, chosen: np.ndarray) -> np.ndarray:
        found = np.full(len(self) + 1, NO_ROW)
        for level in self.levels:
            found[level] = np.where(chosen[level], level, found[self.parents[level]])
        return found

    def with_callees(self, own: np.ndarray) -> np.ndarray:
        """Each node's amount with those of all that it calls."""
        totals = own.copy()
        for level in reversed(self.levels[1:]):
            np.add.at(totals, self.parents[level], totals[level])
        return totals

    def paths(self, by_user_line: bool = False) -> np.ndarray:
        """Numbers the nodes by the functions that lead to them, callers first. The last item is `NO_ROW`."""
        lines = np.append(np.where(self.is_user & by_user_line, integers(self.stacks["line"]), 0), 0)
        paths, taken = np.full(len(self) + 1, NO_ROW), 0
        for level in self.levels:
            callers = self.parents[level]
            numbers, firsts = distinct_rows([paths[callers], lines[callers], self.functions[level]])
            paths[level], taken = numbers + taken, taken + len(firsts)
        return paths

    def outermost(self, keys: np.ndarray) -> np.ndarray:
        """Which nodes have no caller with the same key, so that recursion can be counted once."""
        first, past = self._walk
        order = np.lexsort((first, keys))
        offsets = keys[order] * (len(self) + 1)
        reached = np.maximum.accumulate(offsets + past[order])
        found = np.ones(len(self), bool)
        found[order[1:]] = (offsets + first[order])[1:] >= reached[:-1]
        return found

    def dominant(self, owners: np.ndarray, nodes: np.ndarray, times: np.ndarray, count: int) -> np.ndarray:
        """For each of `count` owners of times, the deepest function in which more than half was spent.

        The node is that function's heaviest line, or `NO_ROW` if even the outermost has less.
        """
        known, stride = nodes != NO_ROW, len(self) + 1
        halves = sums(owners, times, count) // 2
        first = self._walk[0]
        keys = owners[known] * stride + first[nodes[known]]
        order = np.argsort(keys, kind="stable")
        keys, nodes, before = keys[order], nodes[known][order], np.append(0, np.cumsum(times[known][order]))

        def place(asked: np.ndarray, position: Any) -> np.ndarray:
            return np.searchsorted(keys, asked * stride + position)

        # In the order of a walk, any subtree with more than half of the time holds the median.
        asked = np.flatnonzero(sums(owners[known], times[known], count) > halves)
        climbing = nodes[np.searchsorted(before, before[place(asked, 0)] + halves[asked], "right") - 1]
        found = np.full(count, NO_ROW)
        while len(asked):
            low, high = (place(asked, bound[climbing]) for bound in self._all_lines)
            done = before[high] - before[low] > halves[asked]
            found[asked[done]] = climbing[done]
            asked, climbing = asked[~done], self.parents[climbing[~done]]
            asked, climbing = asked[climbing != NO_ROW], climbing[climbing != NO_ROW]

        owners, at = np.divmod(keys, stride)
        low, high = (bound[found[owners]] for bound in self._all_lines)
        inside = (found[owners] != NO_ROW) & (low <= at) & (at < high)
        owners = owners[inside]
        lines = self.ancestors(nodes[inside], self.depths[found[owners]])
        numbers, firsts = distinct_rows([owners, lines])
        heaviest_last = firsts[np.argsort(sums(numbers, np.diff(before)[inside], len(firsts)), kind="stable")]
        found[owners[heaviest_last]] = lines[heaviest_last]
        return self.unwrapped[found]

    def ancestors(self, nodes: np.ndarray, depth: Any) -> np.ndarray:
        """The frame of each node's path at that depth, which may be no greater than the node's."""
        first, stride = self._walk[0], len(self) + 1
        keys = self.depths.astype(np.int64) * stride + first
        order = np.argsort(keys)
        return order[np.searchsorted(keys[order], np.int64(stride) * depth + first[nodes], "right") - 1]

    def describe(self, nodes: np.ndarray) -> dict[str, Any]:
        """The columns that say where each node is. A PyTorch trace knows only where its function begins."""
        stacks = self.stacks
        line = stacks["line"].fillna(stacks["first_line"])
        columns = {"function": stacks["function"], "file": stacks["file"], "line": line}
        return {name: take(values, nodes) for name, values in columns.items()}

    @cached_property
    def labels(self) -> np.ndarray:
        """What a user would call each node's function, such as `scipy.ndimage.zoom`. The last is None."""
        packages = renamed(self.stacks["file"], _package).astype(object)
        packages[self.is_user] = None
        names = self.stacks["function"].astype(object).fillna("(unnamed)").to_numpy()
        firsts = np.unique(self.functions, return_index=True)[1]
        labels = [f"{packages[n]}.{names[n]}" if isinstance(packages[n], str) else names[n] for n in firsts]
        return np.array([*labels, None], object)[np.append(self.functions, NO_ROW)]

    @cached_property
    def _walk(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each subtree begins and ends in a depth-first walk that keeps a function's lines together."""
        sizes, first = self.with_callees(np.ones(len(self), np.int64)), np.full(len(self) + 1, -1)
        for level in self.levels:
            nodes = level[np.lexsort((self.functions[level], self.parents[level]))]
            parents, before = self.parents[nodes], np.cumsum(sizes[nodes]) - sizes[nodes]
            first[nodes] = first[parents] + 1 + before - before[np.searchsorted(parents, parents)]
        return first[:-1], first[:-1] + sizes

    @cached_property
    def _all_lines(self) -> tuple[np.ndarray, np.ndarray]:
        """As `_walk`, for each node together with the other lines of the same call."""
        calls = distinct_rows([self.parents, self.functions])[0]
        first, past = self._walk
        low, high = (
            pd.Series(first).groupby(calls).transform("min"),
            pd.Series(past).groupby(calls).transform("max"),
        )
        return low.to_numpy(), high.to_numpy()


@once
def call_tree(tables: Tables) -> CallTree:
    stacks = tables.table("stacks")
    parents = parent_rows(stacks)
    functions = distinct_rows([stacks[name] for name in ("function", "file", "first_line")])[0]
    return CallTree(stacks, parents, depths(parents), functions)


@once
def nodes_of(tables: Tables, table: str) -> np.ndarray:
    """The node of each row of a table that has a `stack_id`, or `NO_ROW`."""
    tree = call_tree(tables)
    return narrowed(tree.unwrapped)[stack_rows(tree.stacks, tables.table(table, ["process", "stack_id"]))]


def _package(file: str) -> str | None:
    """The public part of a module's name. A file that was not installed gives only its own."""
    path = _IN_CHECKOUT.sub("", _INSTALLED.sub("", file))
    if not path.endswith(".py"):
        return path[8:-1].partition("._")[0] if path.startswith("<frozen ") else None
    parts = path.removesuffix(".py").split("/")
    first, *rest = parts[-1:] if path.startswith("/") else parts
    return ".".join([first, *takewhile(lambda part: not part.startswith("_"), rest)])
