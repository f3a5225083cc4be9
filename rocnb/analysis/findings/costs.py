"""The share of a GPU's idle gaps that one explanation claims."""

from typing import NamedTuple

import numpy as np

from rocnb.analysis.core.joins import NO_ROW
from rocnb.model.compact import rows_where


class Costs(NamedTuple):
    """Time in some of the gaps, which are in order. Most explanations have a share in few of them."""

    gaps: np.ndarray = np.empty(0, np.intp)
    ns: np.ndarray = np.empty(0, np.int64)

    @classmethod
    def of(cls, ns: np.ndarray, gaps: np.ndarray | None = None) -> "Costs":
        """From the time in each of `gaps`, or else in every gap."""
        return cls(rows_where(ns > 0) if gaps is None else gaps[ns > 0], ns[ns > 0])

    @property
    def total(self) -> int:
        return int(self.ns.sum())

    @property
    def worst(self) -> int:
        return int(self.gaps[self.ns.argmax()])

    def at(self, gaps: np.ndarray) -> np.ndarray:
        """The time in each gap given, which is none for `NO_ROW`."""
        places = np.searchsorted(self.gaps, gaps)
        return np.where(np.append(self.gaps, NO_ROW)[places] == gaps, np.append(self.ns, 0)[places], 0)
