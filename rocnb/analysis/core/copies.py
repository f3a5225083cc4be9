"""Every copy of a profile, whether a copy engine made it or a kernel of the runtime's."""

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.joins import launch_rows
from rocnb.analysis.core.kinds import Kernel, kernel_kinds
from rocnb.model.arrays import concat, take
from rocnb.model.tables import Tables

_COLUMNS = ["process", "start_ns", "end_ns", "duration_ns", "range", "file", "line", "cell_line", "inferred"]


@once
def all_copies(tables: Tables) -> pd.DataFrame:
    """The rows of `copies`, and then the copy kernels in `dispatches`, for which `kernel` is their row there.

    A copy kernel stays in `dispatches` if it was counted or sampled, or if its size was not recorded.
    """
    copies = tables.table("copies", [*_COLUMNS, "name", "direction", "bytes"])
    rows = np.flatnonzero(kernel_kinds(tables) == Kernel.COPY)
    if not len(rows):
        return copies.assign(kernel=pd.Series(pd.NA, copies.index, "Int64"))
    calls = launch_rows(tables)["dispatches"][rows]
    kernels = tables.take("dispatches", [*_COLUMNS, "kernel"], rows).rename(columns={"kernel": "name"})
    asked = {name: take(tables.column("calls", name), calls) for name in ("direction", "bytes")}
    return concat([copies, kernels.assign(**asked, kernel=pd.array(rows, "Int64"))])
