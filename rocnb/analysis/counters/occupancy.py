"""How many waves of each dispatch fit on a compute unit, and what runs out first. Needs no counters."""

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.counters.devices import Gpu, gpus
from rocnb.metrics.architectures import family
from rocnb.model.arrays import lazy
from rocnb.model.compact import narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables

# Where two allow the same number of waves, the earlier is named.
_RESOURCES = {
    "max_waves_per_cu": "wave slots",
    "workgroup_limit": "workgroup size",
    "vgpr_limit": "vector registers",
    "lds_limit": "LDS",
    "sgpr_limit": "scalar registers",
}
_AMOUNTS = ["vgprs", "agprs", "sgprs", "lds_bytes", "reserved_vgprs"]
_DECIDING = [
    "device",
    "scratch_bytes",
    *_AMOUNTS,
    *(f"{size}_{axis}" for size in ("grid", "workgroup") for axis in "xyz"),
]
_LOW_OCCUPANCY = 0.25
_WITH_ACCUMULATION = "vector and accumulation registers"
LIMITS = (*_RESOURCES.values(), _WITH_ACCUMULATION)


@once
def launch_kinds(tables: Tables) -> tuple[np.ndarray, Tables]:
    """A number for each dispatch, and one dispatch for each number that stands for the others here."""
    tables.prefetch("dispatches", _DECIDING)
    numbers, firsts = distinct_rows(tables.column("dispatches", name).array for name in _DECIDING)
    examples = tables.arrays("dispatches", _DECIDING, firsts)
    return narrowed(numbers), Tables(
        {"dispatches": lazy(len(firsts), examples), "devices": tables.table("devices")}
    )


@once
def occupancy(tables: Tables) -> pd.DataFrame:
    """One row for each row of `dispatches`, missing where its resources or its GPU are unknown.

    `waves_per_cu` of `max_waves_per_cu` fit, which is the share `occupancy`, and `limit` names the
    resource. `vgpr_limit`, `sgpr_limit`, `lds_limit` and `workgroup_limit` are what each alone allows.
    """
    resources = tables.table("dispatches", _AMOUNTS)
    columns = {str(name): resources[name].to_numpy("float64", na_value=np.nan) for name in resources}
    columns["workgroup"] = work_items(tables, "workgroup")
    allowed = np.full((len(_RESOURCES), tables.rows("dispatches")), np.nan)
    kinds, positions = gpus(tables)
    for position, gpu in enumerate(kinds):
        rows = np.flatnonzero(positions == position)
        if len(rows) and family(gpu.gfx) != "any":
            with np.errstate(all="ignore"):
                allowed[:, rows] = _allowed(gpu, **{name: values[rows] for name, values in columns.items()})
    waves = allowed.min(axis=0)
    limit = np.where(np.isnan(waves), -1, allowed.argmin(axis=0))
    limit[(limit == LIMITS.index("vector registers")) & (columns["agprs"] > 0)] = len(_RESOURCES)
    table = {
        "waves_per_cu": waves,
        "occupancy": waves / allowed[0],
        **dict(zip(_RESOURCES, allowed, strict=True)),
    }
    return pd.DataFrame({**table, "limit": pd.Categorical.from_codes(limit, pd.Index(LIMITS))}, copy=False)


@once
def low_occupancy(tables: Tables) -> np.ndarray:
    """For each dispatch, whether few of its waves fit while more are waiting to start."""
    fits = occupancy(tables)
    waves = work_items(tables, "grid") / _of_gpu(tables, "wave_size")
    waiting = waves > _of_gpu(tables, "compute_units") * fits["waves_per_cu"].to_numpy()
    return waiting & (fits["occupancy"].to_numpy() <= _LOW_OCCUPANCY)


@once
def workgroups(tables: Tables) -> np.ndarray:
    """For each dispatch, or NaN where its shape is unknown."""
    sizes = zip(_axes(tables, "grid"), _axes(tables, "workgroup"), strict=True)
    return np.prod([np.ceil(grid / np.where(width > 0, width, np.nan)) for grid, width in sizes], axis=0)


@once
def small_grids(tables: Tables) -> np.ndarray:
    """For each dispatch, whether its workgroups leave over half of the compute units with nothing to do."""
    launched = workgroups(tables)
    return (launched > 0) & (2 * launched < _of_gpu(tables, "compute_units"))


def _of_gpu(tables: Tables, figure: str) -> np.ndarray:
    kinds, positions = gpus(tables)
    return np.array([gpu.figure(figure) for gpu in kinds])[positions]


def work_items(tables: Tables, shape: str) -> np.ndarray:
    """The size of each dispatch's `grid` or `workgroup`. Some sources give only that, along x."""
    x, y, z = _axes(tables, shape)
    return x * y * z


def _axes(tables: Tables, shape: str) -> list[np.ndarray]:
    columns = tables.table("dispatches", [f"{shape}_{axis}" for axis in "xyz"])
    return [
        columns[name].to_numpy("float64", na_value=1 if at else np.nan) for at, name in enumerate(columns)
    ]


def _allowed(
    gpu: Gpu,
    vgprs: np.ndarray,
    agprs: np.ndarray,
    sgprs: np.ndarray,
    lds_bytes: np.ndarray,
    reserved_vgprs: np.ndarray,
    workgroup: np.ndarray,
) -> np.ndarray:
    """Waves for each compute unit, in the order of `_RESOURCES`. On RDNA two units share a workgroup."""
    figure = gpu.figure
    units, most = figure("cus_per_workgroup"), figure("max_waves_per_cu")
    simds = units * figure("simds_per_cu")
    waves = np.ceil(workgroup / figure("wave_size"))

    def rounded_up(amount: np.ndarray, granule: float) -> np.ndarray:
        return np.ceil(amount / granule) * granule

    def per_cu(workgroups: np.ndarray) -> np.ndarray:
        return np.minimum(workgroups * waves / units, most)

    def by_registers(file: float, used: np.ndarray) -> np.ndarray:
        return per_cu(np.floor(np.floor(file / used) * simds / waves))

    agprs = np.nan_to_num(agprs)
    vector = rounded_up(vgprs, 4) + agprs if figure("agprs_share_vgprs") else np.maximum(vgprs, agprs)
    barriers = np.where(waves > 1, units * figure("barriers_per_cu"), np.inf)
    slots = np.full(len(waves), most)
    scalar_file = figure("sgprs_per_simd")
    scalar = rounded_up(sgprs, figure("sgpr_granule")) + figure("trap_handler_sgprs")
    allowed = np.stack(
        [
            slots,
            per_cu(np.minimum(np.floor(units * most / waves), barriers)),
            by_registers(figure("vgprs_per_simd"), rounded_up(vector, figure("vgpr_granule"))),
            per_cu(np.floor(units * figure("lds_bytes") / rounded_up(lds_bytes, figure("lds_granule")))),
            slots if np.isnan(scalar_file) else by_registers(scalar_file, scalar),
        ]
    )
    # The compiler reserves registers beyond those in use, to enforce waves_per_eu or to match the LDS limit.
    reserved = by_registers(figure("vgprs_per_simd"), rounded_up(reserved_vgprs, figure("vgpr_granule")))
    np.copyto(allowed[list(_RESOURCES).index("vgpr_limit")], reserved, where=reserved < allowed.min(axis=0))
    return allowed
