"""Time by kernel."""

from typing import Any

from rocnb.analysis.totals import kernel_totals
from rocnb.tables import Tables

TITLE = "Kernels"
ORDER = 20


def context(tables: Tables, budget: int) -> dict[str, Any] | None:
    if not tables.rows("dispatches"):
        return None
    return {"rows": list(kernel_totals(tables).head(1000).itertuples())}
