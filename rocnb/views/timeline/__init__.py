"""The timeline. Python lays out and packs the events; the scripts here draw them in a Bokeh plot."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from markupsafe import Markup

from rocnb.analysis.core.activity import busy, pauses
from rocnb.analysis.core.intervals import window
from rocnb.errors import Error
from rocnb.model.compact import all_rows
from rocnb.model.tables import Tables
from rocnb.views import tabs
from rocnb.views.markup import render
from rocnb.views.timeline.lanes import KINDS
from rocnb.views.timeline.merging import fit, thin
from rocnb.views.timeline.outline import outline
from rocnb.views.timeline.payload import encode
from rocnb.views.timeline.sections import Lane, Section, sections

MOST_EVENTS = 40_000_000  # a browser holds about 30 bytes for each, and no text longer than 512 MB
_COUNTED = [name for name, kind in KINDS.items() if kind.tables and kind.searched]
_FEWEST_BYTES_A_BAR, _USUAL_BYTES_A_BAR = 5, 9
_TOOLBAR_BYTES = 3500
_FEWEST_BARS = 40


def panel(
    tables: Tables,
    budget: int | None = None,
    origin: int | None = None,
    groupings: tabs.Groupings | None = None,
) -> Markup:
    """The timeline in at most `budget` bytes, or with None every event. Empty if nothing has a time.

    Its times count from `origin`, or else from the start of the profile.
    """
    events = sum(tables.rows(table) for name in _COUNTED for table in KINDS[name].tables)
    if budget is None and events > MOST_EVENTS:
        raise Error(
            f"A report holds at most {MOST_EVENTS:,} events, and this profile has {events:,}. "
            "Report a part of it, as in p.select(start_ns=..., end_ns=...).to_html(...)."
        )
    whole = sections(tables)
    if not whole:
        return Markup("")
    first = min(int(section.start.min()) for section in whole.values())
    last = max(int(section.end.max()) for section in whole.values())
    encoded = partial(_encode, tables, whole, (first, last), origin, groupings or {})
    shown, data = _fitted(whole, math.inf if budget is None else budget - _TOOLBAR_BYTES, encoded)
    recorded = [name for name in whole if name in _COUNTED]
    timed, kept = (sum(part[name].events for name in recorded) for part in (whole, shown))
    merged = [counts[counts > 1] for name in recorded if (counts := shown[name].count) is not None]
    html = render(
        "timeline_panel.html",
        untimed=events - timed,
        left_out=timed - kept,
        merged=sum(int(counts.sum()) for counts in merged),
        events=timed,
        rounded=last - first > 2**53,
    )
    scripts = "".join(
        f'<script type="text/plain" class="{name}">{text}</script>' for name, text in data.items()
    )
    return Markup(f'<div class="timeline">{html}{scripts}</div>')


def _fitted(
    whole: dict[str, Section], budget: float, encoded: Callable[..., dict[str, str]]
) -> tuple[dict[str, Section], dict[str, str]]:
    """How well events pack is known only by trying, so this merges further until they fit."""
    shown, bars = whole, sum(map(len, whole.values()))
    if bars * _FEWEST_BYTES_A_BAR > budget:
        bars = max(int(budget / _USUAL_BYTES_A_BAR), _FEWEST_BARS)
        shown = fit(whole, bars)
    while True:
        data = encoded(shown, bars)
        size = sum(map(len, data.values()))
        if size <= budget or bars <= _FEWEST_BARS:
            return shown, data
        bars = int(min(bars, sum(map(len, shown.values()))) * 0.9 * budget / size)
        shown = fit(shown, bars)


def _encode(
    tables: Tables,
    whole: dict[str, Section],
    extent: tuple[int, int],
    origin: int | None,
    groupings: tabs.Groupings,
    shown: dict[str, Section],
    bars: int,
) -> dict[str, str]:
    measured = window(tables) or extent
    first, last = min(extent[0], measured[0]), max(extent[1], measured[1])
    origin = measured[0] if origin is None else origin
    about = {
        "extent": [first - origin, last - origin],
        "measured": [time - origin for time in measured],
        "loaded": tables.meta.start_ns is None,
        "pauses": (np.column_stack([pauses(tables).starts, pauses(tables).ends]) - origin).tolist(),
        "selections": _selections(tables),
        "processes": outline(tables, shown),
        "busy": "unseen"
        if not tables.meta.gpu_traced
        else "serialized"
        if tables.meta.serialized
        else "shown",
    }
    work = [name for name in whole if KINDS[name].is_work]
    if any(len(shown[name]) < len(whole[name]) for name in work) and busy(tables):
        # The page works out busy time from the bars, which it cannot do once they are merged.
        shown = shown | thin({"busy": _busy(tables)}, bars // 20)
    return encode(tables, shown, origin, groupings, about)


def _selections(tables: Tables) -> list[dict[str, str]]:
    """The arguments of each `select` that led to this profile, as Python."""
    made = tables.meta.details.get("selections", [])
    return [{name: repr(value) for name, value in conditions.items()} for conditions in made]


def _busy(tables: Tables) -> Section:
    by_device = busy(tables)
    starts = np.concatenate([intervals.starts for intervals in by_device.values()])
    ends = np.concatenate([intervals.ends for intervals in by_device.values()])
    lanes = [Lane(0, device, "", 1) for device in by_device]
    lengths = np.fromiter(map(len, by_device.values()), np.intp)
    return Section(pd.DataFrame(), lanes, lengths, all_rows(len(starts)), (starts, ends))
