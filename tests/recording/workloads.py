"""Programs that fill a spool as users' programs do. Each gives a function that runs one step."""

import _thread
import queue
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import rocnb
from rocnb import roctx
from rocnb.demo import hip
from rocnb.recording.spool.directory import held_spools

_PYTORCH = [
    *(f"_ZN2at6native29vectorized_elementwise_kernelILi{n}EEEvv" for n in range(20)),
    *(f"Cijk_Ailk_Bljk_MT{n}x64" for n in (64, 128, 256)),
    "_ZN2at6native25multi_tensor_apply_kernelEv",
    "ncclDevKernel_Generic",
]
_BACKWARD = """
while True:
    for n, kernel in enumerate(passes.get()):
        kernel(n % 300 + 1, 256, stream=streams[n % 25 == 24])
    done.put(None)
"""


def _kernels(count, names=_PYTORCH):
    source = "".join(f'extern "C" __global__ void {name}() {{}}' for name in names)
    compiled = list(hip.compile(source, names).values())
    return [compiled[n % len(names)] for n in range(count)]


def launches():
    """Of a kernel of the user's own."""
    kernels = _kernels(500, ["stencil"])

    def step():
        with roctx.range("step"):
            for kernel in kernels:
                kernel(1, 64)
        hip.synchronize()

    return step


def training():
    """With a range for each layer, a second stream, small copies, and a thread like autograd's."""
    kernels, streams, buffer = _kernels(300), [hip.Stream(), hip.Stream()], hip.Buffer(1 << 16)
    passes, done = queue.SimpleQueue(), queue.SimpleQueue()
    scope = {"passes": passes, "done": done, "streams": streams}
    _thread.start_new_thread(exec, (compile(_BACKWARD, "<string>", "exec"), scope))

    def step():
        with roctx.range("step"):
            buffer.upload(bytes(1 << 16), streams[0])
            for layer in range(20):
                with roctx.range(f"layer {layer}"):
                    for n, kernel in enumerate(kernels[:10]):
                        kernel((1000 * layer + n + 1, n + 1), 256, stream=streams[0])
            with roctx.range("backward"):
                passes.put(kernels)
                done.get()
            buffer.download(bytearray(4))
            hip.synchronize()

    return step


def graph_replays():
    """As a server decodes. The first step captures the graph."""
    kernels, stream, graphs = _kernels(500), hip.Stream(), []

    def step():
        if not graphs:
            with hip.graph(stream) as graph:
                for n, kernel in enumerate(kernels):
                    kernel(n + 1, 64, stream=stream)
            graphs.append(graph)
        with roctx.range("step"):
            graphs[0].launch(stream)
            stream.synchronize()

    return step


def reading_back():
    """As a loop that reads a value after every few kernels."""
    kernels, buffer, value = _kernels(4), hip.Buffer(64), bytearray(4)

    def step():
        for _ in range(100):
            for kernel in kernels:
                kernel(1, 64)
            buffer.download(value)
            hip.synchronize()

    return step


def annotated():
    """With a range around each launch."""
    kernels = _kernels(500)

    def step():
        with roctx.range("step"):
            for n, kernel in enumerate(kernels):
                with roctx.range(f"operator {n}"):
                    kernel(1, 64)
        hip.synchronize()

    return step


class Workload(NamedTuple):
    program: Callable
    kernel_us: int = 2
    options: dict = {}  # noqa: RUF012


WORKLOADS = {
    "launches": Workload(launches),
    "training": Workload(training),
    "GPU-bound training": Workload(training, kernel_us=20),
    "graph replays": Workload(graph_replays),
    "reading back": Workload(reading_back),
    "a range for each launch": Workload(annotated),
    "counters": Workload(launches, options={"counters": ["SQ_WAVES", "SQ_INSTS_VALU", "GRBM_GUI_ACTIVE"]}),
    "PC samples": Workload(launches, options={"pc_sampling": True}),
}


def shown(rocm, name, spool_bytes, peak_of):
    """The size of a spool on the stand-in, and by how much reading and showing it raised the peak.

    `peak_of` is a context manager that gives a function for that peak.
    """
    workload = WORKLOADS[name]

    def size():
        return sum(spool.stat().st_size for spool in held_spools())

    def show(step, least):
        with ExitStack() as measured:
            with rocnb.capture(**workload.options) as profile:
                while (recorded := size()) < least:
                    step()
                peak = measured.enter_context(peak_of())
            repr(profile), profile._repr_html_()
            assert profile.tables.rows("dispatches") and not profile.meta.details.get("work_missing")
            return recorded, peak()

    def program():
        rocnb.setup(spool_limit=2 * spool_bytes, **dict.fromkeys(workload.options, True))
        step = workload.program()
        show(step, 1 << 20)  # This loads the libraries.
        return show(step, spool_bytes)

    return rocm.run(program, late_us=0, kernel_us=workload.kernel_us)
