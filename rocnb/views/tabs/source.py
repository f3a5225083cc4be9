"""The cell's own source with GPU and idle time beside each line, and the paths of calls that led there."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rocnb.analysis.core.cache import once
from rocnb.model.arrays import plain
from rocnb.model.compact import narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.units import duration, plural

if TYPE_CHECKING:
    from rocnb.analysis.trace.lines import Place

TITLE = "Source"
ORDER = 25

_CONTEXT_LINES = 2
_WHOLE_FILE_LINES = 60
_BYTES_PER_LINE = 400
_KERNELS_PER_LINE = 10
_BRIEF_LINES = 3
_LEAST_BRIEF_SHARE = 0.1  # of GPU and idle time together
_LEAST_UNSEEN_SHARE = 0.01  # of the idle time, for a line whose text was not kept


def context(tables: Tables, budget: int) -> dict[str, Any] | None:
    listing, paths = _listing(tables, budget) if _has_lines(tables) else None, _paths(tables)
    if not listing and not paths:
        return None
    from rocnb.analysis.python.functions import amounts

    totals = {name: None if own is None else int(own.sum()) for name, own in amounts(tables).items()}
    return {"listing": listing, "paths": paths, "totals": totals, "sampled": tables.meta.origin != "PyTorch"}


def _listing(tables: Tables, budget: int) -> dict[str, Any]:
    from rocnb.analysis.python.idle_lines import idle_by_line
    from rocnb.analysis.trace.lines import UNATTRIBUTED, Place, Work, attribution, source_text

    own, inclusive = attribution(tables)
    own_idle, idle = idle_by_line(tables)
    works = {Place(*place): Work() for place in idle} | inclusive
    texts, cell = source_text(tables), tables.meta.cell_file
    weights = {place: (work.dispatches.ns or 0) + idle.get(place, 0) for place, work in works.items()}
    known = sorted(works.keys() - {UNATTRIBUTED}, key=lambda place: (-weights[place], place))
    least = _LEAST_UNSEEN_SHARE * sum(own_idle.values())
    known = [place for place in known if place in inclusive or place in texts or weights[place] >= least]
    kept = known[: budget // _BYTES_PER_LINE]
    files = dict.fromkeys([*([cell] if cell else []), *(place.file for place in kept)])
    active, written = _by_file(kept), _by_file(texts)
    return {
        "files": {file: rows for file in files if (rows := _rows(active[file], written[file], file == cell))},
        "cell": cell,
        "texts": texts,
        "functions": _functions(tables),
        "works": works,
        "idle": idle,
        "sites": _sites(tables)[1],
        "unattributed": UNATTRIBUTED if UNATTRIBUTED in own else None,
        "gpu_ns": sum(work.dispatches.ns or 0 for work in own.values()),
        "idle_ns": sum(own_idle.values()),
        "copied": any(work.copies.count for work in own.values()),
        "most_kernels": _KERNELS_PER_LINE,
        "hidden": len(known) - len(kept),
        "inferred": any(work.inferred for work in own.values()),
    }


@once
def _functions(tables: Tables) -> dict[Any, str]:
    """The function of each file and line, which stands in for a line whose text was not kept."""
    stacks = tables.table("stacks", ["file", "line", "function"]).dropna().drop_duplicates()
    return {(file, line): function for file, line, function in stacks.itertuples(False)}


def _paths(tables: Tables) -> list[Any]:
    if not tables.rows("stacks") or not tables.rows("dispatches"):
        return []
    from rocnb.analysis.python.paths import call_paths

    return call_paths(tables)[0]


def groupings(tables: Tables) -> dict[str, dict[str, Any]]:
    found = {"site": {"dispatches": _sites(tables)[0]}} if _has_lines(tables) else {}
    if _paths(tables):
        from rocnb.analysis.python.call_tree import nodes_of
        from rocnb.analysis.python.paths import call_paths

        found["call_path"] = {"dispatches": narrowed(call_paths(tables)[1])[nodes_of(tables, "dispatches")]}
    return found


@once
def _sites(tables: Tables) -> "tuple[Any, dict[Place, list[int]]]":
    """A number for each kernel's line and line of the cell, and the numbers that each line takes in."""
    from rocnb.analysis.trace.lines import UNATTRIBUTED, Place

    names = ("file", "line", "cell_line")
    numbers, firsts = distinct_rows(tables.column("dispatches", name).array for name in names)
    columns = tables.arrays("dispatches", names, firsts).values()
    cell, taken_in = tables.meta.cell_file, defaultdict(list)
    for number, (file, line, cell_line) in enumerate(zip(*map(plain, columns), strict=True)):
        places = {
            Place(name, at) for name, at in ((file, line), (cell, cell_line)) if name is not None and at
        }
        for place in places or [UNATTRIBUTED]:
            taken_in[place].append(number)
    return narrowed(numbers), taken_in


