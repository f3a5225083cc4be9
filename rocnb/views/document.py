"""A self-contained HTML document, and the frame that shows one in a notebook."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from markupsafe import Markup

from rocnb.views.markup import HOME, asset, pack, render


@dataclass(frozen=True, repr=False)
class View:
    """Something to show in a notebook."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return self.text


def document(title: str, body: Markup, assets: Iterable[str] = (), *, bokeh: bool = False) -> str:
    """Wraps `body` with the shared styles and scripts, and with `assets`, which are paths under `views/`.

    A body that holds a timeline needs `bokeh`.
    """
    paths = ["assets/page.css", "assets/page.js", "assets/table.js", *assets]
    if bokeh:
        paths += [f"timeline/{path.name}" for path in sorted((HOME / "timeline").glob("*.*s"))]
    styles = Markup("".join(asset(path) for path in paths if path.endswith(".css")))
    scripts = _scripts(tuple(path for path in paths if path.endswith(".js")), bokeh)
    return "".join([render("document.html", title=title, styles=styles), body, scripts])


def framed(page: str, static: Markup) -> str:
    """`page` in a sandbox. `static` shows until it has loaded, and wherever scripts are not allowed."""
    source = page.replace("&", "&amp;").replace('"', "&quot;")
    frame = Markup(
        '<iframe title="rocnb profile" sandbox="allow-scripts" onload="{}"'
        ' style="display:block;width:100%;height:0;border:0" srcdoc="'
    ).format(asset("assets/host.js"))
    return f'<div class="rocnb"><div class="rocnb-static">{static}</div>{frame}{source}"></iframe></div>'


def bokeh_version() -> str:
    from importlib.metadata import version

    return version("bokeh")


@cache
def _scripts(paths: tuple[str, ...], bokeh: bool) -> Markup:
    code = pack("\n".join(asset(path) for path in paths))
    return render("scripts.html", packed=[_bokeh(), code] if bokeh else [code])


@cache
def _bokeh() -> Markup:
    # Found without importing Bokeh, which takes longer than building a page.
    package = find_spec("bokeh")
    assert package and package.origin
    return pack((Path(package.origin).parent / "server/static/js/bokeh.min.js").read_bytes())
