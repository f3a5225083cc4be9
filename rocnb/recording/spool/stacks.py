"""One spool's Python stacks as tables."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd

from rocnb.model.arrays import categorical_from_codes, frame, renamed, take
from rocnb.model.distinct import distinct_values
from rocnb.model.stacks import with_callers
from rocnb.model.tables import Loader
from rocnb.recording.spool.file import Spool

_WITH_STACKS = ("CALL", "DISPATCH", "COPY", "ALLOCATION", "DEFERRED_LOCATION")


class Stacks:
    def __init__(self, spool: Spool, file_labels: Mapping[str, str]) -> None:
        self._spool, self._file_labels = spool, file_labels
        written = spool.records["FRAME"]
        # Each thread writes the frames that it uses, and a caller before its callee.
        self._frames = written[~pd.Index(written["key"]).duplicated()]
        self._keys = pd.Index(self._frames["key"])

    def loaders(self) -> dict[str, Loader]:
        return {"stacks": lambda _: self._stacks(), "stack_spans": lambda _: self._stack_spans()}

    def ids(self, keys: np.ndarray) -> pd.arrays.IntegerArray:
        rows = self._rows(keys)
        return pd.arrays.IntegerArray(rows, rows < 0)

    def user_files(self, keys: np.ndarray) -> pd.Categorical:
        """The file or cell of the innermost frame of the user's in each stack."""
        return take(self._files(self._frames["user_file"]), self._rows(keys))

    def _rows(self, keys: np.ndarray) -> np.ndarray:
        return self._keys.get_indexer(pd.Index(keys, copy=False))

    def _files(self, keys: np.ndarray) -> pd.Categorical:
        return renamed(self._spool.names(keys), lambda file: self._file_labels.get(file, file))

    @cached_property
    def _spans(self) -> dict[str, np.ndarray]:
        """A thread stays sampled after the capture in which it called HIP, but is no part of later ones."""
        samples = self._spool.records["STACK_SAMPLES"]
        callers = distinct_values(self._spool.records["CALL"]["thread"])
        taking_part = np.union1d(callers, samples["thread"][samples["cell_line"] != 0])
        in_python = np.intersect1d(taking_part, samples["thread"][samples["stack"] != 0])
        return {
            "samples": samples[np.isin(samples["thread"], in_python)],
            "collections": self._spool.records["COLLECTION"],
        }

    def _stack_spans(self) -> pd.DataFrame:
        def column(name: str) -> np.ndarray:
            return np.concatenate([spans[name] for spans in self._spans.values()])

        threads = column("thread")
        columns = {
            "process": np.int32(self._spool.header.pid),
            "thread": threads,
            "start_ns": column("start_ns"),
            "end_ns": column("end_ns"),
            "stack_id": self.ids(column("stack")),
            "sampled": np.arange(len(threads)) < len(self._spans["samples"]),
        }
        return frame(len(threads), columns)

    def _stacks(self) -> pd.DataFrame:
        events = [*(self._spool.records[kind] for kind in _WITH_STACKS), *self._spans.values()]
        used = (self._rows(distinct_values(each["stack"])) for each in events)
        rows = np.flatnonzero(with_callers(self._rows(self._frames["parent"]), used))
        frames = self._frames[rows]
        kinds = np.where(frames["is_collection"], 2, frames["is_library"] != 0)
        columns = {
            "process": np.int32(self._spool.header.pid),
            "stack_id": rows,
            "parent_id": self.ids(frames["parent"]),
            "function": self._spool.names(frames["function"]),
            "file": self._files(frames["file"]),
            **{
                name: pd.arrays.IntegerArray(frames[name].copy(), frames[name] <= 0)
                for name in ("line", "first_line")
            },
            "kind": categorical_from_codes(kinds, ["user", "library", "gc"]),
        }
        return frame(len(rows), columns)
