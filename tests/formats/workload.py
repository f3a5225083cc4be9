"""rocnb's own kernels in ranges, with copies and a graph: what is recorded in every format and compared.

    python -m tests.formats.workload [SAVED.rocnb [COUNTER ...]]

With a file name it captures itself. Otherwise it expects to be run under rocprofv3.
"""

import sys
from array import array
from contextlib import nullcontext

import rocnb
from rocnb import demo, roctx
from rocnb.demo import hip

SIDE = 32
VALUES = 1 << 18


def work(kernels, x, y, stream):
    host = array("f", [1.0]) * VALUES
    whole = roctx.start("whole")
    x.upload(host, stream)
    stream.synchronize()
    for _ in range(2):
        with roctx.range("step"):
            roctx.mark("ready")
            with roctx.range("multiply, then clamp"):
                kernels["matmul_tiled<16>"]((SIDE // 16, SIDE // 16), (16, 16), x, x, y, SIDE, stream=stream)
                kernels["relu"](4, 256, y, stream=stream)
            kernels["saxpy"](4, 64, 2.0, x, y, stream=stream)
    with hip.graph(stream) as graph:
        for _ in range(2):
            kernels["nothing"](1, 64, stream=stream)
    with roctx.range("graph"):
        graph.launch(stream)
    stream.synchronize()
    y.download(host)
    roctx.stop(whole)


def main(saved=None, *counters):
    if saved:
        rocnb.setup()
    ready = demo.kernels(), hip.Buffer(4 * VALUES), hip.Buffer(4 * VALUES), hip.Stream()
    with rocnb.capture(counters=list(counters)) if saved else nullcontext() as profile:
        work(*ready)
    if saved:
        profile.save(saved)


if __name__ == "__main__":
    main(*sys.argv[1:])
