"""Metrics from hardware counters, each with its peak and, where it is missing or doubtful, the reason."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.counts import Counts, Inputs, counts
from rocnb.analysis.gpus import constant
from rocnb.analysis.occupancy import LIMITS
from rocnb.columns import coded, frame, stacked
from rocnb.errors import Error
from rocnb.metrics.architectures import family, is_checked
from rocnb.metrics.catalog import CUSTOM, Metric, catalog
from rocnb.metrics.counters import UNGATING, spelling
from rocnb.metrics.formulas import Expander, Formula, Operation, names
from rocnb.tables import Tables

RAW = "Counters"
_GROUPS = {"kernel": ["kernel"], "dispatch": ["process", "dispatch_id", "kernel"], None: ["kernel"]}


class Measurement(NamedTuple):
    """One metric in every group. `notes` index the `Meter`'s."""

    metric: Metric
    values: np.ndarray
    peak: float
    notes: np.ndarray


def metrics(tables: Tables, by: str | None = "kernel") -> pd.DataFrame:
    """A row for each metric whose counters were asked for, and each kernel, dispatch, or (None) profile.

    Unlike GPUs are never added together: `gpu` tells their rows apart.
    """
    if not isinstance(by, str | None) or by not in _GROUPS:
        raise Error(f'Metrics come by "kernel", by "dispatch" or, with None, for everything; not by {by!r}.')
    groups = tables.table("dispatches", _GROUPS[by])
    if by is None:
        groups = groups.assign(kernel=coded(np.full(len(groups), -1), []))
    parts = [_table(groups, Meter(found, by)) for found in counts(tables, by)]
    return stacked(parts) if parts else _rows(groups[:0], "", [], [""])


