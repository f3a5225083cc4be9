"""Rules about what the host did while the GPU stood idle."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import times_of
from rocnb.analysis.core.idle_causes import idle_causes
from rocnb.analysis.core.intervals import integers, union
from rocnb.analysis.core.joins import NO_ROW, launch_rows
from rocnb.analysis.core.kinds import call_kinds
from rocnb.analysis.core.range_work import range_tree
from rocnb.analysis.findings.advice import advice
from rocnb.analysis.findings.costs import Costs
from rocnb.analysis.findings.culprits import blame
from rocnb.analysis.findings.finding import MS, REPEATED, US, Finding, costly_sites, name_of, place, site_keys
from rocnb.analysis.findings.gaps import Gaps
from rocnb.model.arrays import within_process
from rocnb.model.compact import blockwise, rows_where
from rocnb.model.distinct import distinct_values
from rocnb.model.hip_api import Call
from rocnb.model.tables import Tables
from rocnb.units import duration, percent, plural

_LAUNCH_BOUND_SHARE, _STARVED_SHARE = 0.1, 0.15
_STARVED_GAP_NS = 20 * US
_LONG_LEAD_IN_NS = 50 * MS
_LONGEST_TITLED_NAME = 60


def compilation(gaps: Gaps) -> Iterator[Finding]:
    costs = gaps.loading
    if costs.total >= gaps.least_ns:
        yield Finding(
            "compilation",
            "Compilation or start-up is inside the measurement",
            costs.total,
            f"The GPU stood idle for {duration(costs.total)}, in {plural(len(costs.gaps), 'gap')} "
            "where code was compiled or loaded or the runtime started." + blame(gaps, costs.gaps).sentence,
            f"Run the code once before you measure it. {advice(gaps.tables, 'compilation')}",
            **gaps.place(costs.worst),
        )


def warm_up(gaps: Gaps) -> Iterator[Finding]:
    if (cost := gaps.warming.total) >= gaps.least_ns:
        yield Finding(
            "warm_up",
            "Warm-up steps are inside the measurement",
            cost,
            f"The loop began with slow steps that took {duration(gaps.warm_up.total)}, and the GPU stood "
            f"idle for {duration(cost)} of them.",
            f"To judge the steps after them, use select(start_ns={gaps.warm_up.ends[-1]}).",
            **gaps.place(gaps.warming.worst),
        )


def launch_bound(gaps: Gaps) -> Iterator[Finding]:
    bound, cost = (costs := gaps.launching()).gaps, costs.total
    del costs
    if cost < max(_LAUNCH_BOUND_SHARE * gaps.wall_ns, gaps.least_ns):
        return
    graphed = _is_mostly_graphs(gaps)
    # Some SDKs make these gaps themselves when they trace a graph.
    if graphed and any(notice.code == "graph_overhead" for notice in gaps.tables.notices):
        return
    ran, idle = (
        duration(np.median(blockwise(times, bound), overwrite_input=True))
        for times in (lambda own: gaps.time.starts[own] - gaps.time.ends[own - 1], gaps.lengths)
    )
    edges = np.concatenate([[0], np.flatnonzero(np.diff(bound) > 2) + 1, [len(bound)]])
    longest = np.diff(edges).argmax()
    yield Finding(
        "launch_bound",
        "Tiny kernels finish faster than they are launched",
        cost,
        f"{plural(len(bound), 'kernel')} ran for a median of {ran} each, with {idle} of idle time between "
        "one and the next." + blame(gaps, bound).sentence,
        "They already run from a graph, so fuse them into fewer kernels."
        if graphed
        else advice(gaps.tables, "launch_bound"),
        **gaps.place(bound[edges[longest]], bound[edges[longest + 1] - 1]),
    )


def _is_mostly_graphs(gaps: Gaps) -> bool:
    launches = launch_rows(gaps.tables)["dispatches"][gaps.activity.dispatches]
    launches = launches[launches != NO_ROW]
    return bool(np.count_nonzero(np.diff(launches) == 0) > len(launches) / 2)


def synchronisation(gaps: Gaps) -> Iterator[Finding]:
    rows, after, costs = gaps.waits
    for site in costly_sites(site_keys(gaps.tables, "calls", rows), costs, gaps.least_ns):
        example, call = gaps.place(after[site[0]]), rows[site[0]]
        if (waits := len(np.unique(rows[site]))) < REPEATED:
            continue
        is_read = call_kinds(gaps.tables)[call] == Call.ASYNC_COPY
        yield Finding(
            "synchronisation",
            "Frequent synchronisation leaves the GPU idle",
            costs[site].sum(),
            f"{'Reading an array' if is_read else name_of(gaps.tables, 'calls', call)} waited for the GPU "
            f"{waits:,} times, and the GPU then stood idle for "
            f"{duration((gaps.lengths(after[site]) - gaps.loading.at(after[site])).sum())} in all.",
            f"A blocking copy to the GPU waits for all earlier work. {advice(gaps.tables, 'pinning')}"
            if _only_uploads(gaps, call)
            else advice(gaps.tables, "synchronisation"),
            **place(gaps.tables, "calls", call, end_ns=example["end_ns"], device=example["device"]),
        )


def _only_uploads(gaps: Gaps, call: int) -> bool:
    """Whether the line of this call copies to the GPU, as `x.cuda()` does, and reads nothing back."""
    if pd.isna(gaps.tables.column("calls", "line").iat[call]):
        return False
    launchers = launch_rows(gaps.tables)["copies"]
    copies = np.flatnonzero(launchers != NO_ROW)
    keys = site_keys(gaps.tables, "calls", np.append(launchers[copies], call))
    directions = gaps.tables.column("copies", "direction").array[copies[keys[:-1] == keys[-1]]]
    return set(directions) == {"host_to_device"}


def allocation(gaps: Gaps) -> Iterator[Finding]:
    if gaps.allocating.total < gaps.least_ns:
        return
    starts, ends = times_of(gaps.tables, "calls")
    rows = gaps.calls_of(Call.ALLOCATION)
    within = gaps.holding(ends[rows])
    counted = gaps.allocating.at(within) > 0
    rows, within = rows[counted], within[counted]
    costs = gaps.time.coverage(starts[rows], ends[rows])
    sites = costly_sites(site_keys(gaps.tables, "calls", rows), costs, 0)
    looping = [site for site in sites if len(np.unique(within[site])) >= REPEATED]
    # One finding for all sites, since an allocation and its release are on different lines.
    if (cost := sum(costs[site].sum() for site in looping)) >= gaps.least_ns:
        worst = rows[max(looping, key=lambda site: costs[site].sum())[0]]
        yield Finding(
            "allocation",
            "Memory is allocated and freed inside a loop",
            cost,
            f"{sum(map(len, looping)):,} calls such as {name_of(gaps.tables, 'calls', worst)}, between "
            f"launches, kept the GPU idle for {duration(cost)}.",
            advice(gaps.tables, "allocation"),
            **place(gaps.tables, "calls", worst, device=gaps.place(0)["device"]),
        )


def starved(gaps: Gaps) -> Iterator[Finding]:
    long, rest = _long_waits(gaps)
    on_host = _on_host(gaps, long)
    if np.minimum(rest, on_host).sum() < max(_STARVED_SHARE * gaps.wall_ns, MS):
        return
    # Quicker host code would also save the part that a wait before it kept from overlapping.
    costs = Costs.of(np.minimum(gaps.outside_calls()[long], on_host), long)
    causes, worst = gaps.device in idle_causes(gaps.tables), costs.worst
    busy_with = _range_over(gaps, worst)
    python = blame(gaps, costs.gaps)
    name = python.name or (busy_with if busy_with and _mostly_in(gaps, busy_with, costs) else None)
    culprit = f" in {name}" if name else ""
    yield Finding(
        "starved",
        f"The GPU waits for host code{culprit}" if causes else "The GPU is often idle",
        costs.total,
        f"It had nothing to run for {percent(costs.total / gaps.wall_ns)} of the time, in "
        f"{plural(len(costs.gaps), 'gap')}. The longest took {duration(gaps.lengths(worst))}"
        + (f", while the host was in {busy_with}." if busy_with else ".")
        + python.sentence,
        python.advice or advice(gaps.tables, "starved")
        if causes
        else "If the long gaps are start-up, select() the steady part. If not, record HIP calls and ranges "
        "as well, to see what the host does in them.",
        **gaps.place(worst) | python.place,
    )


def _long_waits(gaps: Gaps) -> Costs:
    rest = gaps.rest()
    if len(rest) and gaps.time.starts[0] == gaps.activity.start:
        # Before its first kernel a traced program is starting up, but a cell is already being measured.
        rest[0] *= gaps.tables.meta.origin != "run" and rest[0] >= _LONG_LEAD_IN_NS
    long = rows_where(rest >= _STARVED_GAP_NS)
    return Costs(long, rest[long])


def _on_host(gaps: Gaps, chosen: np.ndarray) -> np.ndarray:
    """The part of each of these gaps that no call explains, or all of it if there are no calls."""
    if not (causes := idle_causes(gaps.tables).get(gaps.device)):
        return gaps.lengths(chosen)
    # A pause cuts a gap into several stretches of idle time.
    firsts = gaps.activity.idle.starts
    before = np.append(0, np.cumsum(causes.host_ns, dtype=np.int64))
    first, past = (firsts.searchsorted(edges[chosen]) for edges in (gaps.time.starts, gaps.time.ends))
    return before[past] - before[first]


def _range_over(gaps: Gaps, gap: int) -> str | None:
    """The shortest range that covers most of a gap."""
    tree = range_tree(gaps.tables)
    # Another thread's range may only be waiting, like the GPU.
    threads = _threads(gaps.tables, "ranges", gaps.ranges)
    feeding = distinct_values(_threads(gaps.tables, "calls", gaps.calls))
    rows = gaps.ranges[np.isin(threads, feeding)] if len(feeding) else gaps.ranges
    shared = np.minimum(tree.ends[rows], gaps.time.ends[gap]) - np.maximum(
        tree.starts[rows], gaps.time.starts[gap]
    )
    rows = rows[2 * shared > gaps.lengths(gap)]
    return (
        name_of(gaps.tables, "ranges", rows[(tree.ends[rows] - tree.starts[rows]).argmin()])
        if len(rows)
        else None
    )


def _threads(tables: Tables, table: str, rows: np.ndarray) -> np.ndarray:
    def keys(own: np.ndarray) -> np.ndarray:
        return integers(within_process(tables.take(table, ["process", "thread"], own), "thread"))

    return blockwise(keys, rows)


def _mostly_in(gaps: Gaps, name: str, costs: Costs) -> bool:
    tree = range_tree(gaps.tables)
    rows = gaps.ranges[gaps.tables.column("ranges", "name").array[gaps.ranges] == name]
    time = gaps.time[costs.gaps]
    covered = union(tree.starts[rows], tree.ends[rows]).coverage(time.starts, time.ends)
    return len(name) <= _LONGEST_TITLED_NAME and 2 * np.minimum(covered, costs.ns).sum() > costs.total


RULES = (compilation, warm_up, launch_bound, synchronisation, allocation, starved)
