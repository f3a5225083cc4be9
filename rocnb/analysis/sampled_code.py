"""Samples reduced to distinct places in the code. Nothing after this grows with the number of samples."""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.memo import once
from rocnb.analysis.waits import awaited, limits
from rocnb.tables import Tables

ADDRESS = ["process", "code_object", "offset"]
_DESCRIPTION = ["instruction", "file", "line", "inlined_at"]
_LIBRARY = re.compile(
    r"^/opt/rocm[^/]*/(include|lib|llvm)/|^/usr/(include|lib)/|/include/(hip|c\+\+)/|/lib/clang/"
    r"|/_rocm_sdk_|/triton/language/|/hiprtc_runtime\.h$|/device-libs/"
)

Place = tuple[str, int]


@once
def listing(tables: Tables) -> pd.DataFrame:
    """`instructions` in order, with a number for each `function`.

    One function is loaded again on every GPU and in every process, so `row` is where the first copy of an
    instruction is. Functions that only share a name, as a tuned Triton kernel's variants do, stay apart.
    """
    extras = ["inlined_at", "symbol", "context", "branch_target", "wave_size"]
    code = tables.table("instructions", [*ADDRESS, "kernel", "instruction", "file", "line", *extras])
    code = code.drop_duplicates(ADDRESS).sort_values(ADDRESS, ignore_index=True)
    owners = _numbered(code, ["process", "code_object", "kernel", "symbol"])
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    content = _numbered(code, ["kernel", "offset", *_DESCRIPTION])
    rows, functions = np.arange(len(code)), np.zeros(len(code), int)
    first: dict[bytes, int] = {}
    for start, end in zip(starts, [*starts[1:], len(code)], strict=False):
        functions[start:end] = first.setdefault(content[start:end].tobytes(), start)
        rows[start:end] += functions[start] - start
    return code.assign(row=rows, function=functions)


@once
def sites(tables: Tables) -> pd.DataFrame:
    """One row for each kernel and address, with counts that can be added up.

    `row` is its place in `listing`, if any. `own_file` and `own_line` are the innermost line that is not in
    a library's header, and `source` is its text. Files without addresses are told apart by their text.
    """
    keys = ["kernel", *ADDRESS, *_DESCRIPTION]
    samples = tables.table("samples", [*keys, "active_lanes", "issued", "stall_reason"])
    addressed = samples["offset"].notna().all()
    site = _numbered(samples, ["kernel", *ADDRESS] if addressed else keys)
    count = int(site.max(initial=-1)) + 1
    example = np.empty(count, np.intp)
    example[site] = np.arange(len(site))
    table = samples[keys].take(example).reset_index(drop=True)
    table = table.astype(dict.fromkeys(["kernel", "instruction", "file", "inlined_at"], object))
    _describe_from_listing(table, listing(tables))
    own = [own_place(places(*each)) for each in zip(table.file, table.line, table.inlined_at, strict=True)]
    table["own_file"] = pd.Series([file for file, _ in own], dtype=object)
    table["own_line"] = pd.Series([line or None for _, line in own], dtype="Int32")
    lines = pd.DataFrame({"process": table["process"], "file": table["own_file"], "line": table["own_line"]})
    table[["source", "executions"]] = source_of(tables, lines)
    return table.assign(**_counts(samples, site, count))


def source_of(tables: Tables, lines: pd.DataFrame) -> pd.DataFrame:
    """The `source` and `executions` of each file and line: the process's own, or else any other's."""
    known = tables.table("sources", ["process", "file", "line", "source", "executions"])
    known = known[known["file"].isin(lines["file"].dropna().unique())].dropna(subset="line")
    known = known.astype({"file": object, "source": object, "executions": "Int64"})
    found = [
        lines[key].merge(known.drop_duplicates(key), how="left", on=key)[["source", "executions"]]
        for key in (["process", "file", "line"], ["file", "line"])
    ]
    return found[0].where(found[0].notna(), found[1]).set_axis(lines.index)


def places(file: Any, line: Any, inlined_at: Any) -> tuple[Place, ...]:
    """An instruction's own line, then each call through which it was inlined. An unknown line is 0."""
    own = ((file, 0 if pd.isna(line) else int(line)),) if isinstance(file, str) else ()
    return own + _calls(inlined_at) if isinstance(inlined_at, str) else own


