"""Rules about how a kernel was launched and compiled. They need no counters."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocnb.analysis.builds.autotuning import tunings
from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import grouped_rows, integers, window
from rocnb.analysis.core.joins import sums
from rocnb.analysis.core.kinds import Kernel, codes, is_editable, kernel_kind
from rocnb.analysis.core.variants import build_numbers, of_build
from rocnb.analysis.counters import occupancy
from rocnb.analysis.findings.advice import JAX, PYTORCH, framework
from rocnb.analysis.findings.finding import LEAST_SHARE, US, Finding, place
from rocnb.model.arrays import positions
from rocnb.model.compact import blockwise, rows_where
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.units import duration, percent, plural, size

BRIEF_NS = 20 * US  # below this, a kernel's time is mostly the fixed cost of a launch
_FEWEST_VARIANTS = 3
_TUNED = ("vgprs", "sgprs", "lds_bytes", "workgroup_x", "grid_x")
_TUNING = "Autotuning is inside the measurement"
_TUNE_EARLIER = (
    "Run the code once before you measure it, and keep the tuner's choice between runs "
    "(cache_results=True in triton.autotune)."
)


@dataclass(frozen=True)
class Heavy:
    """A kernel that takes enough of the time to be worth a finding."""

    name: str
    rows: np.ndarray
    durations: np.ndarray
    share: float  # of all kernel time or, where nothing was timed, of all launches
    parallel: float  # how many GPUs or ranks share the work, so that saving 1 ns on each counts once

    @property
    def editable(self) -> bool:
        return is_editable(self.name)

    def saving(self, fraction: float | np.ndarray) -> int | None:
        return int((self.durations * fraction).sum() / self.parallel) if self.durations.any() else None

    def share_of(self, fraction: float | np.ndarray) -> float:
        weights = self.durations if self.durations.any() else np.ones(len(self.rows))
        return self.share * (weights * fraction).sum() / weights.sum()

    def matters(self, fraction: float | np.ndarray) -> bool:
        return self.share_of(fraction) >= LEAST_SHARE

    def place(self, tables: Tables, among: np.ndarray | bool = True) -> dict[str, Any]:
        return place(
            tables, "dispatches", self.rows[((self.durations + 1) * among).argmax()], kernel=self.name
        )

    def worst_build(self, tables: Tables, among: np.ndarray) -> tuple[np.ndarray, Any]:
        """Those of `among` that belong to the build which spends most time in them, and its variant."""
        builds = build_numbers(tables)[0][self.rows]
        own = builds == np.bincount(builds, (self.durations + 1) * among).argmax()
        return among & own, tables.column("dispatches", "variant").iat[self.rows[own.argmax()]]

    def kinds(self, tables: Tables) -> tuple[np.ndarray, Tables]:
        """Its part of `launch_kinds`."""
        numbers, examples = occupancy.launch_kinds(tables)
        return numbers[self.rows], examples

    def column(self, tables: Tables, name: str, missing: int = 0) -> np.ndarray:
        return integers(tables.arrays("dispatches", [name], self.rows)[name], missing)

    def gpu(self, tables: Tables, fact: str) -> np.ndarray:
        """A column of `devices` for each launch, or 0 where it is unknown."""
        devices = tables.table("devices", ["device", fact])
        known = positions(devices["device"], self.column(tables, "device", -1))
        return np.append(integers(devices[fact], 0), 0)[known]


@once
def busiest_ns(tables: Tables) -> int:
    """The kernel time of the GPU that has most. Ranks that share a GPU run side by side too."""
    ranked = tables.column("processes", "process")[tables.column("processes", "rank").notna()]
    workers = integers(tables.column("dispatches", "device"))
    if len(ranked) > 1:
        processes = integers(tables.column("dispatches", "process"))
        workers = (workers << 32) + np.where(np.isin(processes, integers(ranked)), processes, 0)
    starts, ends = times_of(tables, "dispatches")
    works = grouped_rows(workers, rows_where(ends > starts)).values()
    return max((int(blockwise(lambda own: ends[own] - starts[own], rows).sum()) for rows in works), default=0)


def heavy_kernels(tables: Tables) -> list[Heavy]:
    kernels = tables.column("dispatches", "kernel")
    names, places = kernels.cat.categories, codes(kernels)
    starts, ends = times_of(tables, "dispatches")
    durations = np.maximum(ends - starts, 0)
    totals = sums(places, durations if durations.any() else 1, len(names))
    if not totals.any():
        return []
    parallel = durations.sum() / busiest_ns(tables) if durations.any() else 1
    return [
        Heavy(names[index], rows, durations[rows], totals[index] / totals.sum(), parallel)
        for index in np.flatnonzero(totals >= LEAST_SHARE * totals.sum()).tolist()
        if kernel_kind(names[index]) == Kernel.COMPUTE and not names[index].startswith("__amd_rocclr_")
        for rows in [rows_where(places == index)]
    ]


def small_grid(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    if not (long := kernel.durations >= BRIEF_NS).any():
        return
    kinds, examples = kernel.kinds(tables)
    if not (small := occupancy.small_grids(examples)[kinds] & long).any():
        return
    workgroups, units = occupancy.workgroups(examples)[kinds], kernel.gpu(tables, "compute_units")
    small, variant = kernel.worst_build(tables, small)
    unused = np.where(small, 1 - workgroups / np.maximum(units, 1), 0)
    if kernel.matters(unused):
        evidence = (
            f"{plural(int(small.sum()), 'launch', 'launches')} had a median of "
            f"{plural(int(np.median(workgroups[small])), 'workgroup')} for {units[small].max()} "
            f"compute units, and took {duration(kernel.durations[small].sum())}."
        )
        yield Finding(
            "small_grid",
            "The grid is too small to fill the GPU",
            kernel.saving(unused),
            of_build(tables, kernel.name, variant, evidence),
            "Split the work into more workgroups (smaller tiles, split-K), or batch inputs in one launch."
            if kernel.editable
            else "The library sizes the grid by the problem: batch several inputs into one call.",
            **kernel.place(tables, small),
        )


def scratch(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    used = kernel.column(tables, "scratch_bytes")
    if not used.any():
        return
    spilling, variant = kernel.worst_build(tables, used > 0)
    if kernel.editable and kernel.matters(spilling):
        evidence = (
            f"Each work-item uses {size(used[spilling].max())} of scratch, which lies in device memory. "
            f"The kernel takes {percent(kernel.share_of(spilling))} of all kernel time."
        )
        yield Finding(
            "scratch",
            "Registers or local arrays spill to scratch memory",
            kernel.saving(spilling),
            of_build(tables, kernel.name, variant, evidence),
            # Triton's kernels have plain names, where those of C++ have their arguments.
            "Keep fewer values live with smaller blocks, or allow more registers with fewer num_warps."
            if framework(tables) in (PYTORCH, JAX) and "(" not in kernel.name
            else "Keep fewer values live (smaller tiles, less unrolling), index local arrays by constants "
            "only, or allow more registers with __launch_bounds__.",
            **kernel.place(tables, spilling),
        )


def autotuning(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    starts, ends = times_of(tables, "dispatches")
    seen = [rows for rows, _ in tunings(tables) if rows[0] in kernel.rows]
    if not seen:
        yield from _apparent_autotuning(tables, kernel)
        return
    tried = np.concatenate(seen)
    yield Finding(
        "autotuning",
        _TUNING,
        int(sum(ends[rows].max() - starts[rows].min() for rows in seen) / kernel.parallel),
        f"Triton timed {len(np.unique(build_numbers(tables)[0][tried]))} builds of this kernel, in "
        f"{len(tried):,} launches. autotuning() lists them.",
        _TUNE_EARLIER,
        **{**kernel.place(tables), "start_ns": starts[seen[0]].min(), "end_ns": ends[seen[0]].max()},
    )


def _apparent_autotuning(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    """A tuner that no Python stack shows still loads several builds of one kernel, and times each in turn."""
    bounds = window(tables)
    loads = integers(tables.column("code_objects", "time_ns"))
    if not bounds or np.count_nonzero(loads >= bounds[0]) < _FEWEST_VARIANTS:
        return
    starts, ends = (times[kernel.rows] for times in times_of(tables, "dispatches"))
    order = np.argsort(starts)
    builds, firsts = distinct_rows(kernel.column(tables, name) for name in _TUNED)
    changes = np.flatnonzero(np.diff(builds[order])) + 1
    registers = distinct_rows(kernel.column(tables, name)[firsts] for name in ("vgprs", "sgprs"))
    variants, tried = len(registers[1]), len(firsts)
    if variants > 1 and tried >= _FEWEST_VARIANTS and len(changes) <= tried and len(order) >= 3 * tried:
        last = order[changes[-1]]
        yield Finding(
            "autotuning",
            _TUNING,
            starts[last] - starts[order[0]],
            f"{tried} builds of this kernel ran in turn, with {changes[-1]:,} launches before the last.",
            _TUNE_EARLIER,
            **{**kernel.place(tables), "start_ns": starts[order[0]], "end_ns": ends[last]},
        )


RULES = (small_grid, scratch, autotuning)
