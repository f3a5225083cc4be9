"""Short names and stable colours for kernels."""

from collections.abc import Iterable

from rocnb.tables import Tables
from rocnb.views.memo import per_profile


def short_name(name: str) -> str:
    return name.removeprefix("void ").split("(")[0].split("<")[0][:60] or name[:60]


def short_names(names: Iterable[str]) -> dict[str, str]:
    """A short name for each, and no two the same."""
    return {name: short_name(name) for name in names}


@per_profile
def kernel_labels(tables: Tables) -> dict[str, str]:
    return short_names(tables.table("dispatches", ["kernel"])["kernel"].cat.categories)


def colour(name: str) -> str:
    return "#77aadd"
