"""The `.rocnb` file: a ZIP archive of `profile.json` and a Parquet file for each table."""

from __future__ import annotations

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rocnb.errors import Error, Notice
from rocnb.files import replacing
from rocnb.formats.io.source import Damaged, Source, check_unpacked_size, open_zip, reading
from rocnb.model.arrays import categorical, categorical_from_codes, from_rows, nullable
from rocnb.model.schema import SCHEMA, TEXT
from rocnb.model.tables import Arrays, Meta, Tables
from rocnb.version import VERSION

FORMAT_VERSION = 2
_READABLE = range(1, FORMAT_VERSION + 1)
MANIFEST = "profile.json"
MAX_ROWS_PER_BYTE = 100  # real tables take over a byte a row
ALWAYS_READ_ROWS = 10**7
_READ_AT_ONCE_BYTES = 1 << 17  # opening such a table costs more than its columns do
_GROUP_ROWS = 1 << 22
_RISING = ("start_ns", "end_ns", "time_ns", "dispatch_id", "correlation_id", "range_id", "parent_id")


class _Version(msgspec.Struct):
    format: str
    version: int


class _Notice(msgspec.Struct):
    code: str
    message: str
    remedy: str


class _Manifest(_Version):
    written_by: str
    meta: Meta
    notices: list[_Notice]
    tables: list[str]


def write(tables: Tables, path: Path) -> Path:
    notices = [_Notice(*notice) for notice in tables.notices]
    stored = [name for name in SCHEMA if tables.rows(name) or _has_names(tables.table(name))]
    manifest = _Manifest("rocnb", FORMAT_VERSION, f"rocnb {VERSION}", tables.meta, notices, stored)
    with replacing(path) as partial_path, zipfile.ZipFile(partial_path, "w") as archive:
        archive.writestr(
            zipfile.ZipInfo(MANIFEST), msgspec.json.format(msgspec.json.encode(manifest, enc_hook=_plain))
        )
        for name in stored:
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), parquet(tables.table(name)))
    return path


def _has_names(table: pd.DataFrame) -> bool:
    return any(len(dtype.categories) for dtype in table.dtypes if isinstance(dtype, pd.CategoricalDtype))


def read(source: Source) -> list[Tables]:
    """Takes in the packed bytes at once, so that nothing done to the file later matters."""
    file = io.BytesIO(source.read()) if source.packed else source.path
    if not zipfile.is_zipfile(file):
        raise Error(f"{source} is cut short, and its tables cannot be found. Copy it again.")
    with open_zip(file) as archive:
        check_unpacked_size(source, source.size, sum(member.file_size for member in archive.infolist()))
        text = _member(archive, MANIFEST)
        if (version := msgspec.json.decode(text, type=_Version).version) not in _READABLE:
            raise Error(
                f"{source} has format version {version}; this rocnb reads 1 to {FORMAT_VERSION}. "
                "Upgrade rocnb."
            )
        manifest = msgspec.json.decode(text, type=_Manifest)
        packed = {name: _member(archive, f"{name}.parquet") for name in manifest.tables if name in SCHEMA}

    @cache
    def whole(name: str) -> Arrays:
        return _table(source.name, name, packed[name], None)

    def load(name: str, columns: Sequence[str] | None) -> Arrays:
        with reading(source):
            small = len(packed[name]) < _READ_AT_ONCE_BYTES
            return whole(name) if small else _table(source.name, name, packed[name], columns)

    notices = [Notice(*msgspec.structs.astuple(notice)) for notice in manifest.notices]
    tables = Tables({name: partial(load, name) for name in packed}, manifest.meta, notices)
    return [_from_version_1(tables) if version == 1 else tables]


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise Damaged(f"it lacks {name}")
    return archive.read(name)


