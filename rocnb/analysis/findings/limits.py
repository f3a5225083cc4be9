"""Rules about what holds a kernel back: occupancy and, where they were collected, counters."""

from collections.abc import Iterator

import numpy as np

from rocnb.analysis.core.variants import of_build
from rocnb.analysis.counters import occupancy as resources
from rocnb.analysis.counters.ceilings import MATRIX, MEMORY, VECTOR
from rocnb.analysis.counters.verdict import Verdict, verdicts
from rocnb.analysis.findings.finding import Finding
from rocnb.analysis.findings.kernels import BRIEF_NS, Heavy
from rocnb.model.tables import Tables
from rocnb.units import size

# The rule and the advice for a kernel at each ceiling.
_AT_CEILING = {
    MEMORY: (
        "memory_bound",
        "Move fewer bytes: fuse it with its neighbours, use a narrower type, or reuse data through LDS.",
    ),
    MATRIX: ("compute_bound", "Only less arithmetic will help: use a narrower type (BF16, FP8)."),
    VECTOR: (
        "compute_bound",
        "Do less arithmetic: use fast math or a narrower type, or the matrix cores for products.",
    ),
}
_AT_CACHE = "cache_bound", "Keep values that are read again in registers, and use fewer, wider accesses."
# The title and the advice for each symptom.
_SYMPTOMS = {
    "uncoalesced_access": (
        "Memory accesses are not coalesced",
        "Let neighbouring lanes use neighbouring addresses: make the contiguous axis the fastest, or "
        "transpose through LDS.",
    ),
    "cache_misses": (
        "The kernel misses its caches",
        "Work in tiles that fit in L2 or LDS, and order the accesses so that data is reused soon.",
    ),
    "bank_conflicts": (
        "Lanes collide in LDS banks",
        "Pad each row of the LDS array by one element, or swizzle its indices, so that neighbouring "
        "lanes use different banks.",
    ),
}


def _builds(tables: Tables, kernel: Heavy) -> Iterator[tuple[Verdict, np.ndarray]]:
    """Each verdict on the kernel, and the launches that it is about. An emulator's counters get none."""
    for judged in () if tables.meta.emulated else verdicts(tables):
        yield from ((each, np.isin(kernel.rows, each.rows)) for each in judged if each.kernel == kernel.name)


def counted_limits(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    """What the kernel's verdict says, where acting on it is worth the while."""
    for verdict, own in _builds(tables, kernel):
        found = [
            (rule, *_SYMPTOMS[rule], symptom.evidence, symptom.cost)
            for rule, symptom in verdict.symptoms.items()
            if kernel.editable
        ]
        if verdict.at_ceiling:
            rule, advice = _AT_CEILING.get(verdict.bound or "", _AT_CACHE)
            found.append(
                (rule, f"The kernel is bound by {verdict.bound}", advice, verdict.evidence, verdict.share)
            )
        for rule, title, advice, evidence, share in found:
            if kernel.matters(cost := own * min(share, 1)):
                evidence = of_build(tables, kernel.name, verdict.variant, evidence)
                yield Finding(rule, title, kernel.saving(cost), evidence, advice, **kernel.place(tables, own))


def low_occupancy(tables: Tables, kernel: Heavy) -> Iterator[Finding]:
    long = kernel.durations >= BRIEF_NS * kernel.durations.any()
    if not kernel.editable or not long.any():
        return
    kinds, examples = kernel.kinds(tables)
    fits, low = resources.occupancy(examples), resources.low_occupancy(examples)[kinds] & long
    # More waves cannot help a build that is at a ceiling already.
    for verdict, own in _builds(tables, kernel):
        low &= ~(own & verdict.at_ceiling)
    for rule, resource, advice in (
        (
            "register_occupancy",
            "registers",
            "Use smaller tiles or less unrolling, or cap registers (__launch_bounds__, waves_per_eu).",
        ),
        (
            "lds_occupancy",
            "LDS",
            "Use less LDS (smaller tiles, fewer num_stages), or share it in a larger workgroup.",
        ),
    ):
        limited = (
            low
            & fits["limit"].isin([name for name in resources.LIMITS if resource in name]).to_numpy()[kinds]
        )
        if not limited.any():
            continue
        if kernel.matters(unused := np.where(limited, (1 - fits["occupancy"].to_numpy())[kinds], 0)):
            row = int(((kernel.durations + 1) * limited).argmax())
            variant = tables.column("dispatches", "variant").iat[kernel.rows[row]]
            used = kernel.column(tables, "vgprs") + kernel.column(tables, "agprs")
            registers = np.maximum(used, kernel.column(tables, "reserved_vgprs"))[row]
            lds, fit = size(kernel.column(tables, "lds_bytes")[row]), fits.iloc[int(kinds[row])]
            evidence = (
                f"With {registers} vector registers a work-item and {lds} of LDS a workgroup, only "
                f"{fit['waves_per_cu']:g} of {fit['max_waves_per_cu']:g} waves fit on a "
                "compute unit, which leaves few to run while others wait for memory."
            )
            title, where = f"Occupancy is limited by {resource}", kernel.place(tables, limited)
            evidence = of_build(tables, kernel.name, variant, evidence)
            yield Finding(rule, title, kernel.saving(unused), evidence, advice, **where)


RULES = (low_occupancy, counted_limits)
