"""Building a table's columns from what parsers give, with no Python for each row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rocnb.model.compact import blocks, blockwise, index_type
from rocnb.model.schema import INT32, INT64, SCHEMA, TEXT, UINT64
from rocnb.model.tables import Arrays, Loader

_MOST_SHARED_NAMES = 4096


def lazy(rows: int, columns: Mapping[str, Any]) -> Callable[[Sequence[str] | None], Arrays]:
    """A table whose columns are arrays, constants, or functions that are called when theirs is wanted."""

    def load(wanted: Sequence[str] | None) -> Arrays:
        chosen = {name: value for name, value in columns.items() if wanted is None or name in wanted}
        found = {name: value() if callable(value) else value for name, value in chosen.items()}
        return Arrays(rows, {name: values for name, values in found.items() if values is not None})

    return load


def from_rows(table: str, rows: Iterable[Mapping[str, Any]]) -> Loader:
    """A small table of the schema's, from plain values. What a row lacks is missing."""
    listed = list(rows)

    def column(name: str) -> Any:
        return typed_column([row.get(name) for row in listed], SCHEMA[table].columns[name].dtype)

    given = {name for row in listed for name in row}
    return lazy(len(listed), {name: partial(column, name) for name in SCHEMA[table].columns if name in given})


def frame(rows: int, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Columns side by side, by position and uncopied. None stands for a column that the source lacks."""
    arrays = {
        name: v.array if isinstance(v, pd.Series) else v for name, v in columns.items() if v is not None
    }
    return pd.DataFrame(arrays, pd.RangeIndex(rows), copy=False)


def with_columns(table: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """As `assign`, which before pandas 3 copies the whole table. None adds nothing."""
    table = table.copy(deep=False)
    for name, values in columns.items():
        if values is not None:
            table[name] = values
    return table


def nullable(column: pa.Array | pa.ChunkedArray) -> pd.arrays.IntegerArray:
    if not column.null_count:
        return pd.arrays.IntegerArray(np.array(column), np.zeros(len(column), bool))
    return pd.arrays.IntegerArray(np.array(column.fill_null(0)), np.array(column.is_null()))


def categorical(column: pa.ChunkedArray) -> pd.Categorical:
    """From Arrow's dictionary of text or bytes."""
    whole = column.unify_dictionaries().combine_chunks()
    names = [name.decode(errors="replace") for name in whole.dictionary.cast(pa.binary()).to_pylist()]
    return categorical_from_codes(whole.indices.fill_null(-1).to_numpy(), names)


def categorical_from_codes(
    codes: np.ndarray, names: Iterable[str | None], sort: bool = False
) -> pd.Categorical:
    """`names[code]` for each code, or missing for -1. Names may repeat or be None."""
    listed = list(names)
    distinct = [name for name in dict.fromkeys(listed) if name is not None]
    if sort:
        distinct.sort()
    small = np.min_scalar_type(-len(distinct) - 1)
    numbers: dict[str | None, int] = {None: -1} | {name: number for number, name in enumerate(distinct)}
    codes = np.array([*map(numbers.__getitem__, listed), -1], small)[codes]
    make_type = _text_type if len(distinct) <= _MOST_SHARED_NAMES else _text_type.__wrapped__
    return pd.Categorical.from_codes(codes, dtype=make_type(tuple(distinct)), validate=False)  # type: ignore[call-arg]


@lru_cache(maxsize=128)
def _text_type(names: tuple[str, ...]) -> pd.CategoricalDtype:
    """The ranks of a job have the same names, and making this is most of the cost of a short column."""
    return pd.CategoricalDtype(pd.Index(np.array(names, object), dtype=str))


def strings(values: Iterable[str | None]) -> pd.Categorical:
    codes, names = pd.factorize(np.fromiter(values, object))
    return categorical_from_codes(codes, names)


def renamed(column: pd.Series | pd.Categorical, rename: Callable[[str], str | None]) -> pd.Categorical:
    """Calls `rename` once for each distinct text."""
    values = column.array if isinstance(column, pd.Series) else column
    return categorical_from_codes(values.codes, map(rename, values.categories.tolist()))  # type: ignore[attr-defined]


def coalesce(top: pd.Categorical, below: pd.Categorical) -> pd.Categorical:
    """Each row's text from `top` or, where that has none, from `below`."""
    codes = np.where(top.codes < 0, below.codes, top.codes.astype(np.intp) + len(below.categories))
    return categorical_from_codes(codes, [*below.categories, *top.categories])


def numbered(column: pd.Series | pd.Categorical, number: Callable[[str], int | None]) -> Any:
    """Calls `number` once for each distinct text."""
    values: Any = column.array if isinstance(column, pd.Series) else column
    return ints_from_codes(values.codes, map(number, values.categories.tolist()))


def ints_from_codes(codes: np.ndarray, given: Iterable[int | None]) -> pd.arrays.IntegerArray:
    """As `categorical_from_codes`, for whole numbers."""
    numbers = [*given, None]
    known = np.array([0 if found is None else found for found in numbers], np.int64)
    missing = np.array([found is None for found in numbers])
    return pd.arrays.IntegerArray(known.take(codes), missing.take(codes))


def ints(values: Iterable[int | None], kind: pa.DataType | None = None) -> pd.arrays.IntegerArray:
    return nullable(pa.array(list(values), kind or pa.int64(), from_pandas=True))


def typed_column(values: Sequence[Any], dtype: str) -> Any:
    """A column of one of the schema's types, from plain values and None."""
    if dtype == TEXT:
        return categorical_from_codes(np.arange(len(values)), values, sort=True)
    if dtype in (INT64, INT32, UINT64):
        return ints(values, pa.type_for_alias(dtype.lower()))
    return pd.array(values, dtype)  # type: ignore[call-overload]


def bits_set(masks: np.ndarray) -> np.ndarray:
    codes, distinct = pd.factorize(masks)
    return np.unpackbits(distinct.view(np.uint8)).reshape(-1, 64).sum(1, np.int32).take(codes)


def field(records: Iterable[Any], path: str) -> Iterable[Any]:
    return map(attrgetter(path), records)


def positions(keys: Any, wanted: Any) -> np.ndarray:
    """Where each of `wanted` first is among the whole numbers `keys`, or -1. Missing values match nothing."""
    keys, wanted = pd.array(keys, "Int64", copy=False), pd.array(wanted, "Int64", copy=False)
    known, asked, present = (
        keys.to_numpy("int64", na_value=0),
        wanted.to_numpy("int64", na_value=0),
        ~keys.isna(),
    )
    if not present.any():
        return np.full(len(asked), -1)
    some = known[present.argmax()]
    low, high = int(known.min(where=present, initial=some)), int(known.max(where=present, initial=some))
    if high - low < 8 * np.count_nonzero(present) + 4096:
        table = np.full(high - low + 2, -1, index_type(len(known)))
        for block in reversed([*blocks(len(known))]):
            rows = block.start + np.flatnonzero(present[block])[::-1]
            table[known[rows] - low] = rows

        def look_up(values: np.ndarray) -> np.ndarray:
            return table[np.minimum((values - low).view(np.uint64), high - low + 1).view(np.int64)].astype(
                np.intp
            )

        found = blockwise(look_up, asked)
    else:
        rows = np.flatnonzero(present)
        rows = rows[~pd.Index(known[rows]).duplicated()]
        found = np.append(rows, -1)[pd.Index(known[rows]).get_indexer(asked)]
    found[wanted.isna()] = -1
    return found


def within_process(events: pd.DataFrame | Mapping[str, Any], column: str) -> Any:
    """An id that counts within each process, as a key over all of them."""
    keys = events["process"].to_numpy("int64", na_value=0) << 40
    keys += events[column].to_numpy("int64", na_value=0)
    return pd.arrays.IntegerArray(keys, np.array(events[column].isna()))


def plain(values: Any) -> list[Any]:
    """An array as plain Python, with None for what is missing."""
    if isinstance(values, pd.Categorical):
        return np.array([*values.categories.tolist(), None], object)[values.codes].tolist()
    return pd.array(values, copy=False).to_numpy(object, na_value=None).tolist()  # type: ignore[call-overload]


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows of a small table as plain Python, with None for what is missing."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def take(values: Any, rows: np.ndarray) -> Any:
    """`values[rows]`, and missing where a row is -1."""
    array = values.array if isinstance(values, pd.Series) else values
    if isinstance(array, np.ndarray | pd.arrays.NumpyExtensionArray):
        array = pd.array(np.asarray(array))
    return array.take(rows, allow_fill=True)


def coalesce_ints(values: Any, others: Any) -> Any:
    """Each of the whole numbers `values` or, where that is missing, the one in `others`."""
    missing = values.isna()
    filled = np.where(missing, others.to_numpy("int64", na_value=0), values.to_numpy("int64", na_value=0))
    return pd.arrays.IntegerArray(filled, missing & others.isna())


def concat(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Rows of one frame after another's. Text stays categorical, and a column that one lacks is missing."""
    filled = [part for part in frames if len(part)] or list(frames[:1])
    if len(filled) == 1:
        return filled[0].reset_index(drop=True)
    joined = concat_arrays([Arrays.of(part) for part in filled])
    return frame(joined.rows, joined)


def concat_arrays(parts: Sequence[Arrays]) -> Arrays:
    columns = {}
    for name, model in {name: each for part in parts for name, each in part.items()}.items():
        pieces = [part[name] if name in part else take(model[:0], np.full(part.rows, -1)) for part in parts]
        if all(isinstance(piece, pd.Categorical) for piece in pieces):
            columns[name] = _concat_text(pieces)
        else:
            columns[name] = _concat_values(pieces)
    return Arrays(sum(part.rows for part in parts), columns)


def _concat_values(pieces: list[Any]) -> Any:
    if isinstance(pieces[0], pd.api.extensions.ExtensionArray) and len({each.dtype for each in pieces}) == 1:
        # Despite its name, this is part of pandas' public interface for arrays.
        return pieces[0]._concat_same_type(pieces)  # type: ignore[attr-defined]
    return pd.concat([pd.Series(piece, copy=False) for piece in pieces], ignore_index=True).array


def _concat_text(pieces: list[pd.Categorical]) -> pd.Categorical:
    names: list[str] = []
    firsts: dict[int, int] = {}  # of each type's names among them
    codes = []
    for piece in pieces:
        if id(piece.dtype) not in firsts:
            firsts[id(piece.dtype)] = len(names)
            names += piece.categories.tolist()
        codes.append(np.where(piece.codes < 0, -1, piece.codes.astype(np.int32) + firsts[id(piece.dtype)]))
    return categorical_from_codes(np.concatenate(codes), names)
