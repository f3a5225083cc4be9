"""Loading rocnb after the GPU is in use either works, or `%load_ext` says that it does not."""

import ctypes
import io
import mmap
import os
import sys
import threading
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from importlib import import_module

import pytest

import rocnb
from rocnb import demo
from rocnb.demo import hip
from rocnb.doctor import checks
from rocnb.recording.sdk import binding
from rocnb.recording.sdk.known_issues import KNOWN_ISSUES
from tests.recording import programs
from tests.recording.gpu_programs import NOTHING, assert_sound, captured, codes, launch, launches, native
from tests.standin import ANYTIME, LATEST, build
from tests.standin.fixtures import REAL, Rocm

pytestmark = pytest.mark.slow

RELU = "relu(float*)"
only_real = pytest.mark.parametrize("late", [REAL], indirect=True)


@pytest.fixture(params=[LATEST, ANYTIME, REAL])
def late(request, tmp_path):
    """A ROCm on which rocnb can start late."""
    return Rocm(request.param and build(request.param), tmp_path).from_sdk(1, 3, 2)


@pytest.fixture(params=[ANYTIME, REAL])
def anytime(request, tmp_path):
    """A ROCm that lets a profiler join after another has started."""
    return Rocm(request.param and build(request.param), tmp_path).from_sdk(1, 4)


def load_extension():
    """What it prints."""
    from IPython.core.interactiveshell import InteractiveShell

    with redirect_stdout(io.StringIO()) as printed:
        InteractiveShell.instance().run_line_magic("load_ext", "rocnb")
    return printed.getvalue()


def load_from_mapping():
    """A module, the memory that it was loaded from, and its kernel."""
    code, symbols = hip._compiled("__global__ void gone() {}", ["gone"], [])
    image = mmap.mmap(-1, len(code))
    image.write(hip.ffi.buffer(code))
    with hip.ffi.from_buffer(image) as address:
        module = hip._made("hipModuleLoadData", address)
    return module, image, hip.Kernel(hip._made("hipModuleGetFunction", module, symbols["gone"]))


def unload(module):
    assert native("amdhip64").hipModuleUnload(ctypes.c_void_p(int(hip.ffi.cast("size_t", module)))) == 0


def with_other_profilers(rocm, program, **variables):
    # A framework that forces itself on the SDK makes it log a warning, with or without rocnb.
    return rocm.run(program, **rocm.frameworks(), ROCPROFILER_LOG_LEVEL="error", **variables)


def test_old_streams_kernels_and_graphs_are_traced(late):
    def program(early):
        if early:
            rocnb.setup()
        kernels, data, old = demo.kernels(), hip.Buffer(1 << 20), hip.Stream()
        with hip.graph(old) as graph:
            kernels["relu"](5, 64, data, stream=old)
            launch(blocks=6, stream=old)
        launch()
        graph.launch(old)
        hip.synchronize()
        assert load_extension() == ""
        new, fresh = hip.Stream(), hip.compile("__global__ void fresh() {}", ["fresh"])["fresh"]
        for _ in range(2):
            with rocnb.capture() as p:
                kernels["nothing"](1, 64)
                kernels["relu"](2, 64, data, stream=old)
                kernels["nothing"](3, 64, stream=new)
                fresh(4, 64, stream=old)
                graph.launch(old)
                data.upload(bytes(1 << 20))
            assert_sound(p, dict.fromkeys(range(1, 7), 1))
        found = p.dispatches.sort_values("grid_x")
        assert list(found.kernel) == [NOTHING, RELU, NOTHING, "fresh()", RELU, NOTHING]
        assert list(found.line - found.line.min()) == [0, 1, 2, 3, 4, 4]
        assert list(found.stream.factorize()[0]) == [0, 1, 2, 1, 1, 1]
        assert p.copies[["direction", "bytes"]].to_numpy().tolist() == [["host_to_device", 1 << 20]]
        return p.kernels().set_index("kernel").sort_index()[["vgprs", "sgprs"]].astype(int)

    allocated, used = (late.run(partial(program, early)) for early in (False, True))
    # Without an old kernel's code, only the registers allocated to it are known, which are rounded up.
    assert (allocated - used).isin(range(17)).all(axis=None)


