"""GPU time by operator, module and line, before and after.

These compare totals and not launches, since fusing or compiling changes what a launch is.
"""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.compare.uncertainty import BATCHES, FALSE_ALARMS, judge
from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.families import STREAMING_FAMILIES, is_generated, kernel_families
from rocnb.analysis.core.intervals import integers
from rocnb.analysis.core.joins import NO_ROW, sums
from rocnb.analysis.core.kinds import codes
from rocnb.analysis.layers.calls import operator_calls
from rocnb.analysis.layers.formulas.cost import MATRIX_KINDS
from rocnb.analysis.layers.modules import has_modules, module_rows
from rocnb.analysis.trace.operators import operator_of_kernels
from rocnb.analysis.trace.steps import step_of, steps
from rocnb.model.arrays import categorical_from_codes, coalesce, plain
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables

FUSED = "(memory-bound operators, fused or not)"
_NUMBER = re.compile(r"(?<=^triton_)(.*)_\d+$")


class Shares(NamedTuple):
    """One side's dispatches, each listed under every name that it counts for."""

    rows: np.ndarray
    names: pd.Categorical


_NONE = Shares(np.empty(0, np.intp), categorical_from_codes(np.empty(0, np.intp), []))


def by_operator(before: Tables, after: Tables) -> tuple[Shares, Shares]:
    if not all(len(operator_calls(side).table) for side in (before, after)):
        return _NONE, _NONE
    pooled = _is_compiled(before) != _is_compiled(after)
    return _operators(before, pooled), _operators(after, pooled)


def _operators(tables: Tables, pooled: bool) -> Shares:
    """Inductor fuses parts of some operators and the whole of others, so against eager code they are one."""
    calls = operator_calls(tables)
    numbers = np.append(calls.table["signature"], NO_ROW)[calls.of_kernel]
    names = categorical_from_codes(numbers, (_NUMBER.sub(r"\1", each.operator) for each in calls.signatures))
    if pooled:
        fusible = pd.Series(kernel_families(tables)).isin(STREAMING_FAMILIES).to_numpy() & (numbers != NO_ROW)
        fusible &= ~np.append(calls.where(*MATRIX_KINDS), False)[calls.of_kernel]
        names = coalesce(categorical_from_codes(fusible - 1, [FUSED]), names)
    return Shares(np.arange(len(names)), coalesce(names, operator_of_kernels(tables)))


def _is_compiled(tables: Tables) -> bool:
    return any(map(is_generated, tables.column("dispatches", "kernel").cat.categories))


def by_module(before: Tables, after: Tables) -> tuple[Shares, Shares]:
    """A compiled module shows nothing inside it, so what the other side has there is left out."""
    if not (has_modules(before) and has_modules(after)):
        return _NONE, _NONE
    trees = [_tree(side) for side in (before, after)]
    found = []
    for tables, (labels, parents), (other_labels, other_parents) in zip(
        (before, after), trees, trees[::-1], strict=True
    ):
        opaque = set(other_labels) - {other_labels[parent] for parent in other_parents if parent != NO_ROW}
        hidden: list[bool] = []
        for parent in parents:
            hidden.append(parent != NO_ROW and (hidden[parent] or labels[parent] in opaque))
        listed = [None if gone else label for label, gone in zip(labels, hidden, strict=True)]
        levels = [(np.arange(tables.rows("dispatches")), module_rows(tables, True)[1])]
        while len(levels[-1][0]):
            above = np.array(parents, np.intp)[levels[-1][1]]
            levels.append((levels[-1][0][above != NO_ROW], above[above != NO_ROW]))
        rows, places = map(np.concatenate, zip(*levels, strict=True))
        found.append(Shares(rows, categorical_from_codes(places, listed)))
    return found[0], found[1]


def _tree(tables: Tables) -> tuple[list[str | None], list[int]]:
    """The label and parent of each row. A loaded trace has a module for `torch.compile`'s wrapper."""
    table = module_rows(tables, True)[0]
    labels, parents, open_rows = [], [], [NO_ROW]
    for row, (label, class_name, depth) in enumerate(table[["module", "class", "depth"]].to_numpy()):
        labels.append(None if class_name == "OptimizedModule" else label.replace("OptimizedModule/", ""))
        parents.append(open_rows[depth])
        open_rows[depth + 1 :] = [row]
    return labels, parents


