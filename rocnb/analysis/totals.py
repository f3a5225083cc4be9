"""Count, total and spread of durations, by name."""

import numpy as np
import pandas as pd

from rocnb.tables import Tables


def kernel_totals(tables: Tables) -> pd.DataFrame:
    return totals(tables.table("dispatches", ["kernel", "duration_ns"]), "kernel")


def totals(events: pd.DataFrame, by: str) -> pd.DataFrame:
    """One row for each value of the text column `by`, largest total first. Untimed events only count."""
    names = events[by].cat.categories
    codes = events[by].cat.codes.to_numpy()
    timed = events["duration_ns"].notna().to_numpy()
    durations = events["duration_ns"].to_numpy("int64", na_value=0)
    # Code -1, an event with no name, becomes group 0.
    calls = np.bincount(codes.astype(np.intp) + 1, minlength=len(names) + 1)
    if not timed.all():
        codes, durations = codes[timed], durations[timed]
    grouped = pd.Series(durations, copy=False).groupby(codes, sort=False)
    spread = grouped.agg(["sum", "mean", "median", "min", "max", "std"])
    whole = dict.fromkeys(["sum", "min", "max"], "Int64")
    used = np.flatnonzero(calls) - 1
    table = spread.astype(whole).reindex(used).rename(columns={"sum": "total"}).add_suffix("_ns")
    table.insert(0, by, names.take(used, allow_fill=True, fill_value=np.nan) if len(names) else None)
    table.insert(1, "calls", calls[used + 1])
    table["share"] = table["total_ns"].astype("float64") / (table["total_ns"].sum() or np.nan)
    return table.sort_values(["total_ns", "calls", by], ascending=[False, False, True], ignore_index=True)
