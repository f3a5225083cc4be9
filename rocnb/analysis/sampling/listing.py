"""Samples, or a thread trace, reduced to distinct places in the code. Nothing later grows with samples."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from rocnb.analysis.core.cache import once
from rocnb.analysis.sampling.waitcnt import awaited, limits
from rocnb.model.arrays import plain, positions, take, within_process
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Arrays, Tables

_ADDRESS = ["process", "code_object", "offset"]
_OUTCOME = ["active_lanes", "issued", "stall_reason"]
_DESCRIPTION = ["instruction", "file", "line", "inlined_at"]
_LIBRARY = re.compile(
    r"^/opt/rocm[^/]*/(include|lib|llvm)/|^/usr/(include|lib)/|/include/(hip|c\+\+)/|/lib/clang/"
    r"|/_rocm_sdk_|/triton/language/|/hiprtc_runtime\.h$|/device-libs/"
)

Place = tuple[str, int]


class Code(NamedTuple):
    """One instruction. Whatever is not known is None."""

    offset: int | None
    instruction: str | None
    file: str | None
    line: int | None
    inlined_at: str | None
    branch_target: int | None = None

    @property
    def places(self) -> tuple[Place, ...]:
        """Its own line, then each call through which it was inlined. An unknown line is 0."""
        return _places(self.file, self.line, self.inlined_at)

    @property
    def own_places(self) -> tuple[Place, ...]:
        """Its known lines, from the innermost that is not in a library's header."""
        return _own_places(self.file, self.line, self.inlined_at)


class Function(NamedTuple):
    name: str | None
    rows: range  # of the listing's `code`
    whole: bool  # false if a file lists only sampled instructions


class Listing(NamedTuple):
    """Each function once, though every GPU and process loads it again.

    Functions that only share a name, as a tuned Triton kernel's variants do, stay apart.
    """

    code: list[Code]
    functions: list[Function]  # of each row
    rows: dict[tuple[Any, ...], int]  # by process, code object and offset


class Site(NamedTuple):
    """Where some samples fell. Files without addresses tell sites apart by their text."""

    kernel: str | None
    process: int | None
    code_object: int | None
    row: int | None  # in the listing
    code: Code
    variant: str | None = None


class Sampled(NamedTuple):
    sites: list[Site]
    counts: dict[str, np.ndarray]  # for each site, and all can be added up

    @property
    def traced(self) -> bool:
        return "cycles" in self.counts

    @property
    def weights(self) -> np.ndarray:
        """What a share of the time is a share of."""
        return self.counts["cycles" if self.traced else "samples"]

    def by_build(self) -> dict[tuple[str | None, str | None], "Sampled"]:
        members = defaultdict(list)
        for index, site in enumerate(self.sites):
            members[site.kernel, site.variant].append(index)
        return {build: self.take(chosen) for build, chosen in members.items()}

    def take(self, chosen: list[int]) -> "Sampled":
        return Sampled([self.sites[i] for i in chosen], {k: each[chosen] for k, each in self.counts.items()})


class Sources:
    def __init__(self, tables: Tables) -> None:
        rows = _rows(tables, "sources", ["process", "file", "line", "source", "executions"])
        self._lines: dict[Place, dict[int | None, Any]] = defaultdict(dict)
        for process, file, line, *known in rows:
            self._lines[file, line].setdefault(process, tuple(known))

    def at(self, place: Any, process: int | None) -> tuple[str | None, int | None]:
        """The line's text and how often it ran: in this process, or else in any other."""
        found = self._lines.get(place) or {None: (None, None)}
        return found.get(process) or next(iter(found.values()))

    def of_files(self, files: set[str], process: int | None) -> dict[Place, str]:
        texts = {place: self.at(place, process)[0] for place in self._lines if place[0] in files}
        return {place: text for place, text in texts.items() if text is not None}


@once
def sources(tables: Tables) -> Sources:
    return Sources(tables)