def test_code_whose_image_is_gone_is_named_and_not_read(late):
    def program():
        module, image, gone = load_from_mapping()
        gone(1, 64)
        hip.synchronize()
        image.close()
        with rocnb.capture() as p:
            gone(1, 64)
        assert_sound(p, {1: 1})
        assert list(p.dispatches.kernel) == ["gone()"]
        with pytest.raises(rocnb.Error, match="code"):
            p.isa("gone")
        unload(module)

    late.run(program)


def test_counters_and_sampling_are_refused_and_tracing_goes_on(late):
    def program():
        launch()
        for asked in ({"pc_sampling": True}, {"counters": True}):
            with pytest.raises(rocnb.Error, match=r"before.*Restart the kernel"):
                rocnb.setup(**asked)
        for asked in ({"pc_sampling": True}, {"counters": "SQ_WAVES"}):
            with pytest.raises(rocnb.Error, match=r"before.*Restart the kernel"):
                captured(**asked)
        assert_sound(captured(3), {1: 3})
        assert "not count or sample" in str(checks._this_process())

    late.run(program)


def test_children_are_still_counted(late):
    def program():
        launch()
        with rocnb.capture(counters="SQ_WAVES", children=True) as p:
            launch(blocks=2)
            assert os.spawnv(os.P_WAIT, sys.executable, programs.script(".", programs.launching(3))) == 0
        assert launches(p) == {1: 3, 2: 1} and len(p.counters) == 3
        assert codes(p) == ["counters_missing"]

    late.run(program)


def test_counting_works_if_the_gpu_was_started_but_given_no_work(late):
    def program():
        assert native("amdhip64").hipInit(0) == 0
        assert load_extension() == ""
        with rocnb.capture(counters="SQ_WAVES") as p:
            launch(blocks=3)
        assert p.counters["value"].tolist() == [3 * 64 / p.devices.wave_size.iloc[0]]

    late.run(program)


def test_children_inherit_no_setting(late):
    def program():
        launch()
        before = os.popen("env").read()
        assert_sound(captured(3), {1: 3})
        assert os.popen("env").read() == before

    late.run(program)


@pytest.mark.parametrize(
    ("setting", "words"),
    [({"ROCPROFILER_QUEUE_INTERPOSITION": 0}, "will miss"), ({"ROCNB_WORKAROUNDS": 0}, "may miss")],
)
def test_loading_says_so_if_old_streams_are_out_of_reach(late, setting, words):
    def program():
        launch()
        return load_extension()

    assert f"before rocnb was loaded, so captures {words}" in late.run(program, **setting)


def test_loading_says_so_if_the_sdk_is_handed_hsa_directly(late):
    def program():
        ctypes.CDLL(str(rocnb.rocm.find("rocprofiler-sdk")), os.RTLD_GLOBAL)
        launch()
        printed, p = load_extension(), captured(3)
        assert "captures may miss" in printed
        assert (launches(p), codes(p)) in [({}, ["loaded_late"]), ({1: 3}, [])]

    late.run(program, ROCPROFILER_LOG_LEVEL="error")


@only_real
def test_a_graph_that_forks_does_not_hang_and_the_waits_are_told(late):
    def wait_for(stream, other):
        runtime, event = native("amdhip64"), ctypes.c_void_p()
        first, second = (ctypes.c_void_p(int(hip.ffi.cast("size_t", s.handle))) for s in (stream, other))
        assert runtime.hipEventCreateWithFlags(ctypes.byref(event), 2) == 0
        assert runtime.hipEventRecord(event, second) == runtime.hipStreamWaitEvent(first, event, 0) == 0

    def program():
        trunk, *branches = (hip.Stream() for _ in range(6))
        launch()
        with hip.graph(trunk) as graph:
            for _ in range(8):
                launch(stream=trunk)
                for branch in branches:
                    wait_for(branch, trunk)
                for branch in branches:
                    launch(3, blocks=2, stream=branch)
                    wait_for(trunk, branch)
        told = set()
        for _ in range(5):
            with rocnb.capture() as p:
                graph.launch(trunk)
                graph.launch(trunk)
            assert launches(p) == {1: 2 * 8, 2: 2 * 8 * 5 * 3}
            told.update(codes(p))
            # Outside a capture nothing waits, and nothing hangs.
            graph.launch(trunk)
            hip.synchronize()
        assert list(told) == ["graph_overhead"] * KNOWN_ISSUES["barrier_deadlock"].applies(binding.status())

    late.run(program)


