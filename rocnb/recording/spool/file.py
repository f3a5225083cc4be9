"""A spool file as NumPy arrays, in the layout of `tool.h`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from rocnb.errors import Error
from rocnb.model.arrays import categorical_from_codes
from rocnb.model.compact import blocks
from rocnb.recording.sdk.binding import constants, ffi
from rocnb.recording.spool.packed_records import PackedRecords

KIND = constants("rocnb_kind")
FLAG = constants("rocnb_flag")
TOPIC = constants("rocnb_topic")
SLOT_BYTES, HEADER_BYTES = (constants("rocnb_sizes")[name] for name in ("SLOT_BYTES", "HEADER_BYTES"))

_SLOT = np.dtype(f"V{SLOT_BYTES}")
_LAYOUTS = {
    "COUNTER": "rocnb_counter",
    "TRANSFER": "rocnb_transfer",
    "GRAPH_CALL": "rocnb_graph_call",
    "TEXT": "rocnb_text",
    "FACT": "rocnb_fact",
    "FRAME": "rocnb_frame",
}
_WITH_DETAIL = ("DISPATCH", "COPY", "ALLOCATION")

Facts = dict[int, dict[str, Any]]
"""What is known of each subject of one topic."""


class Spool:
    """The file may be deleted afterwards."""

    def __init__(self, path: Path, source: Path) -> None:
        """`source` is where it can be opened, even if `path` is gone."""
        self.path, self.source = path, source
        slot_count = source.stat().st_size // SLOT_BYTES
        if slot_count * SLOT_BYTES < HEADER_BYTES:
            raise Error(f"{path} is cut short, and holds no records.")
        self.header = ffi.new("rocnb_header *")
        with source.open("rb") as file:
            file.readinto(ffi.buffer(self.header))
            if self.header.magic != constants("rocnb_spool_format")["SPOOL_MAGIC"]:
                raise Error(f"{path} is not a spool of this version of rocnb.")
            slots, details, range_slots = _by_kind(file, slot_count)
        self.samples: Any = slots.pop("SAMPLE").view(record_type("rocnb_sample"))
        # Structured arrays, or after `pack` some `PackedRecords`.
        self.records: dict[str, Any] = {
            name: own.view(record_type(_LAYOUTS.get(name, "rocnb_event"))) for name, own in slots.items()
        }
        self.details: dict[str, Any] = {
            name: own.view(record_type("rocnb_detail")) for name, own in details.items()
        }
        self.range_slots = range_slots[self._sort("RANGE")]
        for name in self.records.keys() - {*_LAYOUTS, "RANGE"}:
            self._sort(name)
        self.texts = _texts(self.records.pop("TEXT"))
        self.facts = self._facts(self.records.pop("FACT"))
        self.process = self.facts["process"].get(0, {})

    def pack(self) -> None:
        """Shrinks the records that come by the million, which can then be read only field by field."""
        self.details["DISPATCH"] = PackedRecords(self.details["DISPATCH"])
        for kind in ("CALL", "DISPATCH", "RANGE"):
            self.records[kind] = PackedRecords(self.records[kind])

    def names(self, keys: np.ndarray) -> pd.Categorical:
        codes, distinct = pd.factorize(keys, size_hint=1024)
        return categorical_from_codes(codes, map(self.texts.get, distinct.tolist()), sort=True)

    def _sort(self, kind: str) -> np.ndarray:
        """Threads fill chunks of their own, so the file is in order only thread by thread."""
        events = self.records[kind]
        keys = (
            self.details[kind]["id"]
            if kind == "DISPATCH"
            else events["correlation" if kind == "COPY" else "start_ns"]
        )
        order = keys.argsort(kind="stable")
        if (order[1:] < order[:-1]).any():
            for records in [events, self.details[kind]] if kind in self.details else [events]:
                # A word at a time, so that there is no second copy of them all.
                for words in records.view(np.uint64).reshape(len(records), -1).T:
                    words[:] = words[order]
        return order

    def _facts(self, records: np.ndarray) -> dict[str, Facts]:
        by_topic: dict[int, Facts] = defaultdict(lambda: defaultdict(dict))
        for topic, subject, name, is_text, value in records[
            ["topic", "subject", "name", "is_text", "value"]
        ].tolist():
            by_topic[topic][subject][self.texts.get(name, "")] = self.texts.get(value) if is_text else value
        return {name.removeprefix("OF_").lower(): dict(by_topic[topic]) for name, topic in TOPIC.items()}


def _by_kind(file: BinaryIO, count: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray]:
    """The slots of each kind, the details that follow some, and where the ranges lie.

    A mapping of the file would count as a second copy of it in memory, so it is read twice in blocks.
    """
    kinds = np.empty(count, np.uint8)
    for block, slots in _blocks_of(file, count):
        kinds[block] = slots.view(np.uint8)[::SLOT_BYTES][: len(kinds[block])]
    kinds[: HEADER_BYTES // SLOT_BYTES] = KIND["UNUSED"]
    if kinds[-1] in [KIND[name] for name in _WITH_DETAIL]:
        kinds[-1] = KIND["UNUSED"]
    counts = np.sum([np.bincount(kinds[block], minlength=256) for block in blocks(count)], axis=0)
    records = {name: np.empty(counts[KIND[name]], _SLOT) for name in KIND.keys() - {"UNUSED", "DETAIL"}}
    details = {name: np.empty_like(records[name]) for name in _WITH_DETAIL}
    filled = {name: 0 for name, own in records.items() if len(own)}
    for block, slots in _blocks_of(file, count):
        for name, first in filled.items():
            where = np.flatnonzero(kinds[block] == KIND[name])
            filled[name] += len(where)
            slots.take(where, out=records[name][first : filled[name]], mode="clip")
            if name in details:
                slots.take(where + 1, out=details[name][first : filled[name]], mode="clip")
    return records, details, np.flatnonzero(kinds == KIND["RANGE"])


def _blocks_of(file: BinaryIO, count: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Each with the slot after it, which may be the detail of its last."""
    for block in blocks(count):
        file.seek(block.start * SLOT_BYTES)
        yield block, np.fromfile(file, _SLOT, min(block.stop + 1, count) - block.start)


