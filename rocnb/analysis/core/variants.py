"""The builds of a profile's kernels, and when to name one."""

from collections import Counter
from typing import Any

import numpy as np

from rocnb.analysis.core.cache import once
from rocnb.model.arrays import plain
from rocnb.model.compact import narrowed
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables
from rocnb.model.variants import names_only_code


@once
def build_numbers(tables: Tables) -> tuple[np.ndarray, np.ndarray]:
    """The number of each dispatch's build, and the first dispatch of each build."""
    numbers, firsts = distinct_rows(tables.column("dispatches", name).array for name in ("kernel", "variant"))
    return narrowed(numbers), firsts


@once
def build_counts(tables: Tables) -> Counter[str | None]:
    return Counter(plain(tables.column("dispatches", "kernel").array[build_numbers(tables)[1]]))


def variant_to_show(tables: Tables, kernel: Any, variant: Any) -> str | None:
    """Triton's constants always, and a code object only if it is one of several."""
    if not isinstance(variant, str) or (names_only_code(variant) and build_counts(tables)[kernel] < 2):
        return None
    return variant


def of_build(tables: Tables, kernel: Any, variant: Any, sentence: str) -> str:
    shown = variant_to_show(tables, kernel, variant)
    return f"Build {shown}. {sentence}" if shown else sentence
