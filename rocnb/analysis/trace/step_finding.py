"""Which stretches of a profile are the steps of a loop, and which GPU work each of them launched."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import owners_of, times_of, work_by_process
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import groups, integers, spans
from rocnb.analysis.core.joins import GPU_WORK, NO_ROW, launch_rows, range_rows, sums
from rocnb.analysis.core.range_work import labels, of_kind, range_tree
from rocnb.model.arrays import plain, positions, within_process
from rocnb.model.compact import index_type, narrowed
from rocnb.model.names import named, stage_of
from rocnb.model.tables import Tables

TRAINING_STEP = "training step"
_FEWEST_STEPS = 3
_WHOLE_STEP, _LEAST_SHARE = 0.9, 0.25  # of the launches
_STEP_LABEL = re.compile(r"ProfilerStep|(train\w*[ _.-])?(step|iter|iteration)", re.IGNORECASE)
_OPTIMIZER_RANGES = (re.compile(r"^Optimizer\.step#"), re.compile(r"(?i)^optim(i[sz]er)?([ _.]?step)?$"))
_OPTIMIZER_KERNEL = re.compile(
    r"multi_tensor_apply(?!.*(Copy|Identity))|(?i:(?<![a-z])(fused_?)?(adamw?|sgd|lamb)(?![a-z]))"
)


class Steps(NamedTuple):
    """In order of process and then of time. `starts` and `ends` are the host's."""

    processes: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    labels: np.ndarray
    stages: np.ndarray
    of_work: dict[str, np.ndarray]  # for each table of GPU work, the step of each row, or `NO_ROW`
    selected: pd.DataFrame | None = None  # their rows of `selected_steps`, if they come from there

    @property
    def numbers(self) -> np.ndarray:
        """Counted from 0 in each process."""
        if self.selected is not None:
            return integers(self.selected["step"])
        return np.arange(len(self.processes)) - np.searchsorted(self.processes, self.processes)

    @property
    def ready(self) -> np.ndarray:
        """The earliest that each could start, for all that is known of work outside the profile."""
        return self.starts if self.selected is None else self.starts + integers(self.selected["wait_ns"], 0)


@once
def find_steps(tables: Tables) -> Steps:
    if tables.rows("selected_steps") and not tables.column("dispatches", "step").hasnans:
        return _of_whole_profile(tables)
    names, tree = tables.column("ranges", "name"), range_tree(tables)
    if (serving := named(names, stage_of)).any():
        return _of_ranges(tables, serving & tree.outermost(serving))
    users = of_kind(tables, "user")
    repeated = _of_ranges(
        tables, _repeated(tables, users & ~named(names, _OPTIMIZER_RANGES[0]), _LEAST_SHARE)
    )
    trained = _between_optimizer_steps(tables)
    if len(trained.starts):
        # A label such as `backward` repeats too. The first step may hold the set-up, so it is no guide.
        later = np.append(np.diff(trained.processes, prepend=-2) == 0, False)[trained.of_work["dispatches"]]
        labelled = np.count_nonzero(repeated.of_work["dispatches"][later] != NO_ROW)
        return repeated if labelled > _WHOLE_STEP * np.count_nonzero(later) else trained
    if len(repeated.starts):
        return repeated
    declared = named(names, re.compile(r"^ProfilerStep#"))
    calls = of_kind(tables, "compiled", "module")
    return _of_ranges(tables, declared if declared.any() else _repeated(tables, calls, _WHOLE_STEP))


def _of_whole_profile(tables: Tables) -> Steps:
    """A selection may have too few steps to tell them by, or lack the ranges that mark them."""
    table = tables.table("selected_steps").sort_values(["process", "step"], na_position="first")
    return Steps(
        integers(table["process"]),
        *spans(table),
        np.array(plain(table["range"].array), object),
        np.array(plain(table["stage"].array), object),
        {name: noted_step_rows(tables, name, table) for name in GPU_WORK},
        table,
    )


def noted_step_rows(tables: Tables, work: str, steps: pd.DataFrame) -> np.ndarray:
    """For each row of a selection's table of GPU work, its row in `steps`, or `NO_ROW`."""
    return positions(
        within_process(steps, "step"), within_process(tables.table(work, ["process", "step"]), "step")
    )