class Meter:
    """Works out metrics from one kind of GPU's counts."""

    def __init__(self, found: Counts, by: str | None) -> None:
        self.counts = found
        self.expand = Expander(found.gpu.terms, lambda name: spelling(name, found.names))
        self._by = by
        self._notes: dict[str, int] = {"": 0}
        self._peak = cache(lambda text: constant(self.expand(text)) if text else np.nan)

    @property
    def notes(self) -> list[str]:
        return list(self._notes)

    def formulas(self) -> Iterator[tuple[Metric, Formula]]:
        """What can be had from these counters, and then each counter that no metric shows alone."""
        shown = set()
        described = family(self.counts.gpu.gfx) != "any"
        for metric in catalog(self.counts.gpu.gfx):
            formula = self.expand(metric.formula)
            known = (described or metric.panel == "Launch") and not self.expand.lacking(formula)
            if known or metric.panel == CUSTOM:
                shown.add(formula)
                yield metric, formula
        for name in sorted(self.counts.names):
            formula = Operation("/", (name, "launches"))
            if formula not in shown:
                meaning = "The counter itself, as a mean over launches."
                yield Metric(RAW, name, f"{name} / launches", "per launch", "", meaning), formula

    def measure(self, metric: Metric, formula: Formula, inputs: Inputs | None = None) -> Measurement:
        used = names(formula)
        inputs = inputs or Inputs(self.counts, used)
        values, peak = inputs.evaluate(formula), self._peak(metric.peak)
        notes = np.zeros(len(values), np.int32)
        for keys, words in self._remarks(used, inputs, values, peak):
            if keys.any():
                notes = self._noted(notes, keys.astype(np.int64), words)
        return Measurement(metric, values, peak, notes)

    def _remarks(
        self, used: tuple[str, ...], inputs: Inputs, values: np.ndarray, peak: float
    ) -> Iterator[tuple[np.ndarray, Callable[[int], str]]]:
        """Whole numbers for each group, and what to say of each one but zero."""
        found, missing = self.counts, np.isnan(values)
        if missing.any():
            yield from self._reasons(used, inputs, missing)
        if "occupancy_limit" in used:
            yield found.limits * ~missing, lambda limit: f"Limited by {LIMITS[limit - 1]}."
        yield values > peak * (1 + 1e-9), lambda _: "Above its peak."
        yield values < 0, lambda _: "Below zero, as a difference of counters from two runs can be."
        if (partial := (inputs.launches < found.launches) & ~missing).any():
            both = inputs.launches.astype(np.int64) << 32 | found.launches.astype(np.int64)
            yield (
                both * partial,
                lambda key: (
                    f"From {key >> 32:,} of {key & 0xFFFFFFFF:,} launches; the rest lack what it needs."
                ),
            )
        if (spread := inputs.spread()) is not None:
            yield (
                np.where((spread >= 2) & (spread < np.inf), spread, 0),
                lambda times: (
                    f"Its counters come from launches whose times differ {times}-fold, which may have done "
                    "different work; --replay counts them on the same launch."
                ),
            )
        if not is_checked(found.gpu.gfx) and family(found.gpu.gfx) != "any":
            yield ~missing, lambda _: f"Unchecked against AMD's answers on {found.gpu.gfx}."

    def _reasons(
        self, used: tuple[str, ...], inputs: Inputs, missing: np.ndarray
    ) -> Iterator[tuple[np.ndarray, Callable[[int], str]]]:
        found = self.counts
        counters = tuple(name for name in used if name in found.names)
        facts = [name for name in used if name in found.facts and name != "launches"]
        if gated := [name for name in counters if name in found.gated]:
            yield (
                missing,
                lambda _: (
                    f"Not measured: {gated[0]} reads zero on {found.gpu.gfx} at performance level auto. "
                    f"Run `{UNGATING}` and count again."
                ),
            )
            return
        if absent := [name for name in used if name not in found.names and name not in found.facts]:
            yield missing, lambda _: f"Not measured: the profile lacks {', '.join(absent)}."
            return
        uncounted = Inputs(found, counters).launches == 0
        few = uncounted & (found.repeats < found.passes)
        yield (
            found.repeats * few,
            lambda launches: (
                f"Not measured: needs {found.passes} launches of the same shape, one for each pass, and had "
                f"{launches}. Launch it more often, or use --replay."
            ),
        )
        other = "this launch counted another pass" if self._by == "dispatch" else "no launch has its counters"
        yield uncounted & ~few, lambda _: f"Not measured: {other}."
        unknown = (inputs.launches == 0) & ~uncounted
        yield unknown, lambda _: f"Not measured: the profile lacks {' or '.join(facts)}."
        yield missing & (inputs.launches > 0), lambda _: "Undefined: what it divides by is zero."

    def _noted(self, notes: np.ndarray, keys: np.ndarray, words: Callable[[int], str]) -> np.ndarray:
        codes, distinct = pd.factorize(keys)
        codes, pairs = pd.factorize(notes.astype(np.int64) * len(distinct) + codes)
        earlier, joined = self.notes, []
        for pair in pairs.tolist():
            key = int(distinct[pair % len(distinct)])
            text = f"{earlier[pair // len(distinct)]} {words(key) if key else ''}".strip()
            joined.append(self._notes.setdefault(text, len(self._notes)))
        return np.array(joined, np.int32)[codes]


def _table(groups: pd.DataFrame, meter: Meter) -> pd.DataFrame:
    measured = [meter.measure(metric, formula) for metric, formula in meter.formulas()]
    return _rows(groups.take(meter.counts.rows), meter.counts.gpu.label, measured, meter.notes)


def _rows(groups: pd.DataFrame, gpu: str, measured: list[Measurement], notes: list[str]) -> pd.DataFrame:
    count = len(groups) * len(measured)

    def text(field: str) -> Any:
        column = coded(np.arange(len(measured)), [getattr(each.metric, field) for each in measured])
        return pd.Categorical.from_codes(np.tile(column.codes, len(groups)), dtype=column.dtype)

    values = np.array([each.values for each in measured], float).T.ravel()
    peaks = np.tile(np.array([each.peak for each in measured], float), len(groups))
    with np.errstate(all="ignore"):
        percent = 100 * values / peaks
    columns = {
        **{str(name): column.array.repeat(len(measured)) for name, column in groups.items()},
        "panel": text("panel"),
        "metric": text("name"),
        "value": values,
        "unit": text("unit"),
        "peak": peaks,
        "percent_of_peak": percent,
        "note": coded(np.array([each.notes for each in measured], np.int32).T.ravel(), notes),
        "gpu": coded(np.zeros(count, np.int8), [gpu]),
    }
    return frame(count, columns)
