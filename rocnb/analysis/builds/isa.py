"""`isa()`: a build's instructions beside its source, from the profile or else from its code object."""

import re
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rocnb.analysis.builds.autotuning import trials
from rocnb.analysis.builds.kernels import grouped
from rocnb.analysis.builds.mix import instruction_class
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.kernel_names import short_names
from rocnb.analysis.core.kinds import Kernel, is_editable, kernel_kind
from rocnb.analysis.core.variants import build_numbers
from rocnb.analysis.sampling.listing import Code, Place, has_hot_spots, listing, sampled, sources
from rocnb.errors import Error
from rocnb.model.arrays import concat, from_rows, plain, records
from rocnb.model.names import matching
from rocnb.model.tables import Tables
from rocnb.recording.builds import known_code
from rocnb.units import plural

_TYPES = {"offset": "UInt64", "line": "Int32", "branch_target": "UInt64"}
_COLUMNS = ["kernel", "variant", "offset", "instruction", "class", "file", "line", "source", "branch_target"]
_GENERATED = re.compile(r"^triton_(poi|red|per|tem|for|unk)_|(^|_)fusion(_|$)")
_PADDING, _NO_RETURN = ("s_nop", "s_code_end"), ("s_branch", "s_endpgm")
_LEAST_SHARE = 0.05
_MOST_OWN_BUILDS = 8


class Build(NamedTuple):
    kernel: str
    variant: str | None
    number: int | None = None  # as in `build_numbers`, unless the profile has no launch of it
    process: int | None = None
    code_object: int | None = None
    digest: str | None = None


class Listing(NamedTuple):
    code: list[Code]
    text: dict[Place, str]


def isa(tables: Tables, kernel: str) -> pd.DataFrame:
    """`file` and `line` are the user's own, where the instruction comes from a library's inlined function."""
    printed = short_names(sorted({build.kernel for build in builds(tables)}))
    # `mm` means that kernel, although it is also a pattern that fits `bmm`.
    wanted = [name for name in printed if kernel in (name, printed[name])] or matching(printed, kernel)
    if not wanted:
        raise Error(f"This profile has no kernel {kernel!r}. kernels() lists those that it has.")
    rows, failures = [], {}
    for build in (each for each in builds(tables) if each.kernel in wanted):
        try:
            found = listing_of(tables, build)
        except Error as error:
            failures[build] = error
            continue
        for code in found.code:
            place = next(iter(code.own_places), (None, None))
            described = (code.instruction, instruction_class(code.instruction), *place, found.text.get(place))  # type: ignore[arg-type]
            rows.append((*build[:2], code.offset, *described, code.branch_target))
    for first in list(failures.values())[:1]:
        if not rows:
            raise first
        warnings.warn(f"{plural(len(failures), 'build')} left out. {first}", stacklevel=3)
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object).astype(_TYPES).infer_objects()


@once
def builds(tables: Tables) -> list[Build]:
    """Those that took longest come first, but a tuner's trials count for nothing."""
    numbers, firsts = build_numbers(tables)
    launches = records(tables.take("dispatches", ["kernel", "variant", "process", "code_object"], firsts))
    objects = records(tables.table("code_objects", ["process", "code_object", "digest"]))
    digests = {(each["process"], each["code_object"]): each["digest"] for each in objects}
    durations = tables.column("dispatches", "duration_ns").to_numpy("float64", na_value=0)
    found = [
        Build(**each, number=number, digest=digests.get((each["process"], each["code_object"])))
        for number in np.argsort(-np.bincount(numbers, durations * ~trials(tables)), kind="stable").tolist()
        if (each := launches[number])["kernel"]
    ]
    return (
        _with_sampled_code(tables, found) if tables.rows("instructions") and has_hot_spots(tables) else found
    )


def _with_sampled_code(tables: Tables, launched: list[Build]) -> list[Build]:
    """Where launches do not name their code objects, or are not there, samples and thread traces do."""
    functions, found = listing(tables).functions, {build[:2]: build for build in launched}
    for site in sampled(tables).sites:
        if site.kernel and site.row is not None and functions[site.row].name == site.kernel:
            build = found.get((site.kernel, site.variant), Build(site.kernel, site.variant))
            if build.code_object is None:
                found[build[:2]] = build._replace(process=site.process, code_object=site.code_object)
    placed = {build.kernel for build in found.values() if build.code_object is not None}
    return [build for build in found.values() if build.code_object is not None or build.kernel not in placed]


