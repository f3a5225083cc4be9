"""The formula language: arithmetic on counters, which start with a capital, and lower-case terms."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from rocnb.errors import Error

LONGEST = 2000  # characters
DEEPEST = 64  # operations inside each other; far from Python's recursion limit

LAUNCH_FACTS = (
    "grid_size",
    "workgroup_size",
    "vgprs",
    "agprs",
    "sgprs",
    "workgroup_lds_bytes",
    "scratch_bytes",
    "occupancy_limit",
    "vgpr_limit",
    "sgpr_limit",
    "lds_limit",
    "workgroup_limit",
)
"""Known of each dispatch without counting. Like counters, they stand for their sum over launches."""

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%"}
_ARGUMENTS = {"min": 2, "max": 2, "round": 1, "floor": 1, "ceil": 1, "positive": 1, "either": 2}


class Operation(NamedTuple):
    name: str
    arguments: tuple[Formula, ...]


Formula = float | str | Operation


def is_counter(name: str) -> bool:
    return name[:1].isupper()


@cache
def parse(text: str) -> Formula:
    if len(text) > LONGEST:
        raise Error(f"A formula may have {LONGEST} characters, and this one has {len(text)}.")
    try:
        return _convert(ast.parse(" ".join(text.split()), mode="eval").body, 0)
    except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
        raise Error(f"Cannot read the formula {text!r}: {getattr(error, 'msg', error)}.") from None


def _convert(node: ast.expr, depth: int) -> Formula:
    if depth > DEEPEST:
        raise ValueError(f"it has more than {DEEPEST} operations nested or in a row")

    def apply(name: str, *arguments: ast.expr) -> Operation:
        return Operation(name, tuple(_convert(argument, depth + 1) for argument in arguments))

    match node:
        case ast.Name(name):
            return name
        case ast.Constant(int() | float() as number):
            return float(str(number))
        case ast.UnaryOp(ast.USub(), operand):
            return apply("-", ast.Constant(0), operand)
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return apply(_OPERATORS[type(operator)], left, right)
        case ast.Call(ast.Name(name), arguments, []) if _ARGUMENTS.get(name) == len(arguments):
            return apply(name, *arguments)
    functions = ", ".join(f"{name}({'a, b' if count == 2 else 'a'})" for name, count in _ARGUMENTS.items())
    raise ValueError(f"`{ast.unparse(node)}` is not a number, a name, one of + - * / %, or {functions}")


@cache
def names(formula: Formula) -> tuple[str, ...]:
    """Every name in it, once, from left to right."""
    if isinstance(formula, Operation):
        return tuple(dict.fromkeys(name for argument in formula.arguments for name in names(argument)))
    return (formula,) if isinstance(formula, str) else ()


class Expander:
    """Rewrites formulas for one GPU, until they name only counters and facts.

    `spelling` gives the name under which a counter can be had, or None. `either(a, b)` becomes `a`
    if all of its counters can be had, and else `b`.
    """

    def __init__(self, terms: Mapping[str, str | float], spelling: Callable[[str], str | None]) -> None:
        self._terms = terms
        self._spelling = cache(spelling)
        self._expand = cache(self._rewrite)

    def __call__(self, text: str) -> Formula:
        return self._expand(parse(text))

    def lacking(self, formula: Formula) -> list[str]:
        return [name for name in names(formula) if is_counter(name) and not self._spelling(name)]

    def _rewrite(self, formula: Formula) -> Formula:
        if isinstance(formula, Operation):
            arguments = tuple(map(self._expand, formula.arguments))
            if formula.name == "either":
                return arguments[bool(self.lacking(arguments[0]))]
            return Operation(formula.name, arguments)
        if not isinstance(formula, str):
            return formula
        if is_counter(formula):
            return self._spelling(formula) or formula
        term = self._terms.get(formula)
        if term is None:
            return formula
        return self(term) if isinstance(term, str) else float(term)
