"""Ranges as the GPU saw them: from the first to the last work that each launched."""

from collections import defaultdict

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import Work, owners_of, rows_of, times_of
from rocnb.analysis.core.intervals import gpu_of, grouped_rows, groups
from rocnb.analysis.core.joins import NO_ROW, range_rows
from rocnb.analysis.core.range_work import of_kind, range_tree
from rocnb.model.compact import blocks, rows_where
from rocnb.model.distinct import distinct_values
from rocnb.model.tables import Tables

_EARLIEST, _LATEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def projected_ranges(tables: Tables) -> pd.DataFrame:
    """A row for each range and GPU, with `link`, the range's row. Inner operators are left out."""
    if not tables.rows("ranges"):
        return pd.DataFrame()
    parent = range_tree(tables).parents
    operator = np.append(of_kind(tables, "operator"), False)
    wanted = ~(operator[:-1] & operator[parent])
    pieces: list[list[np.ndarray]] = [[parent[:0]] * 4]
    for device, work in _launched(tables).items():
        # Of a job's ranges, each GPU looks only at those of its own processes.
        launching = np.concatenate(
            [distinct_values(range_rows(tables)[name][rows]) for name, rows in work.items()]
        )
        own = np.sort(rows_of(tables, "ranges", [*groups(owners_of(tables, "ranges")[launching])]))
        first, last = np.full(len(own), _LATEST), np.full(len(own), _EARLIEST)
        for name, rows in work.items():
            starts, ends = times_of(tables, name)
            for block in map(rows.__getitem__, blocks(len(rows))):
                owner = own.searchsorted(range_rows(tables)[name][block])
                np.minimum.at(first, owner, starts[block])
                np.maximum.at(last, owner, ends[block])
        _extend_outwards(np.where(parent[own] >= 0, own.searchsorted(parent[own]), NO_ROW), first, last)
        kept = np.flatnonzero(wanted[own] & (first <= last))
        pieces.append([own[kept], np.full(len(kept), device), first[kept], last[kept]])
    rows, devices, starts, ends = map(np.concatenate, zip(*pieces, strict=True))
    projected = tables.table("ranges", ["process", "name", "kind"]).take(rows).reset_index(drop=True)
    return projected.assign(link=rows, device=devices, start_ns=starts, end_ns=ends)


def _launched(tables: Tables) -> dict[int, Work]:
    """By device, the rows of all the work that has a range and times."""
    found: dict[int, Work] = defaultdict(dict)
    for name, owner in range_rows(tables).items():
        work = tables.table(name, ["device", "start_ns", "end_ns"])
        known = (owner != NO_ROW) & (work["end_ns"] >= work["start_ns"]).to_numpy(bool, na_value=False)
        for device, rows in grouped_rows(gpu_of(tables, work), rows_where(known)).items():
            found[device][name] = rows
    return dict(sorted(found.items()))


def _extend_outwards(parent: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
    ancestor = parent.copy()
    # Each round hands the extents twice as far up the tree.
    for _ in range(len(parent).bit_length()):
        nested = np.flatnonzero(ancestor >= 0)
        if not len(nested):
            break
        above = ancestor[nested]
        np.minimum.at(first, above, first[nested])
        np.maximum.at(last, above, last[nested])
        ancestor[nested] = ancestor[above]
