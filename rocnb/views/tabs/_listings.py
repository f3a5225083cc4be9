"""The rows of the Hot spots tab: for each kernel its source lines and its instructions, and their links."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import pandas as pd

from rocnb.analysis.hotspots import stall_in_words, summed
from rocnb.analysis.sampled_code import Place, listing, own_place, places, sites, source_of, waits
from rocnb.tables import Tables

Row = dict[Hashable, Any]

_MOST_KERNELS = 30
_FEWEST_ROWS = 80
_NEARBY_INSTRUCTIONS = 4
_NEARBY_LINES = 3
_DESCRIPTION = ["offset", "instruction", "file", "line", "inlined_at"]


def kernel_listings(tables: Tables, rows: int) -> tuple[list[Row], int]:
    """The hottest kernels, which share about `rows` instructions, and how many kernels that leaves out."""
    sampled = sites(tables)
    totals = summed(sampled, ["kernel"]).sort_values("samples", ascending=False, kind="stable")
    kernels = _records(totals.head(max(1, min(_MOST_KERNELS, rows // (2 * _FEWEST_ROWS)))))
    for index, kernel in enumerate(kernels):
        name = kernel["kernel"]
        own = sampled[sampled["kernel"].isna() if name is None else sampled["kernel"] == name]
        room = max(_FEWEST_ROWS, rows // (2 if index < len(kernels) - 1 else 1))
        instructions, kernel["hidden_share"] = _instructions(tables, own, room)
        rows -= len(instructions)
        kernel["lines"] = _lines(tables, own, instructions)
        kernel["instructions"] = instructions
        kernel["counted"] = any(line["executions"] is not None for line in kernel["lines"])
        kernel["addressed"] = any(row["offset"] is not None for row in instructions)
        kernel["lineless_share"] = own["samples"][own["own_line"].isna()].sum() / kernel["samples"]
    return kernels, len(totals) - len(kernels)


def place_label(file: Any, line: Any) -> str:
    return f"{file.rpartition('/')[2]}:{line or '?'}"


def _records(table: pd.DataFrame) -> list[Row]:
    """Rows with None for what is missing, and for sampled ones their `stalls`, commonest first."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    reasons = [str(name) for name in table if str(name).startswith("stalled_")]
    hottest = max((row.get("samples", 0) for row in rows), default=0)
    for row in rows if hottest else ():
        stalls = [(name, stall_in_words(name), row[name] / row["samples"]) for name in reasons if row[name]]
        row["stalls"] = sorted(stalls, key=lambda stall: -stall[2])
        row["level"] = row["samples"] / hottest
    return rows


def _instructions(tables: Tables, own: pd.DataFrame, room: int) -> tuple[list[Row], float]:
    code, awaited = listing(tables), waits(tables)
    counted = summed(own, ["row", *_DESCRIPTION]).sort_values("samples", ascending=False, kind="stable")
    hot = _records(counted.head(room))
    by_row = {row["row"]: row for row in hot if row["row"] is not None}
    functions = code["function"].iloc[list(by_row)].unique()
    whole = code.index[code["function"].isin(functions) & (code["row"] == code.index)].tolist()
    chosen = whole if len(whole) <= room else _around(by_row, set(whole), awaited, room)
    shown, previous = [], None
    for row in _records(code.iloc[chosen][["row", "function", "kernel", "branch_target", *_DESCRIPTION]]):
        starts_function = previous is None or previous["function"] != row["function"]
        row["heading"] = row["kernel"] if starts_function and len(functions) > 1 else None
        row["gap"] = row["row"] - (row["function"] if starts_function else previous["row"] + 1)  # type: ignore[index]
        row["awaits"] = awaited.get(row["row"], [])
        shown.append(previous := {"samples": 0, **row, **by_row.get(row["row"], {})})
    plain = {"heading": None, "gap": 0, "awaits": [], "branch_target": None}
    unlisted = [plain | row for row in hot if row["row"] is None]
    shown += sorted(unlisted, key=lambda row: row["offset"] or 0)
    return shown, 1 - sum(row["samples"] for row in shown) / own["samples"].sum()


def _around(hot: Iterable[int], possible: set[int], awaited: dict[int, list[int]], room: int) -> list[int]:
    """The stretches around the hottest instructions, for functions too long to show whole."""
    chosen: set[int] = set()
    for row in hot:
        if len(chosen) >= room:
            break
        chosen |= possible & {*range(row - _NEARBY_INSTRUCTIONS, row + 2), *awaited.get(row, ())}
    return sorted(chosen)


def _lines(tables: Tables, own: pd.DataFrame, instructions: list[Row]) -> list[Row]:
    """The lines that `instructions` come from, with some around them. Notes on each instruction its lines."""
    counted = _records(summed(own, ["own_file", "own_line"]).dropna(subset="own_line"))
    by_place = {(row["own_file"], row["own_line"]): row for row in counted}
    stacks = [places(row["file"], row["line"], row["inlined_at"]) for row in instructions]
    used = {place for stack in stacks for place in _from_own(stack)}
    nearby = {(file, line + step) for file, line in used for step in range(-_NEARBY_LINES, _NEARBY_LINES + 1)}
    heat: Counter[str] = Counter()
    for (file, _), row in by_place.items():
        heat[file] += row["samples"]
    wanted = pd.DataFrame(
        sorted(nearby, key=lambda place: (-heat[place[0]], place)), columns=["file", "line"]
    )
    wanted = wanted.astype({"file": object, "line": "Int32"})
    wanted["process"] = own["process"].iloc[:1].repeat(len(wanted)).array
    inside = _samples_inside_calls(own)
    lines: list[Row] = []
    for row in _records(pd.concat([wanted, source_of(tables, wanted)], axis=1)):
        place = (row["file"], row["line"])
        if place in used or row["source"] is not None:
            row["starts_file"] = not lines or lines[-1]["file"] != row["file"]
            row["gap"] = not row["starts_file"] and lines[-1]["line"] + 1 < row["line"]
            row["inlined_share"] = inside[place] / own["samples"].sum()
            lines.append({"samples": 0, **row, **by_place.get(place, {})})
    numbers = {(line["file"], line["line"]): number for number, line in enumerate(lines)}
    for row, stack in zip(instructions, stacks, strict=True):
        row["lines"] = [numbers[place] for place in _from_own(stack)]
        row["origin"] = ", inlined at ".join(place_label(*place) for place in stack)
    return lines


def _from_own(stack: tuple[Place, ...]) -> list[Place]:
    own = own_place(stack)
    return [place for place in stack[stack.index(own) :] if place[1]] if own[1] else []


def _samples_inside_calls(own: pd.DataFrame) -> Counter[Place]:
    inside: Counter[Place] = Counter()
    for *where, samples in own[["file", "line", "inlined_at", "samples"]].itertuples(index=False):
        inside.update(dict.fromkeys(_from_own(places(*where))[1:], samples))
    return inside
