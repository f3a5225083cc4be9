"""Sections as the page receives them: a description in JSON, and two streams of columns.

The page unpacks `bars` to draw, and `details` only when an event is first asked about.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.core.intervals import integers
from rocnb.model.compact import index_type
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.units import clipped
from rocnb.views import tabs
from rocnb.views.markup import pack
from rocnb.views.timeline.lanes import KINDS, fact
from rocnb.views.timeline.planes import Planes
from rocnb.views.timeline.sections import Section

_VALUE_DIGITS = 15  # that a float64 holds exactly

_Facts = Callable[[str, np.ndarray], Any]


def encode(
    tables: Tables,
    sections: Mapping[str, Section],
    origin: int,
    groupings: tabs.Groupings,
    about: Mapping[str, Any],
) -> dict[str, str]:
    bars, details = Planes(), Planes()
    described = {}
    for name, section in sections.items():
        described[name] = entry = _times(section, origin, bars)
        if not (kind := KINDS.get(name)):
            continue
        read = partial(fact, tables, kind, section.frame)
        entry |= {"noun": kind.noun, "isWork": kind.is_work, "searched": kind.searched}
        kinds, examples = _kinds(section, read, kind.facts)
        names, texts = _coded(read("name", examples))
        entry |= {"kind": bars.add(kinds), "name": bars.add(names), "names": _shown(texts)}
        colours, legends, labels = zip(*map(kind.looks(tables, section.frame), texts), strict=True)
        entry |= {"colours": colours, "legends": legends, "labels": _shown(labels)}
        entry["facts"] = _columns(read, kind.facts, examples, details)
        entry["own"] = _columns(read, kind.own_facts, section.source, details)
        entry["groups"] = _groups(tables, name, section, groupings, details)
        if name == "kernels":
            facts = tabs.kernel_facts(tables)
            entry["more"] = [[_shown(fact) for fact in facts.get(text, {}).items()] for text in texts]
        if "value" in section.frame:
            entry["levels"] = _levels(section, bars)
        if kind.cause in sections:
            links = _positions(sections[kind.cause])[section.frame["link"].to_numpy()[section.source]]
            entry["link"] = {"to": kind.cause, **details.add(links, steps=True)}
    description = json.dumps({**about, "origin": str(origin), "sections": described}, separators=(",", ":"))
    return {"description": str(pack(description)), "bars": bars.packed(), "details": details.packed()}


def _levels(section: Section, planes: Planes) -> dict[str, Any]:
    """Values travel as whole numbers. Each row has a unit, and a power of ten that they were scaled by."""
    values = section.frame["value"].to_numpy()[section.source]
    largest = np.maximum.reduceat(np.abs(values), section.firsts)
    digits = np.where(np.logical_and.reduceat(values == values.round(), section.firsts), _VALUE_DIGITS, 6)
    powers = digits - np.ceil(np.log10(np.where(largest > 0, largest, 1))).astype(int)
    scales = 10.0 ** np.where(digits == _VALUE_DIGITS, np.minimum(powers, 0), powers)
    codes, units = _coded(section.frame["unit"].array[section.source[section.firsts]])
    return {
        "values": planes.add((values * np.repeat(scales, section.lengths)).round(), steps=True),
        "scales": scales.tolist(),
        "units": _shown([units[code] for code in codes]),
    }


def _groups(
    tables: Tables, name: str, section: Section, groupings: tabs.Groupings, planes: Planes
) -> dict[str, Any]:
    """Each bar's number in each grouping that takes in its table or, if it is of no table, its kind."""
    sizes = {table: tables.rows(table) for table in KINDS[name].tables} or {name: len(section.frame)}
    return {
        grouping: planes.add(
            np.concatenate([numbers.get(table, np.full(size, -1, np.int8)) for table, size in sizes.items()])[
                section.source
            ],
            steps=True,
        )
        for grouping, numbers in groupings.items()
        if numbers.keys() & sizes.keys()
    }


def _times(section: Section, origin: int, planes: Planes) -> dict[str, Any]:
    start, end = section.spans(slice(len(section)))
    length, gap = end - start, start - np.roll(end, 1)
    # A row's first start is given apart, so that it does not widen the column.
    gap[section.firsts] = 0
    columns = {
        "lengths": section.lengths,
        "begins": start[section.firsts] - origin,
        "gap": gap,
        "length": length,
    }
    if section.count is not None and section.busy is not None:
        columns |= {"count": section.count, "idle": length - section.busy}
    return {name: planes.add(values) for name, values in columns.items()}


def _kinds(section: Section, read: _Facts, facts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """A number for each distinct name and set of facts, and a row of the frame that has each."""
    columns = (read(name, section.source) for name in ["name", *facts])
    kinds, examples = distinct_rows(column for column in columns if column is not None)
    return kinds, section.source[examples]


def _coded(values: Any) -> tuple[np.ndarray, list[str]]:
    """Only the texts in use travel. A missing one is empty."""
    codes, used = pd.factorize(values.codes)
    return codes, np.append(values.categories.to_numpy(object), "")[used].tolist()


def _columns(read: _Facts, names: Sequence[str], rows: np.ndarray, planes: Planes) -> dict[str, Any]:
    """A missing number travels as -1."""
    columns: dict[str, Any] = {}
    for name in names:
        if (values := read(name, rows)) is None or values.isna().all():
            continue
        if values.dtype == "category":
            codes, texts = _coded(values)
            columns[name] = {**planes.add(codes, steps=len(texts) > 255), "texts": _shown(texts)}
        else:
            columns[name] = planes.add(integers(values), steps=name == "dispatch_id")
    return columns


def _positions(section: Section) -> np.ndarray:
    """Where each row of the frame is drawn as a bar of its own, or -1, with a last -1 for "no row"."""
    drawn = np.full(len(section.frame) + 1, -1, index_type(len(section)))
    alone = np.arange(len(section)) if section.count is None else np.flatnonzero(section.count == 1)
    drawn[section.source[alone]] = alone
    return drawn


def _shown(texts: Sequence[str]) -> list[str]:
    return [clipped(text) for text in texts]
