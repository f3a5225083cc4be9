"""Counter values arranged so that a formula can be worked out for every kernel, or dispatch, at once.

Values are held by *unit*. Where every launch of a kernel and shape has every pass, a unit is a launch.
Where passes took turns, it is all the launches of that shape, and a counter's total is its mean over the
launches that counted it, times the number of launches.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.counters.devices import Gpu, gpus
from rocnb.analysis.counters.occupancy import LIMITS, launch_kinds, occupancy, work_items
from rocnb.metrics.counters import unmeasured, unmodelled
from rocnb.metrics.evaluation import evaluate
from rocnb.metrics.formulas import LAUNCH_FACTS, Formula
from rocnb.metrics.passes import SHAPE
from rocnb.model.arrays import positions, within_process
from rocnb.model.compact import index_type, narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables


class Readings(NamedTuple):
    """Rows of `counters`. A slot is a counter in a pass, and `slots` has the pass and name of each."""

    dispatch: np.ndarray
    slot: np.ndarray
    value: np.ndarray
    duration: np.ndarray
    slots: list[tuple[int, str]]

    def where(self, keep: np.ndarray) -> Readings:
        if keep.all():
            return self
        return Readings(
            self.dispatch[keep], self.slot[keep], self.value[keep], self.duration[keep], self.slots
        )


class _Facts(Mapping[str, np.ndarray]):
    """Each fact of the launches, added up by unit when it is first wanted."""

    def __init__(
        self, by_kind: dict[str, np.ndarray], kinds: np.ndarray, units: np.ndarray, times: np.ndarray
    ) -> None:
        self._by_kind, self._kinds, self._units = by_kind, kinds, units
        self._totals = {"time_ns": np.bincount(units, times)}

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._totals:
            self._totals[name] = np.bincount(self._units, self._by_kind[name][self._kinds])
        return self._totals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(["time_ns", *self._by_kind])

    def __len__(self) -> int:
        return len(self._by_kind) + 1


class Inputs:
    """What some names add up to in each group, over the launches for which all of them are known."""

    def __init__(self, counts: Counts, names: tuple[str, ...]) -> None:
        self._counts = counts
        counters = [name for name in names if name in counts.names]
        self._columns = {name: counts.facts[name] for name in names if name in counts.facts}
        self._times: dict[str, np.ndarray] = {}
        for name, (values, times) in zip(counters, counts.together(counters), strict=True):
            self._columns[name], self._times[name] = values, times
        self._passes = list({id(times): times for times in self._times.values()}.values())
        timed = self._passes if "time_ns" in names else []
        if timed:
            self._columns["time_ns"] = timed[0]
        self._known = ~np.isnan(sum([*self._columns.values(), *timed], counts.facts["launches"]))
        self._totals = {name: self._add(values) for name, values in self._columns.items()}
        self.launches = self._totals["launches"] = self._add(counts.facts["launches"])

    def total(self, name: str) -> Any:
        return self._time if name == "time_ns" and self._times else self._totals.get(name, np.nan)

    def evaluate(self, formula: Formula) -> np.ndarray:
        def by_launch(part: Formula) -> np.ndarray:
            return self._add(evaluate(part, lambda name: self._columns.get(name, np.nan)))

        with np.errstate(all="ignore"):
            values = evaluate(formula, self.total, by_launch)
        return np.where((self.launches > 0) & np.isfinite(values), values, np.nan)

    def time_of(self, counter: str) -> np.ndarray:
        return self._add(self._times[counter])

    def spread(self) -> np.ndarray | None:
        """How many times longer the slowest pass ran than the fastest, where passes took turns."""
        if len(self._passes) < 2 or not self._counts.rotated.any():
            return None
        times = np.stack([self._add(times) for times in self._passes])
        with np.errstate(all="ignore"):
            return np.where(self._counts.rotated, times.max(axis=0) / times.min(axis=0), 1)

    @cached_property
    def _time(self) -> np.ndarray:
        """The time of the pass that counted the most. Counters that are subtracted must share one time."""
        if len(self._passes) == 1:
            return self._add(self._passes[0])
        largest = np.argmax([self._totals[name] for name in self._times], axis=0)
        times = np.stack([self._add(times) for times in self._times.values()])
        return np.take_along_axis(times, largest[None], axis=0)[0]

    def _add(self, values: np.ndarray) -> np.ndarray:
        return self._counts.by_group(np.where(self._known, values, 0))


class Counts:
    """The counted dispatches of one kind of GPU, in groups: kernels or builds by time, dispatches, or all."""

    def __init__(
        self, tables: Tables, gpu: Gpu, rows: np.ndarray, readings: Readings, by: str | None
    ) -> None:
        self.gpu, self.emulated = gpu, tables.meta.emulated
        planned = _planned(tables, gpu)
        seen = np.flatnonzero(np.bincount(readings.slot))
        self.names = {readings.slots[slot][1] for slot in seen}.union(*planned)
        self.passes = max(len(planned), len({readings.slots[slot][0] for slot in seen}))
        shapes = np.full(tables.rows("dispatches"), -1)
        shapes[rows] = _shapes(tables, rows)
        rows = rows[np.bincount(shapes[readings.dispatch], minlength=shapes.max() + 1)[shapes[rows]] > 0]
        readings = self._measured(readings)

        pooled = np.zeros(len(rows), bool) if by == "dispatch" else _took_turns(shapes, rows, readings)
        kernels, variants = (tables.column("dispatches", name).array[rows] for name in ("kernel", "variant"))
        times = _floats(tables.arrays("dispatches", ["duration_ns"], rows)["duration_ns"])
        builds, examples = distinct_rows([kernels, variants])
        groups = _groups(by, kernels if by == "kernel" else builds, times)
        self.members, self.groups = rows, groups  # every dispatch, and its group
        self.builds = np.bincount(groups[examples]) if by == "kernel" else np.ones(groups.max() + 1, int)
        keys = groups * (2 * len(shapes)) + np.where(pooled, len(shapes) + shapes[rows], rows)
        _, firsts, units = np.unique(keys, return_index=True, return_inverse=True)
        self._starts = np.flatnonzero(np.diff(groups[firsts], prepend=-1))
        self.rows = rows[firsts[self._starts]]  # a dispatch of each group
        kinds, of_kinds = launch_kinds(tables)
        self.facts = _Facts(_launch_facts(of_kinds), kinds[rows], narrowed(units), times)
        self.launches = self.by_group(self.facts["launches"])
        self.rotated = self.by_group(pooled[firsts].astype(float)) > 0
        self.repeats = np.maximum.reduceat(np.bincount(shapes[rows])[shapes[rows[firsts]]], self._starts)
        self.limits = _commonest(groups, occupancy(of_kinds)["limit"].cat.codes.to_numpy()[kinds[rows]])
        unit_of = np.full(len(shapes), -1, index_type(len(rows)))
        unit_of[rows] = units
        self._arrange(readings, unit_of[readings.dispatch])

    def by_group(self, values: np.ndarray) -> np.ndarray:
        return values if len(values) == len(self._starts) else np.add.reduceat(values, self._starts)

    def together(self, counters: list[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each counter's values and the times of its pass; of several, the one with most of the rest."""
        passes = [number for name in counters for number in self._values.get(name, ())]
        for name in counters:
            choices = sorted(self._values.get(name, {}), key=passes.count, reverse=True)
            if not choices:
                yield self._nothing, self._nothing
                continue
            values, times = self._values[name][choices[0]], self._times[choices[0]]
            for number in choices[1:]:
                if (gaps := np.isnan(values)).any():
                    values = np.where(gaps, self._values[name][number], values)
                    times = np.where(gaps, self._times[number], times)
            yield values, times

    def _measured(self, readings: Readings) -> Readings:
        """Sets `unmeasured`, and leaves out those counters and whatever else has no value."""
        means = dict.fromkeys(
            (readings.slots[slot][1] for slot in np.flatnonzero(np.bincount(readings.slot))), 0.0
        )
        readings = readings.where(~np.isnan(readings.value))
        totals, counted = np.bincount(readings.slot, readings.value), np.bincount(readings.slot)
        for slot in np.flatnonzero(totals):
            means[readings.slots[slot][1]] = totals[slot] / counted[slot]
        self.unmeasured = unmeasured(means, self.gpu.gfx, self.gpu.level)
        self.unmeasured |= unmodelled(means) if self.emulated else {}
        believed = np.array([name not in self.unmeasured for _, name in readings.slots])
        return readings if believed.all() else readings.where(believed[readings.slot])

    def _arrange(self, readings: Readings, units: np.ndarray) -> None:
        launches = self.facts["launches"]

        def totals(lanes: np.ndarray, count: int, values: np.ndarray) -> np.ndarray:
            cells, size = np.multiply(lanes, len(launches), dtype=np.intp), count * len(launches)
            cells += units
            with np.errstate(all="ignore"):
                means = np.bincount(cells, values, size) / np.bincount(cells, minlength=size)
            return means.reshape(count, len(launches)) * launches

        numbers, lanes = np.unique([number for number, _ in readings.slots], return_inverse=True)
        times = totals(narrowed(lanes)[readings.slot], len(numbers), readings.duration)
        self._times = dict(zip(numbers.tolist(), times, strict=True))
        self._nothing = np.full(len(launches), np.nan)
        self._values: dict[str, dict[int, np.ndarray]] = {}
        values = totals(readings.slot, len(readings.slots), readings.value)
        for slot in np.flatnonzero(np.bincount(readings.slot)):
            number, name = readings.slots[slot]
            self._values.setdefault(name, {})[number] = values[slot]


