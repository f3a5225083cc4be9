"""One spool's PC samples, resolved to instructions and source while their code is still at hand."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd

from rocnb.columns import coded, frame, overlaid, positions, renamed, stacked, take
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
_BITS_IN_16 = (
    np.unpackbits(np.arange(1 << 16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16).sum(1, np.uint8)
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
    samples = frame(len(records), {"process": process, **_columns(tables, records, listed, rows)})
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
    dispatches = tables.table("dispatches", ["dispatch_id", "kernel", "grid_y", "grid_z"])
    launch = positions(dispatches["dispatch_id"], known(records["dispatch_id"]))
    devices = tables.devices
    gpu = positions(devices["device"], records["gpu"])
    lanes = take(listed["wave_size"].astype("Int32"), rows).fillna(take(devices["wave_size"], gpu))
    masks = np.where(
        lanes.to_numpy("int32", na_value=64) == 32, records["exec_mask"] & 0xFFFFFFFF, records["exec_mask"]
    )
    on_gfx12 = np.append(devices["gfx"].astype(str).str.startswith("gfx12").to_numpy(bool), False)[gpu]
    one_dimensional = (dispatches["grid_y"] * dispatches["grid_z"] == 1).to_numpy(bool, na_value=True)
    garbage = on_gfx12 & np.append(one_dimensional, True)[launch]
    issued = records["issued"]
    return {
        "dispatch_id": known(records["dispatch_id"], launch < 0),
        "device": gpus(records["gpu"]),
        "time_ns": known(records["time_ns"]),
        "kernel": overlaid(take(dispatches["kernel"], launch), take(listed["kernel"], rows)),
        "code_object": known(records["code_object"]),
        "offset": records["offset"].copy(),
        **{name: take(listed[name], rows) for name in ("instruction", "file", "line")},
        "exec_mask": masks,
        "active_lanes": _BITS_IN_16[masks.view(np.uint16)].reshape(-1, 4).sum(1, np.int32),
        "workgroup_x": records["workgroup_x"].astype("int64"),
        **{name: known(records[name], garbage) for name in ("workgroup_y", "workgroup_z")},
        "issued": pd.arrays.BooleanArray(issued == 1, issued < 0),
        "instruction_type": _named(records["instruction_type"], issued == 1, _INSTRUCTION_TYPES),
        "stall_reason": _named(records["stall_reason"], issued == 0, _STALL_REASONS),
    }


def _named(values: np.ndarray, meaningful: np.ndarray, names: tuple[str | None, ...]) -> pd.Categorical:
    codes, distinct = pd.factorize(np.where(meaningful, values, 0))
    return coded(codes, (names[value] if value < len(names) else f"UNKNOWN_{value}" for value in distinct))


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
