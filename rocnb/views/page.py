"""The page: the same under a cell and in an exported file."""

from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from rocnb.files import replacing
from rocnb.tables import Tables
from rocnb.views import tabs
from rocnb.views.document import document, framed
from rocnb.views.markup import HOME, pack, render


class _Part(NamedTuple):
    name: str
    title: str
    html: Markup
    tab: bool


def inline_html(tables: Tables) -> str:
    return framed(_page(tables, "", tabs.INLINE_BUDGET), Markup(""))


def write_report(tables: Tables, path: Path, title: str | None = None, redact: bool = False) -> Path:
    with replacing(path) as partial:
        partial.write_text(_page(tables, title or "", tabs.REPORT_BUDGET), "utf-8")
    return path


def _page(tables: Tables, title: str, budget: int) -> str:
    parts = []
    for name, module in tabs.parts().items():
        if (html := tabs.render(name, tables, budget)) is not None:
            packed = Markup('<script type="text/plain" class="html">{}</script>').format(pack(html))
            parts.append(_Part(name, module.TITLE, packed, module.ORDER >= 0))
    files = [f"tabs/{part.name}.{kind}" for part in parts for kind in ("css", "js")]
    return document(title, render("page.html", parts=parts), [f for f in files if (HOME / f).exists()])