def _repeated(tables: Tables, candidates: np.ndarray, least_share: float) -> np.ndarray:
    """The ranges of the label that takes the most time, of those that repeat in a process and launch work."""
    tree, (places, names) = range_tree(tables), labels(tables)
    candidates = candidates & (tree.ends > tree.starts)
    if not candidates.any():
        return candidates
    candidates &= tree.outermost(places)
    rows = np.flatnonzero(candidates)
    repeats = np.zeros(len(names), np.int64)
    for part in groups(owners_of(tables, "ranges")[rows]).values():
        repeats = np.maximum(repeats, sums(places[rows[part]], 1, len(names)))
    time, gpu_ns, launches = (
        sums(places[rows], values[rows], len(names))
        for values in (np.maximum(tree.ends - tree.starts, tree.gpu_ns), tree.gpu_ns, tree.launches)
    )
    time[repeats < np.where(names == "ProfilerStep", 2, _FEWEST_STEPS)] = 0
    if tree.launches.any():
        starts, ends = times_of(tables, "dispatches")
        share = np.maximum(launches / len(starts), gpu_ns / max((ends - starts).sum(), 1))
        says_so = np.array([bool(_STEP_LABEL.fullmatch(name)) for name in names])
        time[(launches == 0) | ((share < least_share) & ~says_so)] = 0
    return candidates & (places == time.argmax()) & time.any()


def _of_ranges(tables: Tables, chosen: np.ndarray) -> Steps:
    tree, (places, names), processes = range_tree(tables), labels(tables), owners_of(tables, "ranges")
    chosen = chosen & (tree.ends > tree.starts)
    rows = np.flatnonzero(chosen)
    rows = rows[np.lexsort((tree.starts[rows], processes[rows]))]
    numbers = np.full(len(chosen) + 1, NO_ROW)
    numbers[rows] = np.arange(len(rows))
    around = narrowed(numbers[tree.nearest(chosen)])
    stages = [stage_of(name) for name in tables.column("ranges", "name").iloc[rows].astype(str).fillna("")]
    return Steps(
        processes[rows],
        tree.starts[rows],
        tree.ends[rows],
        names.to_numpy(object)[places[rows]],
        np.array(stages, object),
        {name: around[ranges] for name, ranges in range_rows(tables).items()},
    )


def _between_optimizer_steps(tables: Tables) -> Steps:
    """Each step ends as the optimizer's does, and the next begins there."""
    finals = _optimizer_ends(tables)
    kind = index_type(sum(map(len, finals.values())))
    of_work = {name: np.full(tables.rows(name), NO_ROW, kind) for name in GPU_WORK}
    parts, count = [np.empty((3, 0), np.int64)], 0
    for process, ends in finals.items():
        work = work_by_process(tables)[process]
        launched = {name: launch_times(tables, name, rows) for name, rows in work.items()}
        first = min(times.min(where=times > 0, initial=ends[0]) for times in launched.values())
        for name, times in launched.items():
            inside = (times > 0) & (times < ends[-1])
            of_work[name][work[name][inside]] = count + np.searchsorted(ends, times[inside], "right")
        parts.append(np.array([np.full(len(ends), process), np.append(first, ends[:-1]), ends]))
        count += len(ends)
    processes, starts, ends = np.concatenate(parts, axis=1)
    return Steps(
        processes, starts, ends, np.full(count, TRAINING_STEP, object), np.full(count, None), of_work
    )


def launch_times(tables: Tables, table: str, rows: np.ndarray) -> np.ndarray:
    """When each event's call began, or 0 if that was not recorded. With no calls at all, when it began."""
    if not tables.rows("calls"):
        return times_of(tables, table)[0][rows]
    calls = launch_rows(tables)[table][rows]
    times = times_of(tables, "calls")[0][calls]
    times[calls == NO_ROW] = 0
    return times


def _optimizer_ends(tables: Tables) -> dict[int, np.ndarray]:
    """For each process that trains, when the host finished each step of its optimizer."""
    tree, (places, _) = range_tree(tables), labels(tables)
    found = {}
    for pattern in _OPTIMIZER_RANGES if tables.rows("calls") else ():
        stepping = named(tables.column("ranges", "name"), pattern)
        rows = np.flatnonzero(stepping & tree.outermost(stepping) & (tree.ends > tree.starts))
        for process, part in groups(owners_of(tables, "ranges")[rows]).items():
            # Of several optimizers, the last to run ends the step.
            own = rows[part][np.argsort(tree.ends[rows[part]])]
            last = own[places[own] == places[own[-1]]]
            if len(last) > 1 and process in work_by_process(tables):
                found[process] = tree.ends[last]
        if found:
            return found
    updating = named(tables.column("dispatches", "kernel"), _OPTIMIZER_KERNEL)
    for process, work in work_by_process(tables).items() if updating.any() else ():
        launched = launch_times(tables, "dispatches", work["dispatches"])
        ends = np.unique(launched[_ends_of_bursts(updating[work["dispatches"]])])
        if len(ends := ends[ends > 0] + 1) >= _FEWEST_STEPS:
            found[process] = ends
    return found


def _ends_of_bursts(updating: np.ndarray) -> np.ndarray:
    """Among kernels in order, the last of each run of the optimizer's, which a few others may interrupt."""
    places = np.flatnonzero(updating)
    between = np.diff(places) - 1
    if not between.any():
        return places[:0]
    usual = np.median(np.repeat(between, between))  # the stretch that the median kernel lies in
    return places[np.append(between > usual / 2, True)]
