"""The metrics of each GPU, the named sets of them, and those that users add."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from rocnb.errors import Error
from rocnb.metrics.architectures import DEVICE_FACTS, definitions, family, lineage
from rocnb.metrics.formulas import LAUNCH_FACTS, is_counter, names, parse

CUSTOM = "Custom"


class Metric(NamedTuple):
    panel: str
    name: str
    formula: str
    unit: str = ""
    peak: str = ""
    meaning: str = ""


_added: dict[str, Metric] = {}


def add_metric(
    name: str, formula: str, unit: str = "", *, peak: str | float | None = None, meaning: str = ""
) -> None:
    """Define a metric for every profile in this process, replacing an earlier one of that name.

    In `formula` a counter stands for its sum over launches, as in `SQ_INSTS_VALU / SQ_WAVES`.
    `launches`, `time_ns` and the GPU's figures, such as `compute_units`, are there too. The metric
    appears in the panel "Custom", and `--counters NAME` collects what it needs.
    """
    if not all(isinstance(text, str) for text in (name, formula, unit, meaning)) or not name.strip():
        raise Error("A metric needs a name and a formula, and both are text, as are its unit and meaning.")
    if name in set_names():
        raise Error(f"{name!r} is a set of counters. Give the metric another name.")
    metric = Metric(CUSTOM, name, formula, unit, "" if peak is None else str(peak), meaning)
    known = {"launches", "time_ns", *LAUNCH_FACTS, *DEVICE_FACTS}.union(
        *definitions("architectures").values()
    )
    for text in (metric.formula, metric.peak or "0"):
        for term in names(parse(text)):
            if not is_counter(term) and term not in known:
                hint = suggestion(term, known) or " Counters start with a capital letter."
                raise Error(f"The formula {text!r} names {term!r}, which is unknown.{hint}")
    if metric.peak and any(map(is_counter, names(parse(metric.peak)))):
        raise Error(f"A peak depends on the GPU alone, so {metric.peak!r} may name no counter.")
    _added[name] = _with_default_peak(metric)


def catalog(gfx: str) -> list[Metric]:
    """Every metric of this architecture, whether or not a given SDK has its counters."""
    return [*_built_in(gfx), *_added.values()]


def set_names() -> list[str]:
    return [*definitions("catalog")["sets"], "all"]


def members(set_name: str, gfx: str) -> list[Metric]:
    if set_name == "all":
        return catalog(gfx)
    listed = definitions("catalog")["sets"][set_name]
    panels = {metric.panel for metric in _built_in(gfx)}
    return [
        metric
        for metric in _built_in(gfx)
        if metric.panel in listed or (metric.name in listed and metric.name not in panels)
    ]


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest names; or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in sorted(known)}
    close = get_close_matches(name.lower(), by_lower, n=4)
    return f" Did you mean {', '.join(by_lower[match] for match in close)}?" if close else ""


@cache
def _built_in(gfx: str) -> list[Metric]:
    panels: dict[str, dict[str, Metric]] = {}
    architectures = lineage(gfx)
    for file in definitions("catalog")["files"][family(gfx)]:
        for panel, entries in definitions(file).items():
            for name, entry in entries.items():
                fields = {}
                if "like" in entry:
                    other_panel, _, other = entry["like"].partition("/")
                    fields = panels[other_panel][other]._asdict()
                fields |= {key: value for key, value in entry.items() if key not in ("like", "on")}
                for architecture in architectures:
                    fields |= entry.get("on", {}).get(architecture, {})
                metric = Metric(**fields | {"panel": panel, "name": name})
                panels.setdefault(panel, {})[name] = _with_default_peak(metric)
    return [metric for panel in panels.values() for metric in panel.values() if metric.formula]


def _with_default_peak(metric: Metric) -> Metric:
    return metric._replace(peak="100") if metric.unit == "%" and not metric.peak else metric
