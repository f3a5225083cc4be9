"""One spool's PC samples, resolved to instructions and source while their code is still at hand."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from rocnb import rocm
from rocnb.model.arrays import (
    bits_set,
    categorical_from_codes,
    coalesce,
    concat,
    frame,
    lazy,
    positions,
    renamed,
    take,
)
from rocnb.model.compact import narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.recording.builds.images import image_of
from rocnb.recording.python.source_lines import SourceFiles
from rocnb.recording.spool.events import gpus, known
from rocnb.recording.spool.file import PackedRecords, Spool
from rocnb.recording.symbols import resolve
from rocnb.recording.symbols.demangle import demangle

# The SDK's enumerations, in order from zero.
_INSTRUCTION_TYPES = (
    *(None, "VALU", "MATRIX", "SCALAR", "TEX", "LDS", "LDS_DIRECT", "FLAT", "EXPORT", "MESSAGE", "BARRIER"),
    *("BRANCH_NOT_TAKEN", "BRANCH_TAKEN", "JUMP", "OTHER", "NO_INST", "DUAL_VALU"),
)
_STALL_REASONS = (
    *(None, "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT", "INTERNAL_INSTRUCTION", "BARRIER_WAIT"),
    *("ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "OTHER_WAIT", "SLEEP_WAIT"),
)


def with_samples(tables: Tables, spool: Spool, files: SourceFiles) -> Tables:
    samples = spool.samples
    if tables.rows("pauses"):
        pauses = tables.table("pauses", ["start_ns", "end_ns"]).to_numpy("int64")
        samples = samples[
            _unpaused(samples, spool.details["DISPATCH"]["id"].view("uint64"), np.ravel(pauses))
        ]
    samples = spool.samples = PackedRecords(samples)
    firsts = distinct_rows(samples[name] for name in ("code_object", "offset"))[1]
    firsts = firsts[samples["code_object"][firsts] != 0]
    addresses = {name: samples[name][firsts] for name in ("code_object", "offset")}
    found = resolve(
        dict(_code_objects(spool, np.unique(addresses["code_object"]).tolist())),
        frame(len(firsts), addresses),
        rocm.find(rocm.COMGR),
        files,
    )
    process = np.int32(spool.header.pid)
    kernels = renamed(found.instructions["kernel"], demangle)
    own = {
        "instructions": lazy(len(kernels), {**found.instructions, "process": process, "kernel": kernels}),
        "sources": lazy(len(found.sources), {**found.sources, "process": process}),
    }
    listed = Tables(own)
    return tables.replace(
        None,
        found.notices,
        samples=lazy(len(samples), {"process": process, **_columns(tables, listed, samples)}),
        instructions=partial(listed.table, "instructions"),
        sources=partial(_sources, [tables, listed]),
    )


def _unpaused(samples: np.ndarray, dispatches: np.ndarray, pause_edges: np.ndarray) -> np.ndarray:
    """The GPU is sampled throughout. A sample goes with its launch or, if it names none, by its time."""
    in_pause = np.searchsorted(pause_edges, samples["time_ns"], "right") % 2 == 1
    return np.where(samples["dispatch_id"] == 0, ~in_pause, np.isin(samples["dispatch_id"], dispatches))


def _sources(parts: list[Tables], _: object) -> pd.DataFrame:
    return concat([part.table("sources") for part in parts]).drop_duplicates(["file", "line"])


def _address(code_object: Any, offset: Any) -> np.ndarray:
    return np.asarray(code_object, "int64") << 40 ^ np.asarray(offset, "uint64").view("int64")


def _columns(tables: Tables, listed: Tables, samples: PackedRecords) -> dict[str, Any]:
    """Each is worked out when it is first wanted: the hot spots need fewer than half."""

    def of(table: str, name: str) -> Any:
        return (listed if table == "instructions" else tables).column(table, name).array

    @cache
    def rows() -> np.ndarray:
        asked = known(_address(samples["code_object"], samples["offset"]), samples["code_object"] == 0)
        return narrowed(
            positions(_address(of("instructions", "code_object"), of("instructions", "offset")), asked)
        )

    def described(name: str) -> Any:
        return take(of("instructions", name), rows())

    launch = cache(
        lambda: narrowed(positions(of("dispatches", "dispatch_id"), known(samples["dispatch_id"])))
    )
    gpu = cache(lambda: narrowed(positions(of("devices", "device"), samples["gpu"])))
    issued = cache(lambda: samples["issued"])

    def kernels() -> Any:
        launched = take(of("dispatches", "kernel"), launch())
        return coalesce(launched, described("kernel")) if launched.isna().any() else launched

    def masks() -> np.ndarray:
        own, default = of("instructions", "wave_size"), of("devices", "wave_size")
        if not ((own == 32).any() or (default == 32).any()):
            return samples["exec_mask"]
        lanes = described("wave_size").to_numpy("int32", na_value=0)
        lanes = np.where(lanes, lanes, take(default, gpu()).to_numpy("int32", na_value=64))
        return np.where(lanes == 32, samples["exec_mask"] & 0xFFFFFFFF, samples["exec_mask"])

    def workgroup(name: str) -> Any:
        on_gfx12 = np.array([*(str(gfx).startswith("gfx12") for gfx in of("devices", "gfx")), False])[gpu()]
        flat = (of("dispatches", "grid_y") * of("dispatches", "grid_z") == 1).to_numpy(bool, na_value=True)
        return known(samples[name], on_gfx12 & np.append(flat, True)[launch()])

    return {
        "dispatch_id": lambda: known(samples["dispatch_id"], launch() < 0),
        "device": lambda: gpus(samples["gpu"]),
        "time_ns": lambda: known(samples["time_ns"]),
        "kernel": kernels,
        "code_object": lambda: known(samples["code_object"]),
        "offset": lambda: samples["offset"],
        **{name: partial(described, name) for name in ("instruction", "file", "line")},
        "exec_mask": masks,
        "active_lanes": lambda: bits_set(masks()),
        "workgroup_x": lambda: samples["workgroup_x"].astype("int64"),
        **{name: partial(workgroup, name) for name in ("workgroup_y", "workgroup_z")},
        "issued": lambda: pd.arrays.BooleanArray(issued() == 1, issued() < 0),
        "instruction_type": lambda: _named(samples["instruction_type"], issued() == 1, _INSTRUCTION_TYPES),
        "stall_reason": lambda: _named(samples["stall_reason"], issued() == 0, _STALL_REASONS),
    }


def _named(values: np.ndarray, meaningful: np.ndarray, names: tuple[str | None, ...]) -> pd.Categorical:
    codes = values * meaningful
    seen = np.bincount(codes).astype(bool)
    every = (*names, *(f"UNKNOWN_{value}" for value in range(len(names), len(seen))))
    return categorical_from_codes(
        codes, (name if used else None for name, used in zip(every, seen, strict=False))
    )


def _code_objects(spool: Spool, wanted: list[int]) -> Iterator[tuple[int, bytes]]:
    for key in wanted:
        with suppress(OSError, ValueError):
            yield key, image_of(spool, key).whole()
