"""Host time by range."""

from typing import Any

import numpy as np

from rocnb.analysis.intervals import window
from rocnb.tables import Tables
from rocnb.views.listing import listing, ranges

TITLE = "Ranges"
ORDER = 40


def context(tables: Tables, budget: int) -> dict[str, Any] | None:
    if not tables.rows("ranges"):
        return None
    start, end = window(tables) or (0, 0)
    events = tables.table("ranges", ["name", "duration_ns", "process"])
    # Ranges nest, so their sum is no whole to take a share of.
    wall = (end - start) * max(events["process"].nunique(), 1)
    table = ranges(tables)
    return listing(events, table.assign(share=table["total_ns"].astype("float64") / (wall or np.nan)), budget)
