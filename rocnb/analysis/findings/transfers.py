"""Rules about copies, and about communication between GPUs."""

from collections.abc import Iterator

import numpy as np

from rocnb.analysis.core.activity import by_device, times_of
from rocnb.analysis.core.intervals import integers, union
from rocnb.analysis.core.joins import NO_ROW, launch_rows
from rocnb.analysis.core.kinds import Kernel, kernel_kinds
from rocnb.analysis.findings.advice import HIP, advice, framework
from rocnb.analysis.findings.finding import Finding, costly_sites, place, site_keys
from rocnb.analysis.findings.gaps import Gaps
from rocnb.model.distinct import distinct_rows
from rocnb.units import duration, percent, rate, size

_SMALL_BYTES = 64 << 10
_LARGE_BYTES = 1 << 20
_SMALL_COPY_NS = 10_000  # tells a small copy where the size was not recorded
_MANY = 20
# Bytes per nanosecond. PCIe 4 x16 reaches about 25 from pinned memory, and PCIe 5 x16 cannot pass 64.
_SLOW_RATE, _BEST_RATE = 12, 64
_EXPOSED_SHARE = 0.1


def _copies(gaps: Gaps, *directions: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, sizes (-1 where unknown), and how long each ran with no kernel beside it."""
    copies, rows = gaps.tables.loader("copies")(["direction", "bytes"]), gaps.activity.work["copies"]
    rows = rows[copies["direction"][rows].isin(directions)] if directions else rows
    starts, ends = (times[rows] for times in times_of(gaps.tables, "copies"))
    return (
        rows,
        integers(copies["bytes"][rows]),
        ends - starts - gaps.activity.in_kernels(starts, ends),
    )


def _copies_are_brief(gaps: Gaps) -> bool:
    return gaps.activity.copying_ns < gaps.least_ns


def slow_copies(gaps: Gaps) -> Iterator[Finding]:
    if gaps.tables.meta.emulated or _copies_are_brief(gaps):
        return
    rows, sizes, exposed = _copies(gaps, "host_to_device", "device_to_host")
    starts, ends = (times[rows] for times in times_of(gaps.tables, "copies"))
    slow = (sizes >= _LARGE_BYTES) & (sizes < _SLOW_RATE * (ends - starts))
    costs = np.minimum(exposed, ends - starts - sizes // _BEST_RATE)[slow]
    if costs.sum() >= gaps.least_ns:
        moved = sizes[slow].sum()
        yield Finding(
            "slow_copies",
            "Copies between host and GPU are slow",
            costs.sum(),
            f"{size(moved)} moved at {rate(1e9 * moved / (ends - starts)[slow].sum())}. "
            "From pinned memory, a PCIe 4 x16 link carries about 25 GB/s.",
            f"{advice(gaps.tables, 'pinning')} Keep the process on the GPU's own NUMA node.",
            **place(gaps.tables, "copies", rows[slow][costs.argmax()]),
        )


def small_copies(gaps: Gaps) -> Iterator[Finding]:
    times = {table: times_of(gaps.tables, table) for table in ("dispatches", "copies", "calls")}
    rows, sizes, _ = _copies(gaps)
    brief = times["copies"][1][rows] - times["copies"][0][rows] < _SMALL_COPY_NS
    # The runtime makes small copies with a kernel of its own.
    blits = gaps.activity.dispatches[kernel_kinds(gaps.tables)[gaps.activity.dispatches] == Kernel.COPY]
    small = {
        "copies": rows[np.where(sizes < 0, brief, sizes < _SMALL_BYTES)],
        "dispatches": blits[times["dispatches"][1][blits] - times["dispatches"][0][blits] < _SMALL_COPY_NS],
    }
    for table, found in small.items():
        if len(found) < _MANY:
            continue
        starts, ends = (each[found] for each in times[table])
        for site in costly_sites(site_keys(gaps.tables, table, found), ends - starts, 0):
            if len(site) < _MANY:
                continue
            calls = launch_rows(gaps.tables)[table][found[site]]
            calling = union(*(each[calls[calls != NO_ROW]] for each in times["calls"]))
            spent = calling | union(starts[site], ends[site])
            cost = spent.total - gaps.activity.in_kernels(spent.starts, spent.ends).sum()
            if cost >= gaps.least_ns:
                yield Finding(
                    "small_copies",
                    "Small copies each pay a fixed cost",
                    cost,
                    f"{len(site):,} small copies and their calls took {duration(cost)} while no kernel ran.",
                    _fewer_copies(gaps, found[site[0]] if table == "copies" else None),
                    **place(gaps.tables, table, found[site[0]]),
                )


def _fewer_copies(gaps: Gaps, copy: int | None) -> str:
    direction = None if copy is None else str(gaps.tables.column("copies", "direction").iat[copy])
    if direction == "device_to_host" and framework(gaps.tables) != HIP:
        return advice(gaps.tables, "synchronisation")
    if direction == "device_to_device":
        return (
            "They stay on the GPU. Have the kernel write its result where it is needed, or copy more at once."
        )
    return "Gather the values in one buffer and copy it once, or keep them on the GPU."


def repeated_copies(gaps: Gaps) -> Iterator[Finding]:
    if _copies_are_brief(gaps):
        return
    for direction, way in (("host_to_device", "to"), ("device_to_host", "from")):
        rows, sizes, exposed = _copies(gaps, direction)
        rows, exposed, sizes = (each[sizes >= _SMALL_BYTES] for each in (rows, exposed, sizes))
        alike = distinct_rows([site_keys(gaps.tables, "copies", rows), sizes])[0]
        for site in costly_sites(alike, exposed, gaps.least_ns):
            yield Finding(
                "repeated_copies",
                f"The same amount is copied {way} the GPU again and again",
                exposed[site].sum(),
                f"{len(site):,} copies of {size(sizes[site[0]])} took {duration(exposed[site].sum())} with "
                "no kernel running.",
                "If the data is the same each time, keep it on the GPU. If not, overlap the copies with "
                f"compute on a second stream. {advice(gaps.tables, 'pinning')}",
                **place(gaps.tables, "copies", rows[site[0]]),
            )


def exposed_communication(gaps: Gaps) -> Iterator[Finding]:
    activity = gaps.activity
    exposed = activity.exposed_communication.total
    if activity.compute_ns and exposed >= max(_EXPOSED_SHARE * gaps.wall_ns, gaps.least_ns):
        rows = activity.dispatches[kernel_kinds(gaps.tables)[activity.dispatches] == Kernel.COMMUNICATION]
        starts, ends = (times[rows] for times in times_of(gaps.tables, "dispatches"))
        worst = rows[activity.exposed_communication.coverage(starts, ends).argmax()]
        alone = len(by_device(gaps.tables)) == 1
        check = "which one rank's profile cannot tell from transfer" if alone else "so read ranks() first"
        yield Finding(
            "exposed_communication",
            "Communication is not hidden behind compute",
            exposed,
            f"Collectives ran for {duration(activity.communication_ns)}, "
            f"{percent(exposed / activity.communication_ns)} of it with no compute beside them.",
            f"A collective also lasts as long as it waits for the slowest rank, {check}. "
            + advice(gaps.tables, "overlap"),
            **place(gaps.tables, "dispatches", worst),
        )


RULES = (slow_copies, small_copies, repeated_copies, exposed_communication)
