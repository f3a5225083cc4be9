"""Host and GPU time by range: the user's own, and the operators and modules of a framework."""

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.joins import NO_ROW, launch_rows, range_rows, sums
from rocnb.analysis.core.kinds import call_kinds, codes
from rocnb.analysis.core.range_work import labels, of_kind, range_tree
from rocnb.model.arrays import categorical_from_codes, take
from rocnb.model.context import in_context
from rocnb.model.hip_api import Call
from rocnb.model.names import named
from rocnb.model.tables import Tables

FRAMEWORK_KINDS = ("operator", "module", "compiled", "triton")
OUTSIDE, REPLAYED, UNLAUNCHED = "(outside any operator)", "(replayed from a graph)", "(launch not recorded)"
UNTIED = (OUTSIDE, REPLAYED, UNLAUNCHED)


def operators(tables: Tables) -> pd.DataFrame:
    """One row for each operator, most GPU time of its own first. Other kernels have a row for each reason."""
    chosen, owners = of_kind(tables, *FRAMEWORK_KINDS), _owners(tables)
    chosen = chosen & (~in_context(tables) | (range_tree(tables).launches > 0))
    totals = range_totals(tables, chosen, owners).rename(columns={"range": "operator"})
    rest = untied_totals(tables, owners == NO_ROW)
    unknown = (totals["launches"] == 0).fillna(False) & ~totals["operator"].isin(_traced_operators(tables))
    totals.loc[unknown, ["gpu_ns", "self_gpu_ns", "launches", "median_gpu_ns"]] = pd.NA
    if len(rest):
        rest = rest.assign(kind="untied", self_gpu_ns=rest["gpu_ns"])
        totals = pd.concat([totals.astype({"calls": "Int64"}), rest], ignore_index=True)
    return totals.sort_values(["self_gpu_ns", "gpu_ns", "host_ns"], ascending=False, ignore_index=True)


def _traced_operators(tables: Tables) -> pd.Index:
    """Those that truly launched nothing if no kernel is tied to them."""
    places, names = labels(tables)
    if tables.rows("dispatches") and (why_untied(tables) == UNTIED.index(UNLAUNCHED)).all():
        return names[:0]
    if tables.meta.origin == "XPlane":  # JAX hands the work for several GPUs to other threads
        launching = tables.column("ranges", "thread").isin(tables.column("dispatches", "thread").dropna())
        return names[np.unique(places[launching.to_numpy(bool)])]
    return names


def operator_of_ranges(tables: Tables) -> pd.Categorical:
    """For each range, the operator that the program called: the outermost of ATen's, or else the innermost.

    So what `aten::clone` allocates is its own, and not that of the `aten::empty_strided` inside it.
    """
    (places, names), tree = labels(tables), range_tree(tables)
    operator = of_kind(tables, "operator", "triton")
    aten = operator & named(tables.column("ranges", "name"), lambda name: name.startswith("aten::"))
    called = tree.nearest(aten & (tree.nearest(aten)[tree.parents] == NO_ROW))[:-1]
    rows = np.where(called == NO_ROW, tree.nearest(operator)[:-1], called)
    return categorical_from_codes(np.append(places, NO_ROW)[rows], names)


@once
def operator_of_kernels(tables: Tables) -> pd.Categorical:
    """For each dispatch, the row of `operators` whose own time it is."""
    (places, names), owners = labels(tables), _owners(tables)
    numbers = np.where(owners == NO_ROW, len(names) + why_untied(tables), np.append(places, 0)[owners])
    return categorical_from_codes(numbers, [*names, *UNTIED])


def operator_kernels(tables: Tables) -> pd.DataFrame:
    """The kernels that each operator launched itself, longest first."""
    work = tables.table("dispatches", ["kernel", "duration_ns"]).assign(operator=operator_of_kernels(tables))
    work = work[_owners(tables) != NO_ROW]
    grouped = work.groupby(["operator", "kernel"], observed=True)["duration_ns"]
    table = pd.DataFrame({"launches": grouped.size(), "gpu_ns": grouped.sum(min_count=1)}).reset_index()
    return table.sort_values("gpu_ns", ascending=False, ignore_index=True)


@once
def _owners(tables: Tables) -> np.ndarray:
    nearest = range_tree(tables).nearest(of_kind(tables, *FRAMEWORK_KINDS))
    return np.where(is_replayed(tables), NO_ROW, nearest[range_rows(tables)["dispatches"]])


