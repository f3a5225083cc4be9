"""Giving each kernel back to the launch that made it.

Streams share a few hardware queues, and HSA hands the SDK every packet in a queue on whichever thread rings
its doorbell first. So when threads launch at the same moment, the SDK can credit one's kernel to the other.
"""

import numpy as np
import pandas as pd

from rocnb.model.arrays import positions
from rocnb.model.distinct import distinct_rows, distinct_values
from rocnb.recording.sdk.binding import constants
from rocnb.recording.spool.file import FLAG, Spool

_ORIGIN = ("thread", "correlation", "stack", "range", "line", "cell_line", "question")
_WHAT = ["amount", *(f"{size}_{axis}" for size in ("grid", "workgroup") for axis in "xyz")]
_UNKNOWN = -1


def reassign_dispatches(spool: Spool, single_launches: np.ndarray, graph_launches: np.ndarray) -> int:
    """Corrects the spool's dispatches in place. The arrays mark the calls of one kernel, and of many.

    Gives the number of kernels taken from graphs, which may have been their own.
    """
    calls, kernels, details = spool.records["CALL"], spool.records["DISPATCH"], spool.details["DISPATCH"]
    if len(distinct_values(calls["thread"])) < 2:
        return 0
    owner = positions(calls["correlation"].astype("int64"), kernels["correlation"].astype("int64"))
    owned = np.bincount(owner[owner >= 0], minlength=len(calls))
    if not (single_launches & (owned == 0)).any():
        return 0
    what = distinct_rows([details[name] for name in _WHAT])[0]
    expected = _usual_kernels(calls, single_launches, owner, owned, what)
    content = _content_with_their_own(owner, what, expected, single_launches)
    spare = np.flatnonzero((owner >= 0) & ~content)
    spare = spare[np.argsort(owner[spare], kind="stable")]
    starts, ends = calls["start_ns"][owner[spare]], calls["end_ns"][owner[spare]]
    latest_ends, taken = np.maximum.accumulate(ends), np.zeros(len(spare), bool)
    wanting = single_launches.copy()
    wanting[owner[content]] = False
    for call in np.flatnonzero(wanting).tolist():
        first = np.searchsorted(latest_ends, calls["start_ns"][call])
        near = np.arange(first, np.searchsorted(starts, calls["end_ns"][call], "right"))
        near = near[~taken[near] & (ends[near] >= calls["start_ns"][call])]
        if expected[call] != _UNKNOWN:
            near = near[what[spare[near]] == expected[call]]
        else:
            near = near[single_launches[owner[spare[near]]]]
        if len(near):
            taken[near[0]] = True
            donor = owner[spare[near[0]]]
            guessed = graph_launches[donor] or expected[call] == expected[donor] == _UNKNOWN
            _move(spool, spare[near[0]], call, guessed)
    _mend_streams(kernels, details, spare[taken], content)
    return int(graph_launches[owner[spare[taken]]].sum())


def _usual_kernels(
    calls: np.ndarray, single_launches: np.ndarray, owner: np.ndarray, owned: np.ndarray, what: np.ndarray
) -> np.ndarray:
    """For each call, the kernel and shape that calls with the same arguments gave when nothing was amiss."""
    clear = (owner >= 0) & single_launches[owner] & (owned[owner] == 1)
    seen = pd.DataFrame({"arguments": calls["gpu"][owner[clear]], "what": what[clear]}).value_counts()
    usual = seen.reset_index().drop_duplicates("arguments")
    return np.append(usual["what"], _UNKNOWN)[positions(usual["arguments"], calls["gpu"])]


def _content_with_their_own(
    owner: np.ndarray, what: np.ndarray, expected: np.ndarray, single_launches: np.ndarray
) -> np.ndarray:
    """The one kernel that each single launch keeps. Another thread's packet is usually ahead of its own."""
    fitting = (
        (owner >= 0) & single_launches[owner] & ((expected[owner] == what) | (expected[owner] == _UNKNOWN))
    )
    return fitting & ~pd.Index(np.where(fitting, owner, -1)).duplicated(keep="last")


def _move(spool: Spool, kernel: int, call: int, guessed: bool) -> None:
    calls, kernels = spool.records["CALL"], spool.records["DISPATCH"]
    for name in _ORIGIN:
        kernels[name][kernel] = calls[name][call]
    kernels["flags"][kernel] = FLAG["INFERRED"] if guessed else calls["flags"][call] & FLAG["INFERRED"]


def _mend_streams(kernels: np.ndarray, details: np.ndarray, moved: np.ndarray, content: np.ndarray) -> None:
    """A call's record has no stream, but a thread seldom has two streams on one queue."""
    launches = pd.DataFrame(
        {"thread": kernels["thread"], "queue": details["queue"], "stream": details["stream"]}
    )
    sole = launches[content].drop_duplicates().drop_duplicates(["thread", "queue"], keep=False)
    found = launches.iloc[moved, :2].merge(sole.astype({"stream": "UInt64"}), how="left")["stream"]
    details["stream"][moved] = found.to_numpy("uint64", na_value=0)
    details["stream_form"][moved[found.isna()]] = constants("rocnb_stream_form")["STREAM_UNKNOWN"]
