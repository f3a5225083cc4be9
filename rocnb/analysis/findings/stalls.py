"""The rule about PC samples: one reason for which a kernel's waves mostly stand still."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rocnb.analysis.findings.finding import LEAST_SHARE, Finding
from rocnb.analysis.findings.kernels import heavy_kernels
from rocnb.analysis.intervals import groups
from rocnb.analysis.kinds import Kernel, codes, kernel_kind
from rocnb.tables import Tables
from rocnb.units import percent

_FEWEST_SAMPLES = 50
_DOMINANT = 0.5
# A wave that is ready, and only lacks its turn, is the sign of a busy GPU and no fault.
_ADVICE = {
    "WAITCNT": "Issue loads well before their results are needed, make them wide and contiguous, and keep "
    "more waves in flight.",
    "ALU_DEPENDENCY": "Break the chain: use several accumulators, or interleave independent work.",
    "BARRIER_WAIT": "Even out the work between barriers, use fewer of them, or use smaller workgroups.",
    "NO_INSTRUCTION_AVAILABLE": "Unroll and inline less, so that the hot loop fits the instruction cache.",
}
_TOLD_BY_INSTRUCTION = {"s_wait": "WAITCNT", "s_barrier": "BARRIER_WAIT"}


def dominant_stall(tables: Tables) -> Iterator[Finding]:
    if tables.rows("samples") < _FEWEST_SAMPLES:
        return
    from rocnb.analysis.hotspots import STALLS

    samples = tables.table("samples", ["kernel", "issued", "stall_reason", "instruction", "file", "line"])
    # An emulator makes up the reasons that the instruction does not give.
    reasons = list(_TOLD_BY_INSTRUCTION.values() if tables.meta.emulated else _ADVICE)
    stalled = {reason: _stalled(samples, reason) for reason in reasons}
    heavy = {kernel.name: kernel for kernel in heavy_kernels(tables)}
    for code, part in groups(codes(samples["kernel"]).astype(np.int64)).items():
        rows, name = (
            np.arange(len(samples))[part],
            None if code < 0 else samples["kernel"].cat.categories[code],
        )
        if (
            len(rows) < max(_FEWEST_SAMPLES, LEAST_SHARE * len(samples))
            or kernel_kind(name or "") != Kernel.COMPUTE
        ):
            continue
        for reason in reasons:
            share = stalled[reason][rows].mean()
            if share < _DOMINANT:
                continue
            kernel = heavy.get(name or "")
            where = kernel.place(tables) if kernel else {"kernel": name}
            lines = samples.iloc[rows[stalled[reason][rows]]].groupby(["file", "line"], observed=True).size()
            if len(lines):
                where["file"], where["line"] = lines.index[lines.argmax()]
            yield Finding(
                "stall",
                f"Waves are mostly {STALLS[reason]}",
                kernel.saving(share) if kernel else None,
                f"{percent(share)} of {len(rows):,} samples found a wave {STALLS[reason]}"
                + (f", {lines.max():,} of them on this line." if len(lines) else "."),
                _ADVICE[reason],
                **where,
            )


def _stalled(samples: pd.DataFrame, reason: str) -> np.ndarray:
    """Host-trap samples give no reason, but some instructions do nothing except wait."""
    waits = tuple(start for start, told in _TOLD_BY_INSTRUCTION.items() if told == reason)
    texts = samples["instruction"].cat.categories
    waiting = samples["instruction"].isin(
        [t for t in texts if t.startswith(waits) and not t.startswith("s_wait_alu")]
    )
    return ((samples["stall_reason"] == reason) | (waiting & samples["issued"].isna())).to_numpy()
