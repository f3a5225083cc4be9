"""What to fix first. Each rule is a function in a module here that yields `Finding`s."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import by_device, gaps_are_real, work_is_missing
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.kinds import is_editable
from rocnb.analysis.findings import (
    blocking,
    host,
    kernels,
    limits,
    memory,
    operators,
    stalls,
    stragglers,
    transfers,
)
from rocnb.analysis.findings.finding import LEAST_SAVING_NS, Finding
from rocnb.analysis.findings.gaps import Gaps
from rocnb.model.tables import Tables
from rocnb.units import plural

_MIN_SHARE = 0.01
_COLD = ("compilation", "warm_up")
_WHOLE = ("saving_ns", "line", "process", "device", "start_ns", "end_ns")
# Reading one value back is both a wait and a small copy, and one fix ends both.
_SAME_FIX = {"small_copies": "synchronisation"}


def findings(tables: Tables) -> pd.DataFrame:
    """Largest `saving_ns` first. It is an upper bound, and the savings of two findings may overlap."""
    found = ranked(tables)
    columns = {name: [getattr(finding, name) for finding in found] for name in Finding._fields}
    table = pd.DataFrame(
        {name: pd.array(values, "Int64" if name in _WHOLE else object) for name, values in columns.items()}
    )
    table.insert(3, "share", table["saving_ns"].astype("float64") / (measured_ns(tables) or np.nan))
    return table


@once
def ranked(tables: Tables) -> list[Finding]:
    best: dict[tuple[object, ...], Finding] = {}
    for finding in sorted(_joining_small_grids(list(_all(tables))), key=_urgency):
        # GPUs work side by side, so a finding on several saves what it saves on the worst.
        by_site = finding.rule in ("synchronisation", "small_copies", "repeated_copies")
        site = (finding.file, finding.line or finding.range) if by_site else ()
        best.setdefault((_SAME_FIX.get(finding.rule, finding.rule), finding.kernel, *site), finding)
    found = _without_trifles(tables, list(best.values()))
    # Fixing a leak saves no time, but it must not be folded away under the findings that do.
    return found[:1] + sorted(found[1:], key=lambda each: each.rule != "memory_growth")


def _joining_small_grids(found: list[Finding]) -> list[Finding]:
    """A library's kernels share one finding, since the one fix for them all is a larger problem."""
    alike = [each for each in found if each.rule == "small_grid" and not is_editable(each.kernel or "")]
    if len(alike) < 2:
        return found
    worst = max(alike, key=lambda each: each.saving_ns or 0)
    joined = worst._replace(
        saving_ns=sum(each.saving_ns or 0 for each in alike) or None,
        evidence=f"{worst.evidence} The saving takes in {plural(len(alike) - 1, 'more kernel')} like it.",
    )
    return [joined, *(each for each in found if each not in alike)]


def _urgency(finding: Finding) -> tuple[bool, int]:
    return finding.rule != "out_of_memory", -(finding.saving_ns or 0)


def _without_trifles(tables: Tables, found: list[Finding]) -> list[Finding]:
    """A kernel may take all the GPU time of a cell and still be nothing to the cell, once that is warm."""
    warm_ns = measured_ns(tables) - sum(each.saving_ns or 0 for each in found if each.rule in _COLD)
    least_ns = _MIN_SHARE * warm_ns
    if tables.meta.origin != "capture":
        # A whole program may spend most of its time on setting up.
        least_ns = min(least_ns, LEAST_SAVING_NS)
    return [each for each in found if each.saving_ns is None or each.saving_ns >= least_ns]


def measured_ns(tables: Tables) -> int:
    """The time of which a saving is a share: the wall time, or only the kernels' if gaps mean nothing."""
    if gaps_are_real(tables):
        return max((activity.wall_ns for activity in by_device(tables).values()), default=0)
    return kernels.busiest_ns(tables)


def _of_gaps(gaps: Gaps) -> Iterator[Finding]:
    for rule in (*host.RULES, blocking.blocking_call, *transfers.RULES):
        yield from rule(gaps)


def _all(tables: Tables) -> Iterator[Finding]:
    yield from stalls.dominant_stall(tables)
    yield from memory.memory_findings(tables)
    if not tables.meta.gpu_traced:
        return
    if gaps_are_real(tables):
        for device, activity in by_device(tables).items():
            if activity.busy:
                yield from _of_gaps(Gaps(tables, device))
    # Waiting is read from the collectives' durations, which selecting a range or a kernel leaves as they are.
    if not work_is_missing(tables):
        yield from stragglers.of_the_job(tables)
    for kernel in kernels.heavy_kernels(tables):
        for kernel_rule in (*kernels.RULES, *limits.RULES):
            yield from kernel_rule(tables, kernel)
    yield from operators.operator_findings(tables)
