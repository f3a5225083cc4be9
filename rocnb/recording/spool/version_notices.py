"""What the ROCm release that made a recording means for it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from rocnb import units
from rocnb.errors import Notice
from rocnb.model.hip_api import Call, call_kind
from rocnb.model.tables import Tables
from rocnb.recording.sdk import binding
from rocnb.recording.sdk.known_issues import FIRST_UNKNOWN_SDK, KNOWN_ISSUES
from rocnb.recording.sdk.registration import RESTART


def version_notices(tables: Tables, header: Any) -> Iterator[Notice]:
    status = header.status
    if status.sdk_version >= FIRST_UNKNOWN_SDK and status.configured:
        yield Notice(
            "newer_sdk",
            f"rocprofiler-sdk {binding.version_text(status.sdk_version)} is newer than rocnb knows.",
            "`rocnb doctor` tests whether it counts kernels rightly.",
        )
    graphs, sq = KNOWN_ISSUES["graph_overhead"], KNOWN_ISSUES["harvested_sq_counters"]
    if graphs.applies(status) and _launched_a_graph(tables):
        yield Notice(graphs.name, f"{graphs.releases}: {graphs.problem}", graphs.answer)
    if header.barrier_waits:
        yield Notice(
            graphs.name,
            "As rocnb was loaded late, it had to make launches wait for the GPU "
            f"{units.plural(header.barrier_waits, 'time')}, where the branches of a graph meet. "
            "That added idle time.",
            RESTART,
        )
    if tables.rows("counters") and _counted_sq_on(tables, _gpus_with(tables, sq.name, status)):
        yield Notice(sq.name, f"{sq.releases}: {sq.problem}", sq.answer)


def _launched_a_graph(tables: Tables) -> bool:
    return Call.GRAPH_LAUNCH in map(call_kind, tables.column("calls", "name").cat.categories)


def _gpus_with(tables: Tables, issue: str, status: Any) -> list[int]:
    devices = tables.table("devices", ["device", "gfx"]).dropna().itertuples(index=False)
    return [device for device, gfx in devices if KNOWN_ISSUES[issue].applies(status, gfx)]


def _counted_sq_on(tables: Tables, gpus: list[int]) -> bool:
    names = tables.column("counters", "counter").cat.categories
    worked = np.any(tables.column("dispatches", "device").isin(gpus))
    return bool(worked) and any(name.startswith("SQ") for name in names)
