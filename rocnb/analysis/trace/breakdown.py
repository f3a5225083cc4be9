"""Where the time went: by GPU, by range or by step."""

from typing import Any

import pandas as pd

from rocnb.analysis.core.activity import by_device, gaps_are_real, work_is_missing
from rocnb.analysis.core.idle_causes import CAUSES, idle_causes
from rocnb.analysis.core.intervals import UNKNOWN
from rocnb.analysis.trace.operators import range_totals
from rocnb.analysis.trace.steps import steps
from rocnb.errors import Error
from rocnb.model.context import CAUSE, in_context
from rocnb.model.tables import Tables

PARTS = ("compute_ns", "copy_ns", "exposed_communication_ns", "idle_ns")
IDLE_PARTS = tuple(f"idle_{cause}_ns" for cause in CAUSES)
_NUMBERS = ("device", "wall_ns", *PARTS, *IDLE_PARTS, "hidden_communication_ns")


def breakdown(tables: Tables, by: str = "device") -> pd.DataFrame:
    if by == "device":
        return _by_device(tables)
    if by == "range":
        totals = range_totals(tables, ~in_context(tables, CAUSE))
        return totals.sort_values(["gpu_ns", "host_ns"], ascending=False, ignore_index=True)
    if by == "step":
        return steps(tables).copy()
    raise Error(f"A breakdown is by 'device', 'range' or 'step', not by {by!r}.")


def _by_device(tables: Tables) -> pd.DataFrame:
    rows = device_times(tables)
    numbers = {name: pd.array([row[name] for row in rows], "Int64") for name in _NUMBERS}
    return pd.DataFrame({**numbers, "note": pd.Series([row["note"] for row in rows], dtype=object)})


def device_times(tables: Tables) -> list[dict[str, Any]]:
    """`PARTS` add up to the wall time, and `IDLE_PARTS` to the idle time."""
    rows, unknown = [], {"idle_ns": None} if work_is_missing(tables) else {}
    for device, activity in by_device(tables).items():
        causes = idle_causes(tables).get(device)
        idle = {f"idle_{cause}_ns": causes.totals[cause] if causes else None for cause in CAUSES}
        note = None if causes else _why_no_causes(tables)
        key = None if device == UNKNOWN else device
        rows.append({"device": key, **activity.times(), **unknown, **idle, "note": note})
    return rows


def _why_no_causes(tables: Tables) -> str:
    if tables.meta.serialized:
        return "Counting ran the kernels one at a time, so the idle time is mostly the profiler's."
    if work_is_missing(tables):
        return "Records of GPU work were lost, so the idle time is unknown."
    if not gaps_are_real(tables):
        return "Some GPU work is left out of this profile, so the GPU may have been busy in the idle time."
    return "The launch calls were not recorded, so the causes of idle time are unknown."
