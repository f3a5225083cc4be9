"""Traces of the PyTorch profiler (Kineto), which keeps CUDA's words on AMD GPUs."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from rocnb.columns import field, frame, positions, renamed, take, texts, wholes
from rocnb.errors import Notice
from rocnb.formats import sdk
from rocnb.formats.assembly import assemble
from rocnb.formats.json_text import Record, decode
from rocnb.formats.launches import architecture, runtime_of, shape
from rocnb.formats.source import NotAProfile, Source
from rocnb.tables import Meta, Tables

# Older versions write the second spelling.
_GROUPS = {
    "kernel": ["kernel"],
    "copy": ["gpu_memcpy", "memcpy"],
    "call": ["cuda_runtime", "runtime", "cuda_driver"],
    "user": ["user_annotation"],
    "operator": ["cpu_op", "operator"],
    "python": ["python_function"],
}
_GROUP_OF = {category: group for group, categories in _GROUPS.items() for category in categories}
_MODULE = "nn.Module: "
_COMPILED = re.compile(r"Torch-Compiled Region|CompiledFunction|## Call CompiledFxGraph")
_NO_ARGUMENTS = msgspec.Raw(b"{}")
_UNKNOWN_SIZE = (0, 0, 0)


class _Event(Record):
    ph: str = ""
    cat: str | None = None
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float | None = None
    dur: float | None = None
    args: msgspec.Raw = _NO_ARGUMENTS


class _Arguments(Record):
    correlation: int | None = None
    device: int | None = None
    stream: int | None = None
    bytes: int | None = None
    grid: tuple[int, int, int] = _UNKNOWN_SIZE
    block: tuple[int, int, int] = _UNKNOWN_SIZE


class _Gpu(Record):
    id: int | None = None
    name: str = ""
    gcnArchName: str = ""
    totalGlobalMem: int | None = None
    computeMajor: int | None = None
    computeMinor: int | None = None
    maxThreadsPerMultiprocessor: int | None = None
    warpSize: int | None = None
    numSms: int | None = None
    maxSharedMemoryPerMultiProcessor: int | None = None


class _Job(Record):
    rank: int | None = None
    world_size: int | None = None


class _Trace(Record):
    traceEvents: tuple[_Event, ...] = ()
    schemaVersion: Any = None
    deviceProperties: tuple[_Gpu, ...] = ()
    distributedInfo: _Job = msgspec.field(default_factory=_Job)
    baseTimeNanoseconds: int | None = None
    host_name: str | None = None
    hip_runtime_version: int | str | None = None


def read(source: Source) -> list[Tables]:
    trace, notices = decode(source, _Trace, rb'"(?:ph|name|cat|ts|args)"', b"]}")
    events = _Events(trace.traceEvents)
    if trace.schemaVersion is None and not any(len(events.of(group)) for group in _GROUPS):
        raise NotAProfile(
            f"{source} is a Chrome trace, but not PyTorch's. Load the profiler's own output instead: "
            "for JAX, the .xplane.pb file; for rocprofv2, the CSV files.",
            expected=True,
        )
    host_events = next(
        (found for group in ("call", "operator", "user") if len(found := events.of(group))), ()
    )
    pid = next((event.pid for event in host_events if isinstance(event.pid, int)), None)
    process = {
        "process": pid or 0,
        "pid": pid,
        "host": trace.host_name,
        "rank": trace.distributedInfo.rank,
        "world_size": trace.distributedInfo.world_size,
        "epoch_offset_ns": trace.baseTimeNanoseconds,
        "complete": not notices,
    }
    found = {
        "dispatches": events.dispatches(),
        "copies": events.copies(),
        "calls": events.calls,
        "ranges": events.ranges(),
    }
    data = {name: rows.assign(process=pid or 0) for name, rows in found.items()}
    used = sorted(
        {int(n) for name in ("dispatches", "copies") for n in data[name]["device"].dropna().unique()}
    )
    data["devices"] = pd.DataFrame([_device(number, trace) for number in used], dtype=object)
    data["processes"] = pd.DataFrame([process], dtype=object)
    versions = {"HIP": _hip_version(trace.hip_runtime_version)} if trace.hip_runtime_version else {}
    meta = Meta(origin="PyTorch", versions=versions, gpu_traced=bool(used) or len(data["dispatches"]) > 0)
    return [assemble(source, data, meta, [*notices, *_unlaunched(source, data["dispatches"], events.calls)])]


class _Events:
    def __init__(self, events: tuple[_Event, ...]) -> None:
        self._events = np.fromiter(events, object, len(events))
        self._group = renamed(texts(field(events, "cat")), lambda category: _GROUP_OF.get(category.lower()))

    def of(self, group: str) -> np.ndarray:
        return self._events[self._group == group]

    @cached_property
    def calls(self) -> pd.DataFrame:
        events = self.of("call")
        columns = _on_host(events)
        columns["domain"] = renamed(columns["name"], lambda name: runtime_of(name) or "HIP")
        columns["correlation_id"] = wholes(field(_arguments(events), "correlation"))
        return frame(len(events), columns)

    def dispatches(self) -> pd.DataFrame:
        events = self.of("kernel")
        arguments = _arguments(events)
        columns = _on_gpu(events, arguments)
        grid, workgroup = (
            np.array(list(field(arguments, n)), np.int64).reshape(-1, 3).T for n in ("grid", "block")
        )
        call = take(self.calls["name"], positions(self.calls["correlation_id"], columns["correlation_id"]))
        columns |= shape(grid, workgroup, pd.Series(call))
        columns |= {"kernel": columns.pop("name"), "dispatch_id": np.arange(1, len(events) + 1)}
        return frame(len(events), columns)

    def copies(self) -> pd.DataFrame:
        events = self.of("copy")
        arguments = _arguments(events)
        columns = _on_gpu(events, arguments)
        columns |= {
            "direction": renamed(columns["name"], sdk.direction),
            "bytes": wholes(field(arguments, "bytes")),
        }
        return frame(len(events), columns)

    def ranges(self) -> pd.DataFrame:
        python = self.of("python")
        names = texts(field(python, "name"))
        modules = python[pd.notna(renamed(names, lambda name: name if name.startswith(_MODULE) else None))]
        user, operators = self.of("user"), self.of("operator")
        columns = _on_host(np.concatenate([user, modules, operators]))
        kind = np.asarray(renamed(columns["name"], _kind), object)
        kind[: len(user)] = "user"
        columns |= {
            "name": renamed(columns["name"], lambda name: name.removeprefix(_MODULE)),
            "kind": texts(kind),
        }
        return frame(len(kind), columns)


def _kind(name: str) -> str:
    if name.startswith(_MODULE):
        return "module"
    return "triton" if name.startswith("triton_") else "compiled" if _COMPILED.match(name) else "operator"


def _arguments(events: np.ndarray) -> list[_Arguments]:
    return msgspec.json.decode(
        b"[%s]" % b",".join(field(events, "args")), type=list[_Arguments], strict=False
    )


def _nanoseconds(events: np.ndarray, name: str) -> Any:
    """Whole microseconds and the fraction go separately, since their product with 1000 can pass 2**53."""
    micro = np.array(list(field(events, name)), float)
    absent = ~(np.abs(micro) < 4e15)
    fraction, whole = np.modf(np.where(absent, 0, micro))
    return pd.arrays.IntegerArray(
        whole.astype(np.int64) * 1000 + np.rint(fraction * 1000).astype(np.int64), absent
    )


def _spans(events: np.ndarray) -> dict[str, Any]:
    start = _nanoseconds(events, "ts")
    return {
        "name": texts(field(events, "name")),
        "start_ns": start,
        "end_ns": start + _nanoseconds(events, "dur"),
    }


def _on_host(events: np.ndarray) -> dict[str, Any]:
    codes, threads = pd.factorize(np.fromiter(field(events, "tid"), object, len(events)))
    numbers = wholes(int(text) if re.fullmatch(r"-?\d{1,18}", text) else None for text in map(str, threads))
    return {**_spans(events), "thread": take(numbers, codes)}


def _on_gpu(events: np.ndarray, arguments: list[_Arguments]) -> dict[str, Any]:
    names = {"correlation_id": "correlation", "device": "device", "stream": "stream"}
    return _spans(events) | {column: wholes(field(arguments, name)) for column, name in names.items()}


def _device(number: int, trace: _Trace) -> dict[str, Any]:
    """Events number a GPU as the driver does, counting CPUs too, and so differently from the list of GPUs."""
    models = {(gpu.name, gpu.numSms, gpu.computeMajor, gpu.computeMinor) for gpu in trace.deviceProperties}
    gpu = trace.deviceProperties[0] if len(models) == 1 else _Gpu()
    threads, lanes = gpu.maxThreadsPerMultiprocessor, gpu.warpSize
    gfx = architecture(gpu.computeMajor, gpu.computeMinor) if trace.hip_runtime_version else None
    return {
        "device": number,
        "host": trace.host_name,
        "name": gpu.name or None,
        "gfx": gpu.gcnArchName.partition(":")[0] or gfx,
        "compute_units": gpu.numSms if lanes == 64 else None,  # HIP counts pairs of them on wave32 GPUs
        "max_waves_per_cu": threads // lanes if threads and lanes == 64 else None,
        "wave_size": lanes,
        "lds_bytes": gpu.maxSharedMemoryPerMultiProcessor,
        "memory_bytes": gpu.totalGlobalMem,
    }


def _hip_version(version: int | str) -> str:
    return f"{version // 10**7}.{version // 10**5 % 100}" if isinstance(version, int) else version


def _unlaunched(source: Source, dispatches: pd.DataFrame, calls: pd.DataFrame) -> list[Notice]:
    count = np.count_nonzero(positions(calls["correlation_id"], dispatches["correlation_id"]) < 0)
    message = (
        f"{count:,} of {len(dispatches):,} kernels in {source} have no launch call in the trace. "
        "Their time is counted, but belongs to no range or operator."
    )
    remedy = "Synchronize before the profiler's active steps start, so that no earlier work is still queued."
    return [Notice("launch_not_recorded", message, remedy)] if count else []