@once
def own_builds(tables: Tables) -> list[Build]:
    """Those that are listed unasked: the user's own, if they matter, and those that the profile holds.

    Disassembling takes time, which a capture of a library's or a compiler's kernels must not pay.
    """
    by_build = grouped(tables, "variant")
    shares = by_build.groupby("kernel")["share"].sum()
    asked = any("kernel" in each for each in tables.meta.details.get("selections", ()))
    generated = set(tables.column("dispatches", "kernel")[tables.column("dispatches", "hlo_op").notna()])

    def is_own(build: Build) -> bool:
        code, name = known_code.find(build.digest), build.kernel
        if code is None or code.image is None or shares.get(name, 0) < _LEAST_SHARE:
            return False
        written = is_editable(name) and not _GENERATED.search(name) and name not in generated
        return asked or (written and kernel_kind(name) == Kernel.COMPUTE and code.is_small)

    return [build for build in builds(tables) if is_own(build) or _held(tables, build)][:_MOST_OWN_BUILDS]


def listing_of(tables: Tables, build: Build) -> Listing:
    """Raises an Error that says why, if there is none."""
    if held := _held(tables, build):
        files = {file for code in held for file, _ in code.places}
        return Listing(_unpadded(held), sources(tables).of_files(files, build.process))
    try:
        if not (code := known_code.find(build.digest)):
            raise Error(
                "This profile does not hold its code. Capture it again, and save it with --isa (isa=True)."
            )
        from rocnb.recording.builds.listings import listing as read

        found = read(code, build.kernel)
    except Error as error:
        raise Error(f"There is no ISA for {build.kernel}. {error}") from None
    columns = (plain(found.instructions[name].array) for name in Code._fields)
    text = {(each["file"], each["line"]): each["source"] for each in records(found.sources)}
    return Listing(_unpadded([*map(Code, *columns)]), text)


def _unpadded(code: list[Code]) -> list[Code]:
    """Without the no-ops that only align what follows, as those after the loading of arguments do."""
    targets, kept, reached = {each.branch_target for each in code}, [], True
    for each in code:
        mnemonic = (each.instruction or "").partition(" ")[0]
        if reached or each.offset in targets or mnemonic not in _PADDING:
            kept.append(each)
            reached = mnemonic not in _NO_RETURN
    return kept


def _held(tables: Tables, build: Build) -> list[Code]:
    if not tables.rows("instructions"):
        return []
    rows = _whole_functions(tables).get((build.kernel, build.process, build.code_object), range(0))
    return listing(tables).code[rows.start : rows.stop]


@once
def _whole_functions(tables: Tables) -> dict[tuple[Any, ...], range]:
    listed = listing(tables)
    places = ((listed.functions[row], place) for place, row in listed.rows.items())
    return {(function.name, *place[:2]): function.rows for function, place in places if function.whole}


def with_listings(tables: Tables, own: bool = False) -> Tables:
    """For saving: with the listings that have been read and, if `own`, those that the page would show."""
    if not any(map(known_code.find, tables.column("code_objects", "digest").cat.categories)):
        return tables
    wanted = own_builds(tables) if own else []
    instructions, lines = [], []
    texts = {(each["file"], each["line"]): each["source"] for each in records(tables.table("sources"))}
    for build in builds(tables):
        code = known_code.find(build.digest)
        if code and (build.kernel in code.listings or build in wanted) and not _held(tables, build):
            with suppress(Error):
                found = _apart(listing_of(tables, build), texts)
                place = {"process": build.process, "code_object": build.code_object}
                named = {"kernel": build.kernel, "symbol": code.symbols[build.kernel], **place}
                instructions += [each._asdict() | named for each in found.code]
                new = sorted(found.text.keys() - texts.keys())
                lines += [
                    {"process": build.process, "file": f, "line": n, "source": found.text[f, n]}
                    for f, n in new
                ]
                texts |= found.text
    added = {"instructions": instructions, "sources": lines}
    return tables.replace(
        None, (), **{name: _extended(tables, name, rows) for name, rows in added.items() if rows}
    )


def _apart(found: Listing, texts: dict[Place, str]) -> Listing:
    """With each instruction at its user's line. Two programs may have been compiled under one file name."""
    mark = ""
    while any(texts.get((file + mark, line), text) != text for (file, line), text in found.text.items()):
        mark += "'"
    code = [
        each._replace(file=file and file + mark, line=line, inlined_at=None)
        for each in found.code
        for file, line in each.own_places[:1] or [(None, None)]
    ]
    used = {each.file for each in code}
    return Listing(code, {(f + mark, n): text for (f, n), text in found.text.items() if f + mark in used})


def _extended(tables: Tables, name: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    return concat([tables.table(name), Tables({name: from_rows(name, rows)}).table(name)])
