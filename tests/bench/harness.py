"""What every benchmark shares. Each `bench_*.py` has `run(sizes)`, which yields `Result`s."""

import sys
import time
from dataclasses import dataclass

SIZES = ("small", "large", "huge")


@dataclass
class Result:
    work: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None
    target: float | None = None  # the least that theirs / ours should be

    def row(self):
        if self.theirs is None:
            return f"| {self.work} | {_figure(self.ours)} {self.unit} | {self.peer} | | | |"
        ratio = self.theirs / self.ours
        verdict = (
            "" if self.target is None else f"{self.target:g}: {'met' if ratio >= self.target else 'missed'}"
        )
        costs = f"{_figure(self.ours)} {self.unit} | {self.peer} | {_figure(self.theirs)} {self.unit}"
        return f"| {self.work} | {costs} | {ratio:.{2 if ratio < 2 else 1}f} | {verdict} |"


def _figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def best_seconds(*works, repeats=3):
    """The shortest time of each work. They take turns, so that a busy machine slows them alike."""
    best = [float("inf")] * len(works)
    for _ in range(repeats):
        for index, work in enumerate(works):
            start = time.perf_counter()
            work()
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def main(run):
    print("| Work | rocnb | Peer | Its cost | Ratio | Target |\n|---|---|---|---|---|---|")
    for result in run(sys.argv[1:] or SIZES):
        print(result.row(), flush=True)