@once
def listing(tables: Tables) -> Listing:
    columns = ["kernel", "symbol", *_ADDRESS, *_DESCRIPTION, "branch_target"]
    rows = [row for row in _rows(tables, "instructions", columns) if row[4] is not None]
    rows.sort(key=lambda row: (row[2] or 0, row[3] or 0, row[4]))
    result = Listing([], [], {})
    starts: dict[tuple[Any, ...], int] = {}
    for (name, symbol, process, code_object), own in groupby(rows, lambda row: row[:4]):
        code = tuple(Code._make(row[4:]) for row in own)
        start = starts.setdefault((name, code), len(result.code))
        if start == len(result.code):
            result.code.extend(code)
            result.functions.extend(
                [Function(name, range(start, len(result.code)), bool(symbol))] * len(code)
            )
        result.rows.update({(process, code_object, each.offset): row for row, each in enumerate(code, start)})
    return result


def has_hot_spots(tables: Tables) -> bool:
    return bool(tables.rows("samples") or tables.rows("thread_trace"))


@once
def sampled(tables: Tables) -> Sampled:
    """The samples or, in a profile that has none, the thread trace."""
    sites, counts = (
        _traced(tables) if tables.rows("thread_trace") and not tables.rows("samples") else _sampled(tables)
    )
    return Sampled(_told_apart(sites, listing(tables)), counts)


def _sampled(tables: Tables) -> Sampled:
    listed, keys = listing(tables), ["kernel", *_ADDRESS]
    tables.prefetch("samples", [*keys, *_OUTCOME])
    lacks_offsets = tables.column("samples", "offset").hasnans
    told_apart = (tables.column("samples", name).array for name in [*keys, *_DESCRIPTION * lacks_offsets])
    by_variant = lacks_offsets and tables.column("dispatches", "variant").notna().any()
    numbers, examples = distinct_rows(
        chain(told_apart, [_variants(tables, slice(None))] if by_variant else [])
    )
    found = _rows(tables, "samples", keys, examples)
    rows = [listed.rows.get(each[1:]) for each in found]
    described = _rows(tables, "samples", _DESCRIPTION, examples) if None in rows else []
    variants, sites = plain(_variants(tables, examples)), []
    of_code = _variants_by_code(tables) if None in variants else {}
    for index, ((kernel, process, code_object, offset), row) in enumerate(zip(found, rows, strict=True)):
        code = Code(offset, *described[index]) if row is None else listed.code[row]
        variant = variants[index] or of_code.get((kernel, process, code_object))
        sites.append(Site(kernel, process, code_object, row, code, variant))
    return Sampled(sites, _counts(tables.loader("samples")(_OUTCOME), numbers, len(sites)))


def _variants(tables: Tables, chosen: Any) -> Any:
    samples = tables.arrays("samples", ["process", "dispatch_id"], chosen)
    dispatches = tables.table("dispatches", ["process", "dispatch_id", "variant"])
    rows = positions(within_process(dispatches, "dispatch_id"), within_process(samples, "dispatch_id"))
    return take(dispatches["variant"], rows)


def _variants_by_code(tables: Tables) -> dict[tuple[Any, ...], str | None]:
    """For the samples that name no dispatch."""
    columns = ["kernel", "process", "code_object", "variant"]
    firsts = distinct_rows([tables.column("dispatches", name).array for name in columns])[1]
    return {row[:3]: row[3] for row in _rows(tables, "dispatches", columns, firsts) if row[2] is not None}


def _traced(tables: Tables) -> Sampled:
    listed, sites = listing(tables), []
    for kernel, process, code_object, offset in _rows(tables, "thread_trace", ["kernel", *_ADDRESS]):
        row = listed.rows.get((process, code_object, offset))
        code = Code(offset, None, None, None, None) if row is None else listed.code[row]
        sites.append(Site(kernel, process, code_object, row, code))
    measures = tables.table("thread_trace", ["hits", "cycles", "stall_cycles", "idle_cycles"])
    known = [
        "hits",
        "cycles",
        *(name for name in ("stall_cycles", "idle_cycles") if not measures[name].hasnans),
    ]
    return Sampled(sites, {name: measures[name].to_numpy("int64", na_value=0) for name in known})


