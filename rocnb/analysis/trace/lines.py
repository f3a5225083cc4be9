"""GPU time, launches, copies and waiting for each line of Python."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.core.cache import once
from rocnb.analysis.core.copies import all_copies
from rocnb.analysis.core.intervals import integers
from rocnb.analysis.core.joins import sums
from rocnb.analysis.core.kinds import waiting_calls
from rocnb.model.arrays import plain
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.recording.python.source_lines import lines_to_keep


class Place(NamedTuple):
    file: str
    line: int | None


UNATTRIBUTED = Place("unattributed", None)


@dataclass
class Tally:
    """Events of one kind. A total is zero where there were none, and None where none was measured."""

    count: int = 0
    ns: int | None = 0
    bytes: int | None = 0

    def add(self, other: "Tally") -> None:
        self.ns, self.bytes = (
            new if not self.count else old if new is None else (old or 0) + new
            for old, new in ((self.ns, other.ns), (self.bytes, other.bytes))
        )
        self.count += other.count


@dataclass
class Work:
    """What one line caused."""

    dispatches: Tally = field(default_factory=Tally)
    copies: Tally = field(default_factory=Tally)
    calls: Tally = field(default_factory=Tally)  # those that waited for the GPU
    kernels: dict[str | None, Tally] = field(default_factory=dict)
    inferred: bool = False

    def by_time(self) -> list[tuple[str | None, Tally]]:
        return sorted(self.kernels.items(), key=lambda item: -(item[1].ns or 0))


class Attribution(NamedTuple):
    own: dict[Place, Work]  # by the innermost line of the user's code
    inclusive: dict[Place, Work]  # the same, and a line of the cell also has what it called


def lines(tables: Tables) -> pd.DataFrame:
    """Most GPU time first. Every column but `inclusive_gpu_ns` adds up to the profile's total."""
    own, inclusive = attribution(tables)
    works = [own.get(place, Work()) for place in inclusive]
    numbers: dict[str, list[int | None]] = {
        "gpu_ns": [work.dispatches.ns for work in works],
        "launches": [work.dispatches.count for work in works],
        "copies": [work.copies.count for work in works],
        "copy_bytes": [work.copies.bytes for work in works],
        "copy_ns": [work.copies.ns for work in works],
        "inclusive_gpu_ns": [work.dispatches.ns for work in inclusive.values()],
    }
    unknown: list[int | None] = [None] * len(works)
    table = pd.DataFrame(
        {
            "file": pd.Series([place.file for place in inclusive], dtype=str),
            "line": pd.array([place.line for place in inclusive], "Int32"),
            "source": pd.Series([source_text(tables).get(place) for place in inclusive], dtype=object),
            **{
                name: pd.array(n if tables.meta.gpu_traced else unknown, "Int64")
                for name, n in numbers.items()
            },
            "wait_ns": pd.array([w.calls.ns for w in works] if tables.rows("calls") else unknown, "Int64"),
            "inferred": np.array([work.inferred for work in inclusive.values()], bool),
        }
    )
    table.insert(4, "share", table["gpu_ns"].astype("float64") / (table["gpu_ns"].sum() or np.nan))
    order = ["gpu_ns", "inclusive_gpu_ns", "wait_ns", "file", "line"]
    return table.sort_values(order, ascending=[False, False, False, True, True], ignore_index=True)


@once
def source_text(tables: Tables) -> dict[Place, str]:
    sources = tables.table("sources", ["file", "line", "source"]).dropna()
    by_file: dict[str, dict[int, str]] = defaultdict(dict)
    for file, line, text in sources.itertuples(False, None):
        by_file[file][int(line)] = text
    return {
        Place(file, line): texts[line]
        for file, texts in by_file.items()
        for line in sorted(_fit_to_show(tables, file, texts) & texts.keys())
    }


def _fit_to_show(tables: Tables, file: str, texts: dict[int, str]) -> set[int]:
    """A file of format 1 holds whole scripts and cells, with whatever secrets they have."""
    is_profiled = file == tables.meta.cell_file
    if max(texts) != len(texts) or (is_profiled and file.startswith("In[")):
        return set(texts)
    works = _own_by_file(tables).get(file, {})
    launching = {line for line, work in works.items() if work.dispatches.count or work.copies.count}
    cell_lines = tables.column("calls", "cell_line").dropna() if is_profiled else ()
    text = "\n".join(texts[line] for line in sorted(texts))
    return lines_to_keep(text, launching, set(works), int(np.min(cell_lines)) if len(cell_lines) else None)


@once
def _own_by_file(tables: Tables) -> dict[str, dict[int, Work]]:
    """A line that only called others has no work of its own."""
    own, inclusive = attribution(tables)
    found: dict[str, dict[int, Work]] = defaultdict(dict)
    for place in inclusive:
        found[place.file][place.line or 0] = own.get(place, Work())
    return found


@once
def attribution(tables: Tables) -> Attribution:
    found, cell = Attribution({}, {}), tables.meta.cell_file
    for table in ("dispatches", "copies", "calls"):
        for file, line, cell_line, kernel, inferred, tally in _sites(tables, table):
            caller = Place(cell, cell_line) if cell is not None and cell_line else None
            place = Place(file, line) if file is not None and line else caller or UNATTRIBUTED
            works = [found.own.setdefault(place, Work())]
            works += [found.inclusive.setdefault(each, Work()) for each in {place, caller or place}]
            for work in works:
                getattr(work, table).add(tally)
                work.inferred |= inferred
                if table == "dispatches":
                    work.kernels.setdefault(kernel, Tally()).add(tally)
    return found


def _sites(tables: Tables, table: str) -> Iterator[tuple[str | None, int, int, str | None, bool, Tally]]:
    """Totals for each combination of file, line, cell line, kernel and being inferred."""
    keys = ["file", "line", "cell_line", "inferred", *["kernel"] * (table == "dispatches")]
    rows = waiting_calls(tables) if table == "calls" else slice(None)
    tables.prefetch(table, [*keys, "duration_ns"])

    def column(name: str) -> Any:
        return (
            all_copies(tables)[name].array if table == "copies" else tables.arrays(table, [name], rows)[name]
        )

    sites, first = distinct_rows(map(column, keys))

    def total(name: str) -> list[int | None]:
        values = column(name)
        found = sums(sites, integers(values, 0), len(first)).astype(object)
        if values.isna().any():
            found[np.bincount(sites, ~values.isna()) == 0] = None
        return found.tolist()

    sizes = total("bytes") if table == "copies" else [0] * len(first)
    tallies = map(Tally, sums(sites, 1, len(first)).tolist(), total("duration_ns"), sizes)
    for tally, file, line, cell_line, inferred, *kernel in zip(
        tallies, *(plain(column(name)[first]) for name in keys), strict=True
    ):
        yield file, max(line or 0, 0), max(cell_line or 0, 0), next(iter(kernel), None), bool(inferred), tally