@once
def is_replayed(tables: Tables) -> np.ndarray:
    """Which kernels came from a graph, and have the range of its launch and not that of their capture."""
    return why_untied(tables) == UNTIED.index(REPLAYED)


def _in_range_of_graph_launch(tables: Tables) -> np.ndarray:
    calls = launch_rows(tables)["dispatches"]
    from_graph = np.append(call_kinds(tables) == Call.GRAPH_LAUNCH, False)[calls]
    if not from_graph.any():
        return from_graph
    of_launch = take(tables.column("calls", "range_id"), calls).to_numpy("int64", na_value=-1)
    return from_graph & (of_launch == tables.column("dispatches", "range_id").to_numpy("int64", na_value=-1))


@once
def why_untied(tables: Tables) -> np.ndarray:
    """For each dispatch, the place in `UNTIED` of what to call it if it has no operator."""
    unlaunched = (launch_rows(tables)["dispatches"] == NO_ROW) & (range_rows(tables)["dispatches"] == NO_ROW)
    # With no calls traced, a kernel that has no range may simply have been launched outside them all.
    unlaunched &= tables.rows("calls") > 0 or (range_rows(tables)["dispatches"] == NO_ROW).all()
    found = np.select([_in_range_of_graph_launch(tables), unlaunched], [1, 2], 0)
    noted = tables.column("dispatches", "untied")  # A selection may lack the call.
    places = np.append(pd.Index(UNTIED).get_indexer(noted.cat.categories), -1)[codes(noted)]
    return np.where(places < 0, found, places)


def untied_totals(tables: Tables, untied: np.ndarray) -> pd.DataFrame:
    """`operator`, `launches` and `gpu_ns` of the chosen dispatches, by why they have no operator."""
    durations = tables.column("dispatches", "duration_ns")[untied].groupby(why_untied(tables)[untied])
    table = pd.DataFrame({"launches": durations.size().astype("Int64"), "gpu_ns": durations.sum(min_count=1)})
    return table.assign(operator=[UNTIED[place] for place in table.index]).reset_index(drop=True)


def range_totals(tables: Tables, chosen: np.ndarray, owners: np.ndarray | None = None) -> pd.DataFrame:
    """The chosen ranges by label. A dispatch is the own time of its range in `owners`, or else of the
    innermost chosen one."""
    tree, (places, names) = range_tree(tables), labels(tables)
    kinds = tables.column("ranges", "kind")
    kind_names = np.array([*kinds.cat.categories, "user"], object)
    own_places = places[chosen].astype(np.int64)
    keys, distinct = pd.factorize(own_places * len(kind_names) + codes(kinds)[chosen] % len(kind_names))
    group = np.full(len(chosen) + 1, NO_ROW)
    group[:-1][chosen] = keys
    outer = np.where(tree.outermost(group[:-1]), group[:-1], NO_ROW)
    starts, ends = times_of(tables, "dispatches")
    owners = tree.nearest(chosen)[range_rows(tables)["dispatches"]] if owners is None else owners
    size = len(distinct)
    host = np.where(in_context(tables), np.nan, tree.ends - tree.starts)
    each = pd.DataFrame({"host": host, "gpu": tree.gpu_ns})[outer != NO_ROW]
    medians = each.groupby(outer[outer != NO_ROW]).median().round().fillna(0)
    times = {
        "host_ns": sums(outer, tree.ends - tree.starts, size),
        "gpu_ns": sums(outer, tree.gpu_ns, size),
        "self_gpu_ns": sums(group[owners], ends - starts, size),
        "copy_ns": sums(outer, tree.copy_ns, size),
        "launches": sums(outer, tree.launches, size),
        "median_host_ns": medians["host"].to_numpy("int64"),
        "median_gpu_ns": medians["gpu"].to_numpy("int64"),
    }
    table = pd.DataFrame(
        {
            "range": names[distinct // len(kind_names)],
            "kind": kind_names[distinct % len(kind_names)],
            "calls": sums(group[:-1], 1, size),
            **{name: pd.array(values, "Int64") for name, values in times.items()},
        }
    )
    table.loc[sums(outer, tree.ends != 0, size) == 0, ["host_ns", "median_host_ns"]] = pd.NA
    untimed = (table["launches"] > 0) & (table["gpu_ns"] == 0)
    table.loc[untimed, ["gpu_ns", "self_gpu_ns", "median_gpu_ns"]] = pd.NA
    if not tables.meta.gpu_traced:
        table.loc[:, ["gpu_ns", "self_gpu_ns", "copy_ns", "launches", "median_gpu_ns"]] = pd.NA
    return table
