"""Working a thing out once for a profile, although HTML and text are asked for separately."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from rocnb.tables import Tables

T = TypeVar("T")


def per_profile(work: Callable[[Tables], T]) -> Callable[[Tables], T]:
    """Keeps the result as long as the tables live, so the result must not refer to them."""
    results: WeakKeyDictionary[Tables, T] = WeakKeyDictionary()

    @wraps(work)
    def remembered(tables: Tables) -> T:
        if tables not in results:
            results[tables] = work(tables)
        return results[tables]

    return remembered
