"""The kinds of GPU in a profile, each with the figures that formulas need."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.metrics.architectures import DEVICE_FACTS, bare, product, terms
from rocnb.metrics.evaluation import evaluate
from rocnb.metrics.formulas import Expander, Formula
from rocnb.model.compact import index_type
from rocnb.model.tables import Tables

_PARTITIONS = {"NPS2": 2, "NPS4": 4, "NPS8": 8}


@dataclass
class Gpu:
    """Devices that agree in every figure, so that their counters can be added."""

    gfx: str
    label: str
    level: str | None
    partition: str
    terms: dict[str, str | float]
    devices: list[int]
    data_sheet: str = ""  # the product whose published figure `memory_peak` is

    def figure(self, formula: str) -> float:
        """The value of a formula without counters; NaN if the profile lacks a part of it."""
        return constant(Expander(self.terms, lambda _: None)(formula))

    def has_source(self, formula: str) -> bool:
        """Whether a device that gave all of its own figures would give this formula a value."""
        return not math.isnan(evaluate(Expander(self.terms, lambda _: None)(formula), lambda _: 1.0))


def constant(formula: Formula) -> float:
    with np.errstate(all="ignore"):
        return float(evaluate(formula, lambda _: math.nan))


@once
def gpus(tables: Tables) -> tuple[list[Gpu], np.ndarray]:
    """The kinds, and each dispatch's position among them. The last kind is for an unknown device."""
    kinds: list[Gpu] = []
    devices = tables.table("devices")
    for row in zip(*(column.tolist() for _, column in devices.items()), strict=True):
        device = dict(zip(devices, row, strict=True))
        gpu = _describe({str(key): value for key, value in device.items() if not pd.isna(value)})
        same = next((kind for kind in kinds if _facts(kind) == _facts(gpu)), None)
        if same:
            same.devices += gpu.devices
        else:
            if any(kind.label == gpu.label for kind in kinds):
                gpu.label += f" (device {gpu.devices[0]})"
            kinds.append(gpu)
    used = tables.column("dispatches", "device").to_numpy("int64", na_value=-1)
    positions = np.full(len(used), len(kinds), index_type(len(kinds)))
    if len(kinds) == 1:
        positions[used == -1] = 0
    for position, kind in enumerate(kinds):
        positions[np.isin(used, kind.devices)] = position
    return [*kinds, _describe({})], positions


def _facts(gpu: Gpu) -> tuple[Any, ...]:
    return gpu.gfx, gpu.level, gpu.terms


def _describe(device: dict[str, Any]) -> Gpu:
    gfx = bare(device.get("gfx", ""))
    known = dict(terms(gfx))
    # A source that could not read a figure often writes zero.
    measured = (name for name in device if name.startswith("measured_"))
    known |= {name: float(device[name]) for name in (*DEVICE_FACTS, *known, *measured) if device.get(name)}
    known["memory_partitions"] = _PARTITIONS.get(str(device.get("memory_partition")).upper(), 1)
    partition = "/".join(device[key] for key in ("compute_partition", "memory_partition") if key in device)
    devices = [int(device.get("device", -1))]
    gpu = Gpu(gfx, gfx or "unknown GPU", device.get("performance_level"), partition, known, devices)
    # rocprofv3's CSV has no memory clock. A partition, having fewer compute units, is not the whole product.
    sheet = product(device)
    if sheet and sheet["compute_units"] == device.get("compute_units") and not gpu.figure("memory_peak") > 0:
        known["memory_peak"], gpu.data_sheet = sheet["gb_per_s"], sheet["name"]
    return gpu