def by_line(before: Tables, after: Tables) -> tuple[Shares, Shares]:
    """Lines are known by their text, as each cell has its own file. A cell's line has what it calls too."""
    texts = [_texts(side) for side in (before, after)]
    cells = [
        {line: text for (file, line), text in own.items() if file == side.meta.cell_file}
        for side, own in zip((before, after), texts, strict=True)
    ]
    (old_lines, old), (new_lines, new) = ((list(cell), list(cell.values())) for cell in cells)
    for change, first, last, new_first, new_last in SequenceMatcher(
        None, old, new, autojunk=False
    ).get_opcodes():
        if change == "replace" and last - first == new_last - new_first:  # an edited line
            for line, new_line in zip(old_lines[first:last], new_lines[new_first:new_last], strict=True):
                texts[0][before.meta.cell_file, line] = texts[1][after.meta.cell_file, new_line]
    # Compiled code runs none of the lines inside it.
    inner = _is_compiled(before) == _is_compiled(after)
    shares = _lines(before, texts[0], inner), _lines(after, texts[1], inner)
    return shares if all(side.names.notna().any() for side in shares) else (_NONE, _NONE)


def _texts(tables: Tables) -> dict[tuple[str | None, int], str]:
    sources = tables.table("sources", ["file", "line", "source"]).dropna().sort_values("line")
    return {(file, line): text.strip() for file, line, text in sources.to_numpy()}


def _lines(tables: Tables, texts: dict[tuple[str | None, int], str], inner: bool) -> Shares:
    files, cell = tables.column("dispatches", "file"), tables.meta.cell_file
    lines, cell_lines = (integers(tables.column("dispatches", name), 0) for name in ("line", "cell_line"))
    sites, firsts = distinct_rows([codes(files), lines, cell_lines])
    of_cell = [texts.get((cell, line)) for line in cell_lines[firsts]]
    own = [
        texts.get((file, line), file and f"{file}:{line}") if inner or not outer else None
        for file, line, outer in zip(plain(files.array[firsts]), lines[firsts], of_cell, strict=True)
    ]
    names = [*of_cell, *(None if name == outer else name for name, outer in zip(own, of_cell, strict=True))]
    return Shares(
        np.tile(np.arange(len(sites)), 2),
        categorical_from_codes(np.append(sites, sites + len(firsts)), names),
    )


GROUPINGS = {"operator": by_operator, "module": by_module, "line": by_line}


@np.errstate(invalid="ignore", divide="ignore")
def total_changes(
    sides: tuple[Tables, Tables], shares: tuple[Shares, Shares], scales: tuple[float, float], drift: float
) -> pd.DataFrame:
    """`name`, the columns that judge each, and launches as its `calls`. Times are multiplied by `scales`."""
    names = shares[0].names.categories.union(shares[1].names.categories)
    (a, a_calls, a_batches), (b, b_calls, b_batches) = (
        _totals(tables, own, names, scale) for tables, own, scale in zip(sides, shares, scales, strict=True)
    )
    ratio = np.where(a * b > 0, b / a, np.nan)
    low, high, verdicts = judge(ratio, a_batches, b_batches, FALSE_ALARMS / max(len(names), 1), drift)
    before, after = (
        pd.array(np.where((n > 0) & (t == 0), np.nan, t).round(), "Int64")
        for t, n in ((a, a_calls), (b, b_calls))
    )
    table = pd.DataFrame(
        {
            "name": names.astype(object),
            "verdict": verdicts,
            "change": ratio - 1,
            "low": low,
            "high": high,
            "before_ns": before,
            "after_ns": after,
            "before_calls": a_calls,
            "after_calls": b_calls,
            "total_change_ns": pd.Series(after) - pd.Series(before),
        }
    )[a_calls + b_calls > 0]
    return table.sort_values("total_change_ns", key=abs, ascending=False, kind="stable", ignore_index=True)


def _totals(tables: Tables, shares: Shares, names: pd.Index, scale: float) -> tuple[np.ndarray, ...]:
    """Each name's time and launches, and its time as each of its batches of launches would have it."""
    places = np.append(names.get_indexer(shares.names.categories), NO_ROW)[shares.names.codes]
    starts, ends = (times[shares.rows] for times in times_of(tables, "dispatches"))
    order = np.lexsort((starts, places))
    order = order[places[order] != NO_ROW]
    places, durations = places[order], (ends - starts)[order]
    counts = sums(places, 1, len(names))
    batches = (np.arange(len(places)) - (np.cumsum(counts) - counts)[places]) * BATCHES // counts[places]
    if len(places) and (count := len(steps(tables))) >= BATCHES:
        # Batches of whole steps hold the same mix of kernels.
        step = step_of(tables, "dispatches")[shares.rows[order]].astype(np.int64)
        whole = pd.Series(step * BATCHES // count)
        spread = (
            whole.groupby(places).transform("nunique").eq(BATCHES)
            & (sums(places, step < 0, len(names)) == 0)[places]
        )
        batches = np.where(spread, whole, batches)
    cells, size = places * BATCHES + batches, len(names) * BATCHES
    means = (sums(cells, durations, size) / sums(cells, 1, size)).reshape(-1, BATCHES)
    return sums(places, durations, len(names)) * scale, counts, means * (counts * scale)[:, None]
