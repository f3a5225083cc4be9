"""What a range adds to a call, beside AMD's `roctx` package, which has to be importable."""

import tempfile
import timeit
from contextlib import nullcontext
from importlib.util import find_spec

from tests.bench.children import ROCPROFV3, returned
from tests.bench.harness import Result, main

FORMS = {"decorated call": "timed()", "`with` block": "with make('step'): plain()"}


def costs(package, state):
    import rocnb

    if package == "rocnb":
        make = rocnb.roctx.range
    else:
        from roctx.context_decorators import RoctxRange as make
    if state != "alone":
        rocnb.setup()

    def plain():
        pass

    scope = {"plain": plain, "timed": make("step")(plain), "make": make}
    with rocnb.capture() if state == "recording" else nullcontext():
        times = [
            min(timeit.repeat(code, globals=scope, number=10_000, repeat=20)) * 1e5
            for code in ("plain()", *FORMS.values())
        ]
    return [each - times[0] for each in times[1:]]


def run(sizes):
    peer = find_spec("roctx")
    with tempfile.TemporaryDirectory() as folder:
        tracing = [ROCPROFV3, "--marker-trace", "-d", folder, "--"]
        cases = [
            ("nothing recording", "alone", "AMD's roctx package", (), 3),
            ("rocnb loaded and idle", "idle", "AMD's roctx package", (), 3),
            ("recording", "recording", "that package under rocprofv3", tracing, 2),
        ]
        for words, state, peer_name, under, target in cases:
            ours = returned(costs, "rocnb", state)
            available = peer and all(under)
            theirs = returned(costs, "amd", "alone", under=under, folder=folder) if available else [None] * 2
            name = peer_name if available else f"{peer_name}: not installed"
            for form, own, other in zip(FORMS, ours, theirs, strict=True):
                yield Result(f"Range, {form}, {words}", own, "ns", name, other, target)


if __name__ == "__main__":
    main(run)
