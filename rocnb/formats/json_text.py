"""JSON traces, parsed straight into the few fields that a reader names."""

from __future__ import annotations

import re
from typing import Any, TypeVar

import msgspec

from rocnb.errors import Error, Notice
from rocnb.formats.source import Source, cut_short

T = TypeVar("T")

_NOT_FINITE = re.compile(rb'(?<=":) ?-?(?:inf|nan|NaN|Infinity)(?=\s*[,}])')
_TAIL_BYTES = 4 << 20


class Record(msgspec.Struct, gc=False):
    """Base of the parsed records, of which there are too many for the garbage collector to follow."""


def decode(source: Source, shape: type[T], next_record: bytes, closing: bytes) -> tuple[T, list[Notice]]:
    """The file as `shape`.

    One that is cut short is ended, with `closing`, before the last record whose start matches `next_record`.
    """
    text: Any = source.read(text=True)
    try:
        return _parsed(text, shape), [cut_short(source)] if source.ends_early else []
    except msgspec.DecodeError as error:
        if "truncated" not in str(error):
            raise
    boundary = re.compile(rb"\}(?=\s*,\s*\{\s*" + next_record + rb")")
    ends = [found.end() for found in boundary.finditer(text, max(len(text) - _TAIL_BYTES, 0))]
    try:
        text[ends[-1] :] = closing
        return _parsed(text, shape), [cut_short(source)]
    except (IndexError, msgspec.DecodeError):
        raise Error(
            f"{source} is cut short before its first whole record. Copy it again, or record again."
        ) from None


def _parsed(text: bytearray, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=shape, strict=False)
    except msgspec.DecodeError as error:
        # C++ streams write `inf` for the bandwidth of a copy that took no time.
        if "invalid character" not in str(error) or not _NOT_FINITE.search(text):
            raise
    return msgspec.json.decode(_NOT_FINITE.sub(b"null", text), type=shape, strict=False)
