"""Working out a formula, for whole columns at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rocnb.metrics.formulas import Formula, Operation

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "min": np.minimum,
    "max": np.maximum,
    "round": np.rint,
    "floor": np.floor,
    "ceil": np.ceil,
    "positive": lambda values: np.maximum(values, 0),
}


def evaluate(
    formula: Formula, value: Callable[[str], Any], by_launch: Callable[[Formula], Any] | None = None
) -> Any:
    """`value` gives what a name stands for. Division by zero is left to NumPy's error state.

    `positive(a)` cuts off each launch's noise before launches are added, so it is handed to `by_launch`.
    """
    if isinstance(formula, Operation):
        if by_launch and formula.name == "positive":
            return by_launch(formula)
        return _FUNCTIONS[formula.name](*[evaluate(part, value, by_launch) for part in formula.arguments])
    return value(formula) if isinstance(formula, str) else formula
