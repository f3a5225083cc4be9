"""Fitting a timeline into a budget, by merging short neighbours into blocks with their count and time."""

from dataclasses import replace

import numpy as np

from rocnb.model.compact import all_rows, blockwise, rows_where
from rocnb.views.timeline.lanes import KINDS
from rocnb.views.timeline.sections import Section

_BARS_PER_ROW = 40
_LONGEST_BITS = 63
_SAMPLE = 20_000


def fit(sections: dict[str, Section], bars: int) -> dict[str, Section]:
    """At most about `bars` bars in all. The GPU's work is merged last, as its totals matter most."""
    sections = {name: section.head(max(1, bars // _BARS_PER_ROW)) for name, section in sections.items()}
    work = {name: section for name, section in sections.items() if KINDS[name].is_work}
    rest = {name: section for name, section in sections.items() if name not in work}
    work = thin(work, max(bars - _bars(rest), bars * 4 // 5))
    return sections | work | thin(rest, max(bars - _bars(work), bars // 5))


def thin(sections: dict[str, Section], bars: int) -> dict[str, Section]:
    if _bars(sections) <= bars:
        return sections
    finest = int(np.count_nonzero(sum(map(_estimates, sections.values())) > bars * 1.1))
    for bits in range(min(finest, _LONGEST_BITS - 1), _LONGEST_BITS):
        sections = {name: _merge(section, bits) for name, section in sections.items()}
        if _bars(sections) <= bars:
            break
    return sections


def _estimates(section: Section) -> np.ndarray:
    """How many bars `_merge` would leave for each number of bits, judged by a sample of neighbours."""
    second = np.random.default_rng(0).integers(len(section), size=_SAMPLE)
    starts, ends = section.spans(np.stack([second - 1, second]) % len(section))
    longer = (ends - starts).max(axis=0)
    # Two bars are joined once neither their lengths nor the difference of their ticks has a bit left.
    needed = np.frexp((longer | np.bitwise_xor(*starts)).view(np.uint64).astype(float))[1]
    joined = np.cumsum(np.bincount(needed, minlength=_LONGEST_BITS))[:_LONGEST_BITS]
    return len(section) * (1 - joined / _SAMPLE)


def _bars(sections: dict[str, Section]) -> int:
    return sum(map(len, sections.values()))


def _merge(section: Section, bits: int) -> Section:
    """Joins the bars of a row that are shorter than 2**bits ns and start in the same tick of that length."""

    def lengths(bars: np.ndarray) -> np.ndarray:
        starts, ends = section.spans(bars)
        return ends - starts

    def apart(later: np.ndarray) -> np.ndarray:
        starts, ends = section.spans(slice(later[0] - 1, later[-1] + 1))
        short, tick = ends - starts < 1 << bits, starts >> bits
        return ~(short[1:] & short[:-1]) | (tick[1:] != tick[:-1])

    bars = all_rows(len(section))
    opens = np.append(True, blockwise(apart, bars[1:])) if len(bars) > 1 else np.ones(len(bars), bool)
    opens[section.firsts] = True
    if opens.all():
        return section
    firsts = np.flatnonzero(opens)
    sizes = np.diff(firsts, append=len(section))
    busy = blockwise(lengths, bars) if section.busy is None else section.busy
    weight = section.frame["value"].to_numpy()[section.source] if "value" in section.frame else busy
    greatest = rows_where(weight == np.repeat(np.maximum.reduceat(weight, firsts), sizes))
    return replace(
        section,
        lengths=np.diff(firsts.searchsorted(section.firsts), append=len(firsts)),
        source=section.source[greatest[np.searchsorted(greatest, firsts.astype(greatest.dtype))]],
        times=(section.spans(firsts)[0], section.spans(firsts + sizes - 1)[1]),
        count=sizes if section.count is None else np.add.reduceat(section.count, firsts),
        busy=np.add.reduceat(busy, firsts),
    )
