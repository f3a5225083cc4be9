"""Collectives by kind, group and message size, with the bandwidth that they reached."""

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.intervals import groups
from rocnb.analysis.distributed.launches import communication
from rocnb.analysis.distributed.participants import participants
from rocnb.analysis.distributed.ranks import ALONE, SERIALIZED, UNMATCHED, is_matched, job
from rocnb.model.arrays import plain, positions, take
from rocnb.model.compact import index_type
from rocnb.model.tables import Tables

# What RCCL's own model takes one xGMI link to carry each way, in src/graph/topo.h.
_LINK_BYTES_PER_S = {"gfx908": 24e9, "gfx90a": 36e9, "gfx942": 48e9, "gfx950": 48e9}
_FULL_MESH = ("gfx942", "gfx950")
_MESH_SIZE = 8
# How often a message's bytes cross a link, times (n - 1) / n, as rccl-tests has it. Others cross once.
_CROSSINGS = {"allreduce": 2, "allgather": 1, "reduce_scatter": 1, "alltoall": 1, "gather": 1, "scatter": 1}
_PART_OF_GROUP = (
    "Some ranks of its group are not in the profile, so waiting for them counts as transfer. "
    "The bandwidth is at least this."
)
_ALIKE = ["collective", "group", "group_ranks", "bytes"]
_COLUMNS = ["collective", "group", "ranks", "bytes", "calls", "total_ns", "transfer_ns", "wait_ns"]


def collectives(tables: Tables) -> pd.DataFrame:
    """Largest `total_ns` first. Calls and times are totals over the ranks in the profile."""
    return _collectives(tables)[0].copy()


def collective_rows(tables: Tables) -> np.ndarray:
    """For each dispatch, its row in `collectives`, or -1."""
    return _collectives(tables)[1]


@once
def _collectives(tables: Tables) -> tuple[pd.DataFrame, np.ndarray]:
    launches = _launches(tables)
    alike = launches.groupby(_ALIKE, observed=True, dropna=False)
    table = alike.agg(
        ranks=("ranks", "median"),
        calls=("total_ns", "size"),
        total_ns=("total_ns", "sum"),
        transfer_ns=("transfer_ns", "sum"),
        matched=("matched", "all"),
        gfx=("gfx", "first"),
        hosts=("host", "nunique"),
    ).reset_index()
    for name in ("collective", "group"):
        table[name] = pd.Series(plain(table[name].array), dtype=object)
    table = table.astype({"total_ns": "Int64", "transfer_ns": "Int64"})
    ranks = table["ranks"].astype("float64").round()
    table["ranks"] = ranks.astype("Int64")
    crossings = (table["collective"].map(_CROSSINGS).astype("float64") * (ranks - 1) / ranks).where(
        table["collective"].isin(_CROSSINGS), 1
    )
    moved = table["bytes"].astype("float64") * table["calls"] * crossings
    table["bus_bytes_per_s"] = 1e9 * moved / table["transfer_ns"].astype("float64")
    in_mesh = table["gfx"].isin(_FULL_MESH) & (ranks <= _MESH_SIZE) & (table["hosts"] <= 1)
    links = (ranks - 1).where(in_mesh & table["collective"].isin(_CROSSINGS), 1).where(moved.notna())
    table["link_bytes_per_s"] = table["gfx"].astype(object).map(_LINK_BYTES_PER_S).astype("float64") * links
    table["transfer_ns"] = table["transfer_ns"].where(table["matched"])
    table["wait_ns"] = table["total_ns"] - table["transfer_ns"]
    why = SERIALIZED if job(tables).serialized else ALONE if len(job(tables).ranks) == 1 else UNMATCHED
    table["note"] = np.where(table["matched"], None, f"{why} The bandwidth is at least this.")  # type: ignore[call-overload]
    table.loc[table["matched"] & (ranks > len(job(tables).ranks)), "note"] = _PART_OF_GROUP
    table = table.sort_values("total_ns", ascending=False, kind="stable")
    rows = np.full(tables.rows("dispatches"), -1, index_type(len(table)))
    rows[launches.index] = np.argsort(table.index.to_numpy())[alike.ngroup().to_numpy()]
    return table[[*_COLUMNS, "bus_bytes_per_s", "link_bytes_per_s", "note"]].reset_index(drop=True), rows


def _launches(tables: Tables) -> pd.DataFrame:
    whole, listed = job(tables), participants(tables)
    matching = whole.matching
    rows = np.concatenate([np.empty(0, np.intp), *(listed[at].rows for at in whole.order)])
    found = communication(tables).iloc[rows].rename(columns={"message_bytes": "bytes"})
    matched = np.zeros(len(rows), bool)
    for at, own in groups(matching.rank).items():
        matched[own] = is_matched(whole, at, own)
    durations = matching.ends - matching.starts
    devices = tables.table("devices", ["device", "gfx"])
    seen = pd.Series(matching.members, found.index, "Int64").where(matched & (matching.members > 1))
    return found.assign(
        ranks=found["group_size"].fillna(seen),
        total_ns=durations,
        transfer_ns=np.where(matched, matching.transfer_ns, durations),
        matched=matched,
        gfx=take(devices["gfx"], positions(devices["device"], found["device"])),
        host=pd.factorize(np.array([each.host for each in whole.ranks], object))[0][matching.rank],
    )
