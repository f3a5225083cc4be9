"""What a group of launches takes of a compute unit."""

from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.counters.occupancy import occupancy
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables

AMOUNTS = ["vgprs", "agprs", "sgprs", "lds_bytes", "scratch_bytes", "vgpr_spills", "sgpr_spills"]
COLUMNS = [*AMOUNTS, "occupancy", "limited_by"]
_FOR_OCCUPANCY = ["reserved_vgprs", "workgroup_x", "workgroup_y", "workgroup_z", "device"]


def resources(tables: Tables, groups: np.ndarray, firsts: np.ndarray) -> pd.DataFrame:
    """A row for each group, given each dispatch's group and each group's first dispatch.

    A value on which the launches of a group differ is missing, since a mean would describe none of them.
    """
    names = [*AMOUNTS, *_FOR_OCCUPANCY]
    tables.prefetch("dispatches", names)
    varying = [name for name in names if _varies(tables.column("dispatches", name).array, groups, firsts)]
    columns = (tables.column("dispatches", name).array for name in varying)
    examples = distinct_rows(chain([groups], columns))[1] if varying else firsts
    kinds = tables.take("dispatches", names, examples).reset_index(drop=True)
    fits = occupancy(Tables({"dispatches": kinds, "devices": tables.loader("devices")}))
    kinds = kinds[AMOUNTS].assign(occupancy=fits["occupancy"], limited_by=fits["limit"].astype(object))
    by_group = kinds.groupby(groups[examples])
    return by_group.first().where(by_group.nunique(dropna=False) == 1).reset_index(drop=True)


def _varies(column: Any, groups: np.ndarray, firsts: np.ndarray) -> bool:
    if column.isna().all():
        return False
    values = column.to_numpy("int32", na_value=-1)
    return bool((values[firsts][groups] != values).any())
