"""One spool's PC samples, resolved to instructions and source while their code is still at hand."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd

from rocnb.columns import coded, lazy, overlaid, positions, renamed, stacked, take
from rocnb.recording import rocm
from rocnb.recording.demangle import demangle
from rocnb.recording.events import gpus, known
from rocnb.recording.spool import Spool
from rocnb.recording.symbols import resolve
from rocnb.tables import Tables

# The SDK's enumerations, in order from zero.
_INSTRUCTION_TYPES = (
    *(None, "VALU", "MATRIX", "SCALAR", "TEX", "LDS", "LDS_DIRECT", "FLAT", "EXPORT", "MESSAGE", "BARRIER"),
    *("BRANCH_NOT_TAKEN", "BRANCH_TAKEN", "JUMP", "OTHER", "NO_INST", "DUAL_VALU"),
)
_STALL_REASONS = (
    *(None, "NO_INSTRUCTION_AVAILABLE", "ALU_DEPENDENCY", "WAITCNT", "INTERNAL_INSTRUCTION", "BARRIER_WAIT"),
    *("ARBITER_NOT_WIN", "ARBITER_WIN_EX_STALL", "OTHER_WAIT", "SLEEP_WAIT"),
)


def with_samples(tables: Tables, spool: Spool) -> Tables:
    records = spool.records["SAMPLE"]
    if not len(records):
        return tables
    process = np.int32(spool.header.pid)
    address_of_sample, first_samples = _distinct_addresses(records)
    addresses = records[first_samples]
    located = addresses[addresses["code_object"] != 0]
    found = resolve(
        dict(_code_objects(spool, np.unique(located["code_object"]).tolist())),
        pd.DataFrame({"code_object": located["code_object"].astype("int64"), "offset": located["offset"]}),
        rocm.find(rocm.COMGR),
    )
    instructions = found.instructions.assign(
        process=process, kernel=renamed(found.instructions["kernel"].astype("category"), demangle)
    )
    listed = Tables({"instructions": instructions}).instructions
    rows = positions(
        _address(listed["code_object"].to_numpy("int64"), listed["offset"].to_numpy("uint64")),
        known(_address(addresses["code_object"], addresses["offset"]), addresses["code_object"] == 0),
    )[address_of_sample]
    samples = lazy(len(records), {"process": process, **_columns(tables, records, listed, rows)})
    sources = stacked([tables.sources, Tables({"sources": found.sources.assign(process=process)}).sources])
    return tables.replace(
        None,
        found.notices,
        samples=samples,
        instructions=listed,
        sources=sources.drop_duplicates(["file", "line"]),
    )


def _address(code_object: np.ndarray, offset: np.ndarray) -> np.ndarray:
    return code_object.astype("int64") << 40 ^ offset.astype("int64")


def _distinct_addresses(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, distinct = pd.factorize(_address(records["code_object"], records["offset"]))
    first = np.empty(len(distinct), np.intp)
    first[codes] = np.arange(len(codes))
    return codes, first


def _columns(
    tables: Tables, records: np.ndarray, listed: pd.DataFrame, rows: np.ndarray
) -> dict[str, object]:
    """Each is worked out when it is first wanted: the hot spots need fewer than half."""
    dispatches = tables.table("dispatches", ["dispatch_id", "kernel", "grid_y", "grid_z"])
    devices = tables.devices
    launch = cache(lambda: positions(dispatches["dispatch_id"], known(records["dispatch_id"])))
    gpu = cache(lambda: positions(devices["device"], records["gpu"]))
    issued = cache(records["issued"].copy)

    def kernels() -> Any:
        launched = take(dispatches["kernel"], launch())
        return overlaid(launched, take(listed["kernel"], rows)) if launched.isna().any() else launched

    @cache
    def masks() -> np.ndarray:
        if 32 not in {*listed["wave_size"].dropna().unique(), *devices["wave_size"].dropna()}:
            return records["exec_mask"].copy()
        lanes = take(listed["wave_size"].astype("Int32"), rows).fillna(take(devices["wave_size"], gpu()))
        narrow = lanes.to_numpy("int32", na_value=64) == 32
        return np.where(narrow, records["exec_mask"] & 0xFFFFFFFF, records["exec_mask"])

    def active_lanes() -> np.ndarray:
        codes, distinct = pd.factorize(masks())
        return np.unpackbits(distinct.view(np.uint8)).reshape(-1, 64).sum(1, np.int32)[codes]

    def workgroup(name: str) -> Any:
        on_gfx12 = np.append(devices["gfx"].astype(str).str.startswith("gfx12").to_numpy(bool), False)[gpu()]
        one_dimensional = (dispatches["grid_y"] * dispatches["grid_z"] == 1).to_numpy(bool, na_value=True)
        return known(records[name], on_gfx12 & np.append(one_dimensional, True)[launch()])

    return {
        "dispatch_id": lambda: known(records["dispatch_id"], launch() < 0),
        "device": lambda: gpus(records["gpu"]),
        "time_ns": lambda: known(records["time_ns"]),
        "kernel": kernels,
        "code_object": lambda: known(records["code_object"].copy()),
        "offset": records["offset"].copy,
        **{name: partial(take, listed[name], rows) for name in ("instruction", "file", "line")},
        "exec_mask": masks,
        "active_lanes": active_lanes,
        "workgroup_x": lambda: records["workgroup_x"].astype("int64"),
        **{name: partial(workgroup, name) for name in ("workgroup_y", "workgroup_z")},
        "issued": lambda: pd.arrays.BooleanArray(issued() == 1, issued() < 0),
        "instruction_type": lambda: _named(records["instruction_type"], issued() == 1, _INSTRUCTION_TYPES),
        "stall_reason": lambda: _named(records["stall_reason"], issued() == 0, _STALL_REASONS),
    }


def _named(values: np.ndarray, meaningful: np.ndarray, names: tuple[str | None, ...]) -> pd.Categorical:
    codes = values * meaningful
    seen = np.bincount(codes).astype(bool)
    every = (*names, *(f"UNKNOWN_{value}" for value in range(len(names), len(seen))))
    return coded(codes, (name if used else None for name, used in zip(every, seen, strict=False)))


def _code_objects(spool: Spool, wanted: list[int]) -> Iterator[tuple[int, bytes]]:
    """Those loaded from memory were copied beside the spool. The others are still in their files."""
    for key in wanted:
        copy = Path(f"{spool.path}.{key}")
        uri = urlsplit(spool.facts["code_object"].get(key, {}).get("uri") or "")
        with suppress(OSError, ValueError):
            if copy.exists():
                yield key, copy.read_bytes()
            elif uri.scheme == "file" and _is_as_loaded(path := Path(unquote(uri.path)), spool, key):
                place = {name: int(values[0], 0) for name, values in parse_qs(uri.fragment).items()}
                with path.open("rb") as file:
                    file.seek(place.get("offset", 0))
                    yield key, file.read(place.get("size", -1))


def _is_as_loaded(path: Path, spool: Spool, key: int) -> bool:
    loaded_ns = spool.facts["code_object"][key].get("time_ns", 0) + spool.header.epoch_offset_ns
    return path.is_file() and path.stat().st_mtime_ns <= loaded_ns
