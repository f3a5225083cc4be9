"""Where in a kernel the PC samples fell, and why waves stalled there."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.sampled_code import listing, sites, waits
from rocnb.errors import Error
from rocnb.tables import Tables

STALLS = {
    "WAITCNT": "waiting for memory",
    "ALU_DEPENDENCY": "waiting for an earlier instruction's result",
    "BARRIER_WAIT": "waiting at a barrier for other waves",
    "NO_INSTRUCTION_AVAILABLE": "waiting for instructions to be fetched",
    "ARBITER_NOT_WIN": "ready, but another wave had the turn",
    "ARBITER_WIN_EX_STALL": "ready, but the execution unit was full",
    "INTERNAL_INSTRUCTION": "in a no-op or other internal instruction",
    "SLEEP_WAIT": "asleep",
    "OTHER_WAIT": "waiting for something else, such as a page fault",
    "NONE": "no reason given",
}
_Z = 1.959964  # for 95%
_OWN_LINE = {"own_file": "file", "own_line": "line"}


class Coverage(NamedTuple):
    """How many samples there are, and how many say less than they might."""

    samples: int
    invalid: int | None  # dropped before they reached the table, so not among `samples`
    unattributed: int  # with no kernel, or in unknown code
    stochastic: bool


def hotspots(tables: Tables, by: str = "line") -> pd.DataFrame:
    """Shares are of all valid samples: those of no known kernel or line have rows with that value missing."""
    if by not in ("line", "instruction", "kernel"):
        raise Error(f"Hot spots are by 'line', 'instruction' or 'kernel', not by {by!r}.")
    sampled = sites(tables)
    if by == "kernel":
        table = summed(sampled, ["kernel"])
    elif by == "line":
        table = summed(sampled, ["kernel", "own_file", "own_line", "source"], ["executions"])
        table = _with_executions(table.rename(columns=_OWN_LINE))
    else:
        table = _by_instruction(tables, sampled)
    return table.sort_values("samples", ascending=False, kind="stable", ignore_index=True)


def coverage(tables: Tables) -> Coverage:
    sampled = sites(tables)
    unknown_code = sampled["code_object"].isna() & sampled["instruction"].isna()
    # A file of samples alone names no kernels, which is not the samples' fault.
    no_kernel = sampled["kernel"].isna() & (sampled["kernel"].notna().any() or tables.rows("dispatches") > 0)
    return Coverage(
        samples=int(sampled["samples"].sum()),
        invalid=tables.meta.details.get("pc_sampling", {}).get("invalid"),
        unattributed=int(sampled["samples"][unknown_code | no_kernel].sum()),
        stochastic=bool(sampled["issued"].any() or sampled["stalled"].any()),
    )


def summed(sampled: pd.DataFrame, keys: list[str], kept: list[str] | None = None) -> pd.DataFrame:
    """Adds up rows of `sites` by `keys`, with shares of them all and the first value of each of `kept`."""
    reasons = [name for name in sampled if str(name).startswith("stalled_")]
    groups = sampled.groupby(keys, dropna=False)
    sums = groups[["samples", "lanes", "samples_with_lanes", "issued", "stalled", *reasons]].sum()
    table = sums.index.to_frame(index=False)
    sums = sums.reset_index(drop=True)
    if kept:
        table[kept] = groups[kept].first().reset_index(drop=True)
    total = sums["samples"].sum()
    table["samples"] = sums["samples"]
    table["share"] = sums["samples"] / total
    table["share_low"], table["share_high"] = _wilson(sums["samples"], total)
    table["active_lanes"] = sums["lanes"] / sums["samples_with_lanes"]
    known = sums["issued"] + sums["stalled"] > 0
    table[["issued", "stalled"]] = sums[["issued", "stalled"]].astype("Int64").where(known)
    table["stall"] = None
    if reasons:
        commonest = sums[reasons].idxmax(axis=1).map(stall_in_words)
        table["stall"] = commonest.where(sums[reasons].any(axis=1))
        table[reasons] = sums[reasons].astype("Int64").where(known)
    return table


def stall_in_words(column: str) -> str:
    """From the name of a `stalled_` column."""
    reason = column.removeprefix("stalled_")
    return STALLS.get(reason.upper(), reason.replace("_", " "))


def _wilson(hits: pd.Series, total: int) -> tuple[pd.Series, pd.Series]:
    middle = (hits + _Z**2 / 2) / (total + _Z**2)
    half = _Z * np.sqrt(hits * (total - hits) / total + _Z**2 / 4) / (total + _Z**2)
    return (middle - half).clip(upper=hits / total), (middle + half).where(hits < total, 1.0)


def _with_executions(table: pd.DataFrame) -> pd.DataFrame:
    executions = table.pop("executions")
    if executions.notna().any():
        after = list(table).index("share_high") + 1
        table.insert(after, "executions", executions)
        ran = executions.to_numpy("float64", na_value=np.nan)
        # A count is of every kernel that has the line, so it is set against all their samples.
        samples = table.groupby(["file", "line"], dropna=False)["samples"].transform("sum")
        table.insert(after + 1, "samples_per_execution", samples / np.where(ran > 0, ran, np.nan))
    return table


def _by_instruction(tables: Tables, sampled: pd.DataFrame) -> pd.DataFrame:
    keys = ["kernel", "row", "offset", "instruction", "file", "line", "inlined_at"]
    table = summed(sampled, keys, ["process", "code_object"])
    code = listing(tables)
    offsets, texts = code["offset"].tolist(), code["instruction"].tolist()
    awaited = {
        wait: "; ".join(f"{offsets[row]:#x} {texts[row]}" for row in rows)
        for wait, rows in waits(tables).items()
        if rows
    }
    table["waits_for"] = pd.Series([awaited.get(row) for row in table.pop("row")], dtype=object)
    return table