@lru_cache(maxsize=4096)
def own_place(stack: tuple[Place, ...]) -> tuple[str | None, int]:
    numbered = [place for place in stack if place[1]]
    return next(iter([*(place for place in numbered if not _LIBRARY.search(place[0])), *numbered]), (None, 0))


@once
def waits(tables: Tables) -> dict[int, list[int]]:
    """For each sampled wait, the memory instructions that it waits for, all as rows of `listing`."""
    code, sampled = listing(tables), sites(tables).dropna(subset=["row", "instruction"])
    rows = {row for row, text in zip(sampled["row"], sampled["instruction"], strict=True) if limits(text)}
    found = {}
    # Without branches, a file that lists only sampled instructions would look like straight-line code.
    whole = code[code["symbol"].notna() & (code["row"] == code.index)]
    for start in {code["function"].iat[row] for row in rows}:
        function = whole[whole["function"] == start]
        texts = [text if isinstance(text, str) else "" for text in function["instruction"]]
        targets = [None if pd.isna(target) else int(target) for target in function["branch_target"]]
        asked = [row - start for row in rows if start <= row < start + len(function)]
        for wait, positions in awaited(function["offset"].tolist(), texts, targets, asked).items():
            found[start + wait] = [start + position for position in positions]
    return found


def _calls(inlined_at: str) -> tuple[Place, ...]:
    calls = (call.rpartition(":") for call in inlined_at.split(" -> "))
    return tuple((file, int(line) if line.isdecimal() else 0) for file, _, line in calls)


def _numbered(frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Numbers the distinct rows from 0, several times as fast as grouping by nullable columns."""
    key, size = np.zeros(len(frame), np.int64), 1
    for name in columns:
        codes, count = _codes(frame[name])
        if count > 1:
            if size * count >= 1 << 62:
                key, seen = pd.factorize(key)
                size = len(seen)
            key *= count
            key += codes
            size *= count
    return pd.factorize(key, size_hint=1024)[0]


def _codes(column: pd.Series) -> tuple[np.ndarray, int]:
    """Codes from -1, and how many there could be."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(), len(column.cat.categories) + 1
    low, high = column.min(), column.max()
    if pd.isna(low) or (low == high and not column.hasnans):
        return np.zeros(0, np.int64), 1
    if column.dtype.kind in "iu" and int(low) >= 0 and int(high) < 1 << 31:
        return column.to_numpy("int64", na_value=int(high) + 1) - 1, int(high) + 2
    codes, values = pd.factorize(column)
    return codes, len(values) + 1


def _describe_from_listing(table: pd.DataFrame, code: pd.DataFrame) -> None:
    listed = table[ADDRESS].merge(code.dropna(subset="offset"), how="left", on=ADDRESS)
    table["row"] = listed["row"].astype("Int64")
    for name in _DESCRIPTION:
        table[name] = table[name].where(table[name].notna(), listed[name].astype(table[name].dtype))


def _counts(samples: pd.DataFrame, site: np.ndarray, count: int) -> dict[str, np.ndarray]:
    lanes, issued, reason = samples["active_lanes"], samples["issued"], samples["stall_reason"].cat
    # One pass counts every outcome: 0 is not known, 1 issued, 2 stalled for no given reason, then reasons.
    outcome = (reason.codes.to_numpy() + np.int16(3)) * ~issued.to_numpy(bool, na_value=True)
    outcome += issued.to_numpy(bool, na_value=False)
    kinds = len(reason.categories) + 3
    outcomes = np.bincount(site * kinds + outcome, minlength=count * kinds).reshape(count, kinds)
    total = outcomes.sum(axis=1)
    return {
        "samples": total,
        "lanes": np.bincount(site, lanes.to_numpy("float64", na_value=0), count),
        "samples_with_lanes": total - np.bincount(site[lanes.isna().to_numpy()], minlength=count),
        "issued": outcomes[:, 1],
        "stalled": outcomes[:, 2:].sum(axis=1),
        **{
            f"stalled_{name.lower()}": stalls
            for name, stalls in zip(reason.categories, outcomes[:, 3:].T, strict=True)
            if stalls.any()
        },
    }
