"""The rule about calls that should keep the GPU fed, and during which it stands idle."""

from collections.abc import Iterator

import numpy as np

from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.kinds import codes
from rocnb.analysis.findings.advice import advice
from rocnb.analysis.findings.finding import MS, Finding, name_of, place
from rocnb.analysis.findings.gaps import Gaps
from rocnb.analysis.trace.step_finding import launch_times
from rocnb.model.hip_api import COPIES, Call, call_kind
from rocnb.units import duration


def blocking_call(gaps: Gaps) -> Iterator[Finding]:
    """For the function that costs most, since each has its own remedy."""
    tables, (rows, costs) = gaps.tables, gaps.blocking
    if tables.meta.emulated or not len(rows):
        return
    functions = codes(tables.column("calls", "name"))[rows]
    alike = functions == np.bincount(functions, costs).argmax()
    rows, costs = rows[alike], costs[alike]
    # Calls of several threads may cover the same idle time.
    cost = min(costs.sum(), gaps.time.total)
    if cost < max(gaps.least_ns, MS):
        return
    worst = rows[costs.argmax()]
    name, where = (
        name_of(tables, "calls", worst),
        place(tables, "calls", worst, device=gaps.place(0)["device"]),
    )
    longest = duration(where["end_ns"] - where["start_ns"]) + (
        f" in {where['range']}" if where["range"] else ""
    )
    calls = (
        f"one call, which took {longest}" if len(rows) == 1 else f"{len(rows):,} calls. One took {longest}"
    )
    yield Finding(
        "blocking_call",
        f"The GPU is idle while the host is inside {name}",
        cost,
        f"It ran nothing for {duration(cost)} during {calls}.",
        _remedy(gaps, worst, costs.max(), alone=len(rows) == 1),
        **where,
    )


def _remedy(gaps: Gaps, call: int, idle_ns: int, alone: bool) -> str:
    tables, kernels = gaps.tables, gaps.activity.dispatches
    starts, functions = times_of(tables, "calls")[0], codes(tables.column("calls", "name"))
    kind, launched = call_kind(name_of(tables, "calls", call)), launch_times(tables, "dispatches", kernels)
    queued = times_of(tables, "dispatches")[0][kernels[(launched > 0) & (launched < starts[call])][-1:]]
    held_ns = gaps.time.clip(starts[call], queued.max(initial=starts[call])).total
    if kind == Call.SYNC or 2 * held_ns > idle_ns:
        return (
            "The stream was held up by something that this GPU's records do not show. Look for a wait for "
            "another GPU's event, another process on this GPU, or work from before the recording began."
        )
    if alone and starts[call] == starts[gaps.calls[functions[gaps.calls] == functions[call]]].min():
        return "It was the first such call, which may set up queues and buffers. Make one before you measure."
    if kind in COPIES:
        return f"A copy from or to pageable memory holds up its caller. {advice(tables, 'pinning')}"
    return "The runtime was slow to submit the work. Look for other threads or processes that keep it busy."