@only_real
@pytest.mark.parametrize("afterwards", ["nothing", "launches", "a capture, then launches"])
def test_the_process_ends_well_with_work_that_it_never_waited_for(late, afterwards):
    def program():
        launch()
        printed = load_extension()
        if "capture" in afterwards:
            assert_sound(captured(3), {1: 3})
        for stream in (None, hip.Stream()) if "launches" in afterwards else ():
            launch(50, stream=stream)
        return printed

    assert late.run(program) == ""


def test_threads_go_on_launching_while_rocnb_loads_and_captures_begin_and_end(late):
    def program():
        done, started = threading.Event(), threading.Barrier(3)

        def keep_launching(stream):
            launch(blocks=7, stream=stream)
            started.wait()
            while not done.is_set():
                launch(8, blocks=7, stream=stream)
                stream.synchronize()

        launch()
        threads = [threading.Thread(target=keep_launching, args=[hip.Stream()]) for _ in range(2)]
        for thread in threads:
            thread.start()
        started.wait()
        try:
            return Counter((launches(p)[1], *codes(p)) for p in (captured(5) for _ in range(30)))
        finally:
            done.set()
            for thread in threads:
                thread.join()

    assert late.run(program) == {(5,): 30}


@pytest.mark.parametrize("has_worked", [False, True])
def test_after_another_profiler_both_see_every_kernel(anytime, has_worked):
    def program():
        jax = import_module("jax")
        jax.use_gpu()
        launch(has_worked)
        assert ("captures may miss" in load_extension()) == has_worked
        p = captured(3)
        assert_sound(p, {1: 3})
        assert list(p.calls.name).count("hipModuleLaunchKernel") == 3
        assert set(p.dispatches.kernel) == {NOTHING} and jax.profiled_dispatches() == 3 + has_worked
        with pytest.raises(rocnb.Error, match="before rocnb was loaded"):
            captured(counters="SQ_WAVES")

    with_other_profilers(anytime, program)


@pytest.mark.parametrize("rocnb_is_late", [False, True])
def test_a_profiler_that_joins_afterwards_disturbs_nothing(anytime, rocnb_is_late):
    def program():
        launch(rocnb_is_late)
        unused = rocnb_is_late and hip.Stream()
        assert_sound(captured(3), {1: 3})
        other = import_module("triton.profiler")
        with rocnb.capture() as p:
            launch(3)
            launch(2, blocks=2, stream=unused or hip.Stream())
        assert_sound(p, {1: 3, 2: 2})
        assert other.profiled_dispatches() == 5
        assert (
            "ROCPROFILER_QUEUE" not in (inherited := os.popen("env").read()) and "HSA_TOOLS" not in inherited
        )
        if not rocnb_is_late:
            assert len(captured(3, counters="SQ_WAVES").counters) == 3

    with_other_profilers(anytime, program)


@pytest.mark.parametrize("ending", ["unload", "exit"])
@pytest.mark.parametrize("first", ["rocnb", "other", "other that ignores code"])
def test_code_from_before_the_second_profiler_can_be_unloaded(anytime, first, ending):
    def program():
        jax = import_module("jax")
        rocnb.setup() if first == "rocnb" else jax.use_gpu()
        module, image, gone = load_from_mapping()
        gone(1, 64)
        hip.synchronize()
        image.close()
        jax.use_gpu() if first == "rocnb" else rocnb.setup()
        with rocnb.capture() as p:
            hip.compile("__global__ void fresh() {}", ["fresh"])["fresh"](1, 64)
            gone(2, 64)
        assert_sound(p, {1: 1, 2: 1})
        assert list(p.dispatches.kernel) == ["fresh()", "gone()"]
        if ending == "unload":
            unload(module)

    with_other_profilers(anytime, program, **({"OTHER_TOOL_IGNORES_CODE": 1} if "ignores" in first else {}))
