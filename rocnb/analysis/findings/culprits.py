"""Naming the Python function in which a finding's idle time was spent."""

from typing import Any, NamedTuple

import numpy as np

from rocnb.analysis.findings.gaps import Gaps
from rocnb.analysis.python.gaps import culprit
from rocnb.analysis.python.library_time import LOADER_WAITS, time_in_library
from rocnb.units import percent

_COLLECTION_ADVICE = (
    "Call gc.freeze() once the model and data are loaded, so that collections skip them, or gc.disable() "
    "and collect between epochs."
)


_WORKERS_ADVICE = (
    "Raise num_workers, or make each sample cheaper to load. If the wait comes at the start of each epoch, "
    "set persistent_workers=True."
)


class Blame(NamedTuple):
    name: str | None = None  # None if it is the cell itself, or no function dominates
    sentence: str = ""  # to follow the evidence
    advice: str | None = None  # in place of the rule's own
    place: dict[str, Any] = {}  # noqa: RUF012


def blame(gaps: Gaps, chosen: np.ndarray) -> Blame:
    time = gaps.time[chosen]
    if not (found := culprit(gaps.tables, gaps.device, time)):
        return Blame()
    line = f"{found.file}, line {found.line}" if found.line else None
    place = {"file": found.file, "line": found.line} if line else {}
    waits = time_in_library(gaps.tables, list(gaps.activity.processes), LOADER_WAITS)
    if (share := (waits & time).total / time.total) > 0.5:
        # The deepest function would be one of the standard library's, such as selectors.select.
        sentence = f" The host spent {percent(share)} of that time waiting for a DataLoader's workers."
        return Blame("the DataLoader's workers", sentence, _WORKERS_ADVICE, place)
    if found.is_cell:
        where = "in the cell's own code"
    elif found.caller == found.label:
        where = f"in {found.label} ({line})" if line else f"in {found.label}"
    else:
        where = f"in {found.label}" + (f", called from {line}" if line else "")
    return Blame(
        None if found.is_cell else found.label,
        f" The host spent {percent(found.share)} of that time {where}.",
        _COLLECTION_ADVICE if found.is_collection else None,
        place,
    )
