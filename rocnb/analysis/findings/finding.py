"""What a rule reports, and how it says where."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.intervals import groups, integers
from rocnb.model.tables import Tables

US, MS = 1_000, 1_000_000
LEAST_SHARE = 0.05  # of the wall time, or for a finding about one kernel, of all kernel time
LEAST_SAVING_NS = 200 * US  # for findings about the host, whose times vary by about as much
REPEATED = 5


class Finding(NamedTuple):
    rule: str
    title: str
    saving_ns: int | None  # the most that fixing it could save; None where nothing was timed
    evidence: str
    advice: str
    kernel: str | None = None
    file: str | None = None
    line: int | None = None
    range: str | None = None
    process: int | None = None
    device: int | None = None
    start_ns: int | None = None  # an example to look at in the timeline
    end_ns: int | None = None


def place(tables: Tables, table: str, row: int, /, **instead: Any) -> dict[str, Any]:
    """The fields of a `Finding` that point at one event."""
    events = tables.arrays(table, ["file", "line", "range", "process", "start_ns", "end_ns"], [row])
    values = {name: column[0] for name, column in events.items()}
    return {str(name): None if pd.isna(value) else value for name, value in values.items()} | instead


def name_of(tables: Tables, table: str, row: int) -> str:
    name = tables.column(table, "name").iat[row]
    return "(unnamed)" if pd.isna(name) else str(name)


def site_keys(tables: Tables, table: str, rows: np.ndarray) -> np.ndarray:
    """Equal for events from one line of code or, where no line is known, from ranges of one name."""
    events = tables.arrays(table, ["file", "line", "range"], rows)
    lines = integers(events["line"])
    files, ranges = (events[name].codes.astype(np.int64) for name in ("file", "range"))
    return np.where(lines > 0, (files + 1) << 32 | lines, -2 - ranges)


def costly_sites(keys: np.ndarray, costs: np.ndarray, least: float) -> Iterator[np.ndarray]:
    """The places in `keys` of each key that repeats and whose costs reach `least`, dearest event first."""
    if costs.sum() < least:
        return
    numbers = pd.factorize(keys)[0]
    dear = (np.bincount(numbers, costs) >= least) & (np.bincount(numbers) >= REPEATED)
    places = np.flatnonzero(dear[numbers])
    for part in groups(numbers[places]).values():
        yield places[part][np.argsort(-costs[places[part]], kind="stable")]
