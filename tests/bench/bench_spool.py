"""The time that it takes to show a small capture, and the memory for a large one, on the stand-in SDK."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import rocnb
from tests.bench.harness import Result, main
from tests.recording import workloads
from tests.standin import LATEST, build
from tests.standin.fixtures import Rocm

SPOOL_BYTES = {"large": 200_000_000, "huge": 1_000_000_000}


def status_bytes(name):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(name))


@contextmanager
def resident_peak():
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS")
    yield lambda: status_bytes("VmHWM") - before


def seconds_to_show_a_step():
    rocnb.setup()
    step, seconds = workloads.launches(), []
    for _ in range(5):
        with rocnb.capture() as profile:
            step()
            start = time.perf_counter()
        repr(profile), profile._repr_html_()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def run(sizes):
    with tempfile.TemporaryDirectory() as folder:
        rocm = Rocm(build(LATEST), Path(folder), deadline=900)
        if "small" in sizes:
            yield Result(
                "Read and show a capture of 500 launches", rocm.run(seconds_to_show_a_step) * 1e3, "ms"
            )
        for least in filter(None, map(SPOOL_BYTES.get, sizes)):
            for name in workloads.WORKLOADS:
                size, used = workloads.shown(rocm, name, least, resident_peak)
                yield Result(f"Show a capture: {name}", used / 1e6, "MB", "its spool", size / 1e6)


if __name__ == "__main__":
    main(run)