def counts(tables: Tables, by: str | None) -> list[Counts]:
    """One for each kind of GPU that counted."""
    return list(_counts(tables, by)) if by == "dispatch" else _kept_counts(tables, by)


@once
def _kept_counts(tables: Tables, by: str | None) -> list[Counts]:
    return list(_counts(tables, by))


def _counts(tables: Tables, by: str | None) -> Iterator[Counts]:
    if not tables.rows("counters"):
        return
    readings = _readings(tables)
    kinds, kind_of = gpus(tables)
    for position in np.flatnonzero(np.bincount(kind_of)):
        own = readings.where((kind_of == position)[readings.dispatch])
        if len(own.slot):
            yield Counts(tables, kinds[position], np.flatnonzero(kind_of == position), own, by)


def _readings(tables: Tables) -> Readings:
    counters = tables.table("counters")
    dispatches = tables.table("dispatches", ["process", "dispatch_id", "duration_ns"])
    dispatch = positions(within_process(dispatches, "dispatch_id"), within_process(counters, "dispatch_id"))
    names = counters["counter"].cat.categories.tolist()
    codes = counters["counter"].cat.codes.to_numpy()
    # `TCC_HIT[3]` is one channel, which rocprof-compute records beside the sum.
    whole = np.array([*("[" not in name for name in names), False])
    keep = (dispatch >= 0) & whole[codes]
    rows = slice(None) if keep.all() else keep
    slot, pairs = pd.factorize(
        (counters["pass"].to_numpy("int64", na_value=0) * len(names) + codes)[rows], sort=True
    )
    duration = _floats(counters["duration_ns"])[rows]
    if (untimed := np.isnan(duration)).any():
        duration[untimed] = _floats(dispatches["duration_ns"])[dispatch[rows][untimed]]
    slots = [(pair // len(names), names[pair % len(names)]) for pair in pairs.tolist()]
    return Readings(
        narrowed(dispatch[rows]), narrowed(slot), counters["value"].to_numpy()[rows], duration, slots
    )


def _floats(column: Any) -> np.ndarray:
    return column.to_numpy("float64", na_value=np.nan)


def _planned(tables: Tables, gpu: Gpu) -> list[list[str]]:
    plans = tables.meta.details.get("counters", {}).get("passes", {})
    return max((plans.get(str(device), []) for device in gpu.devices), key=len)


def _launch_facts(tables: Tables) -> dict[str, np.ndarray]:
    """All but the time, which differs between launches of a kind."""
    dispatches = tables.table("dispatches", ["vgprs", "agprs", "sgprs", "lds_bytes", "scratch_bytes"])
    limits = occupancy(tables)
    own = {
        "launches": np.ones(len(dispatches)),
        "grid_size": work_items(tables, "grid"),
        "workgroup_size": work_items(tables, "workgroup"),
        "workgroup_lds_bytes": _floats(dispatches["lds_bytes"]),
        "occupancy_limit": _floats(limits["waves_per_cu"]),
    }
    others = (name for name in LAUNCH_FACTS if name not in (*own, "time_ns"))
    return own | {name: _floats((limits if name in limits else dispatches)[name]) for name in others}


def _shapes(tables: Tables, rows: np.ndarray) -> np.ndarray:
    """A number for each build of a kernel, and each launch shape."""
    tables.prefetch("dispatches", names := [*SHAPE, "variant", "vgprs", "agprs", "sgprs", "lds_bytes"])
    return distinct_rows(tables.arrays("dispatches", [name], rows)[name] for name in names)[0]


def _took_turns(shapes: np.ndarray, rows: np.ndarray, readings: Readings) -> np.ndarray:
    """For each of `rows`, whether a launch of its shape lacks a counter that another has."""
    count, slots = shapes.max() + 1, len(readings.slots)
    cells = np.zeros(count * slots, bool)
    cells[shapes[readings.dispatch] * slots + readings.slot] = True
    had = np.bincount(readings.dispatch, minlength=len(shapes))[rows]
    short = had < cells.reshape(count, slots).sum(axis=1)[shapes[rows]]
    return np.bincount(shapes[rows], short, count)[shapes[rows]] > 0


def _groups(by: str | None, kernels: Any, times: np.ndarray) -> np.ndarray:
    if by not in ("kernel", "variant"):
        return np.arange(len(kernels)) if by == "dispatch" else np.zeros(len(kernels), np.int64)
    codes = distinct_rows([kernels])[0]
    return np.argsort(np.argsort(-np.bincount(codes, np.nan_to_num(times)), kind="stable"))[codes]


def _commonest(groups: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """The limit of most launches in each group, counted from 1, with 0 for unknown."""
    width = len(LIMITS) + 1
    tally = np.bincount(groups * width + limits + 1, minlength=(groups.max() + 1) * width)
    return tally.reshape(-1, width).argmax(axis=1)