def _told_apart(sites: list[Site], listed: Listing) -> list[Site]:
    """Where nothing names the builds of a kernel, those whose code differs go by their code objects."""
    builds: dict[str | None, dict[Function, str]] = defaultdict(dict)
    for site in sites:
        if site.row is not None and site.variant is None:
            function, known = listed.functions[site.row], builds[site.kernel]
            if function.whole and function.name == site.kernel and function not in known:
                name = f"code object {site.code_object}"
                known[function] = f"{name} of process {site.process}" if name in known.values() else name
    if all(len(known) < 2 for known in builds.values()):
        return sites
    # A function that a kernel calls is in the kernel's code object.
    names = {
        (site.kernel, site.process, site.code_object): builds[site.kernel][listed.functions[site.row]]
        for site in sites
        if site.row is not None
        and len(builds[site.kernel]) > 1
        and listed.functions[site.row] in builds[site.kernel]
    }
    return [site._replace(variant=site.variant or names.get(site[:3])) for site in sites]


@once
def waits(tables: Tables) -> dict[int, list[int]]:
    """For each sampled wait, the memory instructions that it waits for, all as rows of the listing."""
    listed = listing(tables)
    asked: dict[range, set[int]] = defaultdict(set)
    for site in sampled(tables).sites:
        if site.row is not None and listed.functions[site.row].whole and limits(site.code.instruction or ""):
            rows = listed.functions[site.row].rows
            asked[rows].add(rows.index(site.row))
    found = {}
    for rows, waiting in asked.items():
        offsets, texts, *_, targets = zip(*listed.code[rows.start : rows.stop], strict=True)
        for wait, earlier in awaited(offsets, [text or "" for text in texts], targets, waiting).items():
            found[rows[wait]] = [rows[position] for position in earlier]
    return found


@lru_cache(maxsize=1 << 14)
def _places(file: str | None, line: int | None, inlined_at: str | None) -> tuple[Place, ...]:
    calls = [call.rpartition(":") for call in inlined_at.split(" -> ")] if inlined_at else []
    callers = tuple((path, int(number) if number.isdecimal() else 0) for path, _, number in calls)
    return callers if file is None else ((file, line or 0), *callers)


@lru_cache(maxsize=1 << 14)
def _own_places(file: str | None, line: int | None, inlined_at: str | None) -> tuple[Place, ...]:
    known = tuple(place for place in _places(file, line, inlined_at) if place[1])
    return next((known[index:] for index, place in enumerate(known) if not _LIBRARY.search(place[0])), known)


def _rows(tables: Tables, name: str, columns: list[str], chosen: Any = slice(None)) -> list[tuple[Any, ...]]:
    return list(zip(*map(plain, tables.arrays(name, columns, chosen).values()), strict=True))


def _counts(samples: Arrays, site: np.ndarray, count: int) -> dict[str, np.ndarray]:
    lanes, issued, reason = samples["active_lanes"], samples["issued"], samples["stall_reason"]
    # One pass counts every outcome: 0 is not known, 1 issued, 2 stalled for no given reason, then reasons.
    kinds = len(reason.categories) + 3
    outcome = (reason.codes.astype(np.min_scalar_type(-kinds)) + 3) * ~issued.to_numpy(bool, na_value=True)
    outcome += issued.to_numpy(bool, na_value=False)
    outcomes = np.bincount(site * kinds + outcome, minlength=count * kinds).reshape(count, kinds)
    total, unknown = outcomes.sum(axis=1), lanes.isna()
    active = lanes.to_numpy("int32", na_value=0)
    summed = np.bincount(site, active, count).astype(np.int64)
    without = np.bincount(site[unknown], minlength=count)
    return {
        "samples": total,
        "lanes": summed,
        "samples_with_lanes": total - without,
        "issued": outcomes[:, 1],
        "stalled": outcomes[:, 2:].sum(axis=1),
        **{
            f"stalled_{name.lower()}": stalls
            for name, stalls in zip(reason.categories, outcomes[:, 3:].T, strict=True)
            if stalls.any()
        },
    }