def _from_version_1(tables: Tables) -> Tables:
    """Its pauses name no process. They were those of each that made no call during them."""
    details = dict(tables.meta.details)
    pauses = msgspec.convert(details.pop("pauses", []), list[tuple[int, int]])
    if not pauses:
        return tables
    calls = tables.table("calls", ["process", "start_ns"]).dropna()
    during = np.searchsorted(np.ravel(pauses), calls["start_ns"].to_numpy("int64"), "right") % 2 == 1
    everyone = set(tables.column("processes", "process").dropna().tolist())
    quiet = everyone - set(calls["process"][during].tolist()) or everyone
    rows = [
        {"process": each, "start_ns": a, "end_ns": b} for each in sorted(quiet) or [None] for a, b in pauses
    ]
    return tables.replace(replace(tables.meta, details=details), pauses=from_rows("pauses", rows))


def parquet(table: pd.DataFrame) -> bytes:
    columns = [_stored(str(name), values) for name, values in table.items()]
    arrow = pa.Table.from_arrays(
        [array for _, array in columns], schema=pa.schema(field for field, _ in columns)
    )
    rising = [name for name in _RISING if name in table and table[name].dtype.kind == "i"]
    sink = pa.BufferOutputStream()
    pq.write_table(
        arrow,
        sink,
        row_group_size=_GROUP_ROWS,
        compression="zstd",
        use_dictionary=[name for name in arrow.column_names if name not in (*rising, "duration_ns")],
        column_encoding=dict.fromkeys([*rising, *({"duration_ns"} & set(table))], "DELTA_BINARY_PACKED"),
        dictionary_pagesize_limit=1 << 30,
        write_statistics=False,
    )
    return sink.getvalue().to_pybytes()


def _table(name: str, table_name: str, content: bytes, columns: Sequence[str] | None) -> Arrays:
    file = pq.ParquetFile(pa.BufferReader(content))
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    rows = sum(group.num_rows for group in groups)
    check_unpacked_size(name, len(content), sum(group.total_byte_size for group in groups))
    if rows > max(ALWAYS_READ_ROWS, len(content) * MAX_ROWS_PER_BYTE):
        raise Error(
            f"{name} claims {rows:,} rows, past the limit of {MAX_ROWS_PER_BYTE} for each of its bytes."
        )
    for field in file.schema_arrow:
        about = SCHEMA[table_name].columns.get(field.name)
        if about is None or (
            (about.dtype == TEXT) != pa.types.is_dictionary(field.type) and not about.optional
        ):
            raise Damaged(f"`{table_name}` has a column `{field.name}` of {field.type}")
    wanted = None if columns is None else [name for name in file.schema_arrow.names if name in columns]
    table = file.read(wanted, use_threads=rows > _GROUP_ROWS >> 6)
    found = zip(table.schema, table.columns, strict=True)
    return Arrays(
        rows, {f.name: _values(f, each) for f, each in found if each.null_count < rows or f.metadata}
    )


def _stored(name: str, values: pd.Series) -> tuple[pa.Field, pa.Array]:
    if not isinstance(values.dtype, pd.CategoricalDtype):
        array = pa.array(values, from_pandas=True)
        return pa.field(name, array.type), array
    names, codes = values.cat.categories.astype(str).tolist(), values.cat.codes.to_numpy()
    array = pa.DictionaryArray.from_arrays(
        pa.array(codes, pa.int32(), codes < 0), pa.array(names, pa.string())
    )
    # Parquet keeps no dictionary for a column without values.
    unused = {"categories": msgspec.json.encode(names)} if names and array.null_count == len(array) else None
    return pa.field(name, array.type, metadata=unused), array


def _values(field: pa.Field, column: pa.ChunkedArray) -> Any:
    if pa.types.is_dictionary(field.type):
        unused = msgspec.json.decode((field.metadata or {}).get(b"categories", b"[]"), type=list[str])
        return (
            categorical_from_codes(np.full(len(column), -1), unused)
            if column.null_count == len(column)
            else categorical(column)
        )
    if pa.types.is_integer(field.type):
        return nullable(column)
    return column.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


def _plain(value: Any) -> Any:
    """NumPy's numbers, and mappings that are not dictionaries."""
    return value.item() if hasattr(value, "item") else dict(value)
