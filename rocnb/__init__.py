"""Profile AMD GPU work in a Jupyter cell. Start with `%load_ext rocnb`, then `%%rocprof`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rocnb.errors import Error, Notice
from rocnb.version import VERSION as __version__

if TYPE_CHECKING:
    from rocnb.api.comparing import compare
    from rocnb.api.loading import load, merge
    from rocnb.api.summarizing import summarize
    from rocnb.profile import Profile

__all__ = ["Error", "Notice", "Profile", "__version__", "compare", "load", "merge", "summarize"]

# Imported on first use, so that `import rocnb` loads neither pandas nor Bokeh.
_HOMES = {
    "Profile": "profile",
    "compare": "api.comparing",
    "load": "api.loading",
    "merge": "api.loading",
    "summarize": "api.summarizing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rocnb' has no attribute {name!r}")
    return getattr(import_module(f"rocnb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