def data(tables: Tables) -> dict[str, Any]:
    """The lines with the most GPU time, and those that left the GPU idle for longest."""
    if not _has_lines(tables):
        return {}
    from rocnb.analysis.python.idle_lines import idle_by_line
    from rocnb.analysis.trace.lines import UNATTRIBUTED, attribution, source_text

    def largest(rows: dict[Any, dict[str, Any]], by: str) -> list[dict[str, Any]]:
        places = sorted((place for place in rows if rows[place][by]), key=lambda place: -rows[place][by])
        return [
            {"file": place[0], "line": place[1], "source": source_text(tables).get(place)}
            | {"function": _functions(tables).get(place), **rows[place]}
            for place in places[:_BRIEF_LINES]
        ]

    own = {place: work.dispatches for place, work in attribution(tables).own.items() if place != UNATTRIBUTED}
    launching = {place: {"gpu_ns": work.ns, "launches": work.count} for place, work in own.items()}
    idle = idle_by_line(tables)[0]
    least = _LEAST_BRIEF_SHARE * (sum(idle.values()) + sum(work.ns or 0 for work in own.values()))
    idling = {place: {"idle_ns": ns} for place, ns in idle.items() if ns >= least}
    return {"lines": largest(launching, "gpu_ns"), "idle_lines": largest(idling, "idle_ns")}


def brief(tables: Tables) -> list[str]:
    def at(row: dict[str, Any]) -> str:
        place = f"at {row['file']}, line {row['line']}"
        if row["source"]:
            return f"{place}: {row['source'].strip()}"
        return f"{place}, in {row['function']}" if row["function"] else place

    found = data(tables)
    return [
        *(
            f"{duration(row['gpu_ns'])} in {plural(row['launches'], 'launch', 'launches')} {at(row)}"
            for row in found.get("lines", ())
        ),
        *(f"{duration(row['idle_ns'])} idle {at(row)}" for row in found.get("idle_lines", ())),
    ]


def _has_lines(tables: Tables) -> bool:
    events = [tables.table(name, ["line", "cell_line"]) for name in ("dispatches", "copies")]
    return not all(column.array.isna().all() for frame in events for _, column in frame.items())


def _by_file(places: "Iterable[Place]") -> "dict[str, list[Place]]":
    found = defaultdict(list)
    for place in places:
        found[place.file].append(place)
    return found


def _rows(wanted: "list[Place]", written: "list[Place]", whole: bool) -> "list[Place | None]":
    """The lines of one file to show, in order. None stands for some that are left out."""
    if not (whole or len(written) <= _WHOLE_FILE_LINES):
        steps = range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
        near = {(place.line or 0) + step for place in wanted for step in steps}
        written = [place for place in written if place.line in near]
    rows: list[Place | None] = []
    for place in sorted({*wanted, *written}):
        if rows and rows[-1] != (place.file, (place.line or 0) - 1):
            rows.append(None)
        rows.append(place)
    return rows
