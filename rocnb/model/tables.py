"""`Tables`: a profile's data in the columns of `schema`, each read when first used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from rocnb.errors import Notice
from rocnb.model.column_types import as_column, missing_column, unwrapped
from rocnb.model.compact import compacted, expanded, is_long
from rocnb.model.schema import SCHEMA, Trait, tables_with

_SHARED_TIMES = ("start_ns", "end_ns")  # Analyses keep these, uncopied.


class Arrays(dict[str, Any]):
    """Columns by name. A DataFrame costs more to build than a small table does to read."""

    def __init__(self, rows: int, columns: Mapping[str, Any]) -> None:
        super().__init__(columns)
        self.rows = rows

    @classmethod
    def of(cls, table: pd.DataFrame) -> Arrays:
        return cls(len(table), {str(name): unwrapped(values) for name, values in table.items()})


Loader = Callable[[Sequence[str] | None], pd.DataFrame | Arrays]
"""Reads the named columns of one table, or with None all of them, in the same row order each time.

It may return more columns than were asked for, and leaves out those that its source lacks.
"""


@dataclass(frozen=True)
class Meta:
    """What is known of a profile as a whole. Every value can be written as JSON."""

    name: str = ""
    origin: str = ""  # "capture", "run", or the format that was read
    created: str | None = None  # ISO 8601
    start_ns: int | None = None  # the measured window, where the source has one
    end_ns: int | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    emulated: bool = False
    gpu_traced: bool = True  # false when GPU work could not be seen, so that none is not a finding
    serialized: bool = False  # counting ran kernels one at a time, so gaps and overlap mean nothing
    cell_file: str | None = None  # the file that `cell_line` counts in
    details: Mapping[str, Any] = field(default_factory=dict)  # facts of one feature, under its name


class Tables:
    def __init__(
        self,
        data: Mapping[str, pd.DataFrame | Loader] | None = None,
        meta: Meta | None = None,
        notices: Iterable[Notice] | Callable[[Tables], Iterable[Notice]] = (),
        compact: bool = False,
    ) -> None:
        """Absent tables are empty and absent columns missing. `duration_ns` is derived if absent.

        `compact` spends time to keep long columns in less memory, here and in each `replace` of these.
        """
        self._compact = compact
        self.meta = meta or Meta()
        self._notices = notices if callable(notices) else list(notices)
        self._stores = {name: _Store(name, source, compact) for name, source in (data or {}).items()}

    @cached_property
    def notices(self) -> list[Notice]:
        return list(dict.fromkeys(self._notices(self) if callable(self._notices) else self._notices))

    def table(self, name: str, columns: Sequence[str] | None = None) -> pd.DataFrame:
        """One table, with rows in no promised order. Naming columns spares reading the others."""
        store = self._store(name)
        if columns is None:
            present = store.arrays(None)
            columns = [
                each for each, about in SCHEMA[name].columns.items() if each in present or not about.optional
            ]
        return pd.DataFrame(store.arrays(columns), copy=False)

    def column(self, name: str, column: str) -> pd.Series:
        """One column, for less than a table of it costs. It is shared, so do not change it."""
        return pd.Series(self._store(name).arrays([column])[column], copy=False)

    def take(self, name: str, columns: Sequence[str], rows: np.ndarray) -> pd.DataFrame:
        """As `table(name, columns).iloc[rows]`, for the memory of those rows alone."""
        return pd.DataFrame(self.arrays(name, columns, rows), rows.astype(np.intp), copy=False)

    def arrays(self, name: str, columns: Sequence[str], rows: Any) -> dict[str, Any]:
        """The same without a DataFrame, which costs more to build than a few rows do to read."""
        return self._store(name).take(columns, rows)

    def prefetch(self, name: str, columns: Sequence[str]) -> None:
        """For columns that will be used one by one, since a file gives many in the time of one."""
        self._store(name).take(columns, slice(0))

    def rows(self, name: str) -> int:
        return self._store(name).rows()

    def loader(self, name: str) -> Callable[[Sequence[str] | None], Arrays]:
        """This table as the source of other `Tables`. Asked for every column, it gives those that it has."""
        return self._store(name).arrays

    @property
    def names(self) -> list[str]:
        """The tables that may have rows."""
        return list(self._stores)

    def replace(
        self,
        meta: Meta | None = None,
        notices: Iterable[Notice] | Callable[[Tables], Iterable[Notice]] = (),
        **data: pd.DataFrame | Loader,
    ) -> Tables:
        """A copy with other tables or another `meta`, and with `notices` added. Nothing is read yet."""
        added = notices if callable(notices) else list(notices)
        copy = Tables(
            data,
            meta or self.meta,
            lambda own: [*self.notices, *(added(own) if callable(added) else added)],
            self._compact,
        )
        copy._stores = self._stores | copy._stores
        return copy

    def in_memory(self, by_column: bool = False) -> Tables:
        """With everything read, and nothing kept of its source. `by_column` also makes it compact."""
        for store in self._stores.values():
            store.read_all(by_column)
        copy = Tables(None, self.meta, self.notices, self._compact or by_column)
        copy._stores = self._stores
        return copy

    def settled(self) -> Tables:
        """If it is large, without its source and without the earlier form of each table that was changed."""
        is_large = is_long(max(map(self.rows, tables_with(Trait.TIMED, without=Trait.PER_DISPATCH))))
        return self.in_memory(by_column=True) if is_large else self

    def without_notices(self, code: str) -> Tables:
        copy = Tables(None, self.meta, lambda _: [notice for notice in self.notices if notice.code != code])
        copy._stores = self._stores
        return copy

    def __reduce__(self) -> tuple[Any, ...]:
        return Tables, ({name: self.table(name) for name in self._stores}, self.meta, self.notices)

    def _store(self, name: str) -> _Store:
        return self._stores.get(name) or _empty(name)


class _Store:
    """One table's columns, as far as they have been read."""

    def __init__(self, name: str, source: pd.DataFrame | Loader | None, compact: bool = False) -> None:
        self._compact = compact
        self._name, self._schema, self._source = name, SCHEMA[name].columns, source
        self._read: dict[str, Any] = {}
        self._lacking: dict[str, Any] = {}
        self._rows = 0 if source is None else None

    def rows(self) -> int:
        if self._rows is None:
            self.arrays([next(iter(self._schema))])
        return self._rows or 0

    def arrays(self, columns: Sequence[str] | None) -> Arrays:
        fresh = self._load(None if columns is None else self._unread(columns))
        names = self._read if columns is None else columns
        found = {name: fresh[name] if name in fresh else expanded(self._stored(name)) for name in names}
        return Arrays(self._rows or 0, found)

    def take(self, columns: Sequence[str], rows: Any) -> dict[str, Any]:
        self._load(self._unread(columns))
        return {name: self._stored(name)[rows] for name in columns}

    def read_all(self, by_column: bool) -> None:
        if not by_column or not is_long(self.rows()):
            self._load(None)
            return
        self._compact = True
        self._read = {name: self._kept(name, column) for name, column in self._read.items()}
        for name in self._schema:
            self._load(self._unread([name]))
        self._source, self._lacking = None, {}

    def _unread(self, columns: Sequence[str]) -> list[str]:
        self._check(
            unread := [name for name in columns if name not in self._read and name not in self._lacking]
        )
        return unread

    def _stored(self, name: str) -> Any:
        if name not in self._read and name not in self._lacking:
            self._lacking[name] = self._kept(name, missing_column(self._schema[name].dtype, self._rows or 0))
        return self._read[name] if name in self._read else self._lacking[name]

    def _kept(self, name: str, column: Any) -> Any:
        return compacted(column) if self._compact and name not in _SHARED_TIMES else column

    def _check(self, columns: Iterable[str]) -> None:
        if unknown := [name for name in columns if name not in self._schema]:
            raise KeyError(f"The schema of `{self._name}` has no column {', '.join(map(repr, unknown))}.")

    def _load(self, columns: list[str] | None) -> dict[str, Any]:
        """Gives the columns that it added."""
        source, read, fresh = self._source, self._read, dict[str, Any]()
        if source is None or columns == []:
            return fresh
        timed = "end_ns" in self._schema and (columns is None or "duration_ns" in columns)
        if timed and columns is not None:
            columns = [*columns, *({"start_ns", "end_ns"} - {*columns, *read})]
        found = source if isinstance(source, pd.DataFrame) else source(columns)
        found = Arrays.of(found) if isinstance(found, pd.DataFrame) else found
        self._check(found)
        self._rows = found.rows
        for name, values in found.items():
            if name not in read:
                fresh[name] = typed = as_column(values, self._schema[name].dtype, found.rows)
                # An optional column with no value is one that the source lacks.
                absent = self._schema[name].optional and pd.isna(typed).all()
                (self._lacking if absent else read)[name] = self._kept(name, typed)
        is_whole = columns is None or isinstance(source, pd.DataFrame)
        if (timed or is_whole) and "duration_ns" not in read and "start_ns" in read and "end_ns" in read:
            fresh["duration_ns"] = read["end_ns"] - read["start_ns"]
            read["duration_ns"] = self._kept("duration_ns", fresh["duration_ns"])
        if is_whole:
            self._source = None
        return fresh


@cache
def _empty(name: str) -> _Store:
    return _Store(name, None)
