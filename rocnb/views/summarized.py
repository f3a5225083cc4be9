"""What `rocnb.summarize` found, as a page and as text."""

import pandas as pd

from rocnb import units
from rocnb.errors import Notice
from rocnb.views import tabs
from rocnb.views.document import document, framed
from rocnb.views.markup import render
from rocnb.views.names import short_names
from rocnb.views.tabs.ranks import remarks, table_context
from rocnb.views.text import MOST_NOTICES, aligned

_KERNELS = 10


def text(ranks: pd.DataFrame, kernels: pd.DataFrame, notices: list[Notice]) -> str:
    return units.printable(
        "\n".join([*_opening(ranks, notices), *remarks(ranks), "", *aligned(_top(kernels), 1)])
    )


def inline_html(ranks: pd.DataFrame, kernels: pd.DataFrame, notices: list[Notice]) -> str:
    opening = _opening(ranks, notices)
    body = render("plain.html", lines=opening, tables=[])
    if len(ranks):
        body += render("ranks.html", **table_context(ranks, tabs.INLINE_BUDGET))
    static = render("plain.html", lines=[*opening, *remarks(ranks)], tables=[_top(kernels)])
    return framed(document("Ranks", body), static)


def _opening(ranks: pd.DataFrame, notices: list[Notice]) -> list[str]:
    read = units.plural(int((ranks["status"] != "missing").sum()), "rank")
    return [f"Summary of {read}.", *(f"! {notice}" for notice in notices[:MOST_NOTICES])]


def _top(kernels: pd.DataFrame) -> list[list[str]]:
    top = kernels[:_KERNELS]
    labels = short_names(top["kernel"].dropna())
    rows = [
        [labels.get(kernel, "(unnamed)"), units.count(calls), units.duration(ns), units.percent(share)]
        for kernel, calls, ns, share in top[["kernel", "calls", "total_ns", "share"]].itertuples(False)
    ]
    return [["Kernel", "Count", "Total", "Share"], *rows]