def dispatch_count(source: Path) -> int:
    """How many kernels a spool that is still being written holds."""
    with suppress(OSError, IndexError):
        return int(np.fromfile(source, np.uint64, 1, offset=ffi.offsetof("rocnb_header", "dispatches"))[0])
    return 0


@cache
def record_type(struct: str) -> np.dtype[Any]:
    fields = dict(ffi.typeof(struct).fields)
    formats = [
        ("u1", field.type.length) if field.type.kind == "array" else field.type.cname.removesuffix("_t")
        for field in fields.values()
    ]
    offsets = [field.offset for field in fields.values()]
    return np.dtype({"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": SLOT_BYTES})


def _texts(parts: np.ndarray) -> dict[int, str]:
    parts = parts[np.lexsort((parts["offset"], parts["key"]))]
    # Each thread stores the texts that it uses, so most are there more than once.
    repeated = (parts["key"][1:] == parts["key"][:-1]) & (parts["offset"][1:] == parts["offset"][:-1])
    parts = parts[np.append(True, ~repeated)[: len(parts)]]
    used = np.arange(parts["bytes"].shape[1]) < parts["length"][:, None]
    joined = parts["bytes"][used].tobytes()
    keys, firsts = np.unique(parts["key"], return_index=True)
    bounds = np.append(0, used.sum(axis=1).cumsum())[np.append(firsts, len(parts))].tolist()
    pieces = (joined[start:end].decode(errors="replace") for start, end in pairwise(bounds))
    return dict(zip(keys.tolist(), pieces, strict=True))
