"""Whatever goes wrong names its cause and its fix: no hang, crash, log noise or profile that looks sound."""

import ctypes
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path

import pytest

import rocnb
from rocnb import roctx
from rocnb.demo import hip
from tests.recording.gpu_programs import assert_sound, captured, codes, launch, launches, native, warm_up


def assert_says(profile, cause, fix=r"\w"):
    assert any(re.search(cause, n.message) and re.search(fix, n.remedy) for n in profile.notices), (
        profile.notices
    )
    assert re.search(cause, " ".join(repr(profile).split()))


def assert_blind(profile, cause, fix=r"\w"):
    assert profile.dispatches.empty and not profile.meta.gpu_traced
    assert_says(profile, cause, fix)


def test_loaded_too_late(every_rocm):
    def program():
        launch()
        hip.synchronize()
        for _ in range(2):
            with rocnb.capture() as p, roctx.range("host"):
                launch(3)
            assert_says(p, "before rocnb was loaded", "Restart.*%load_ext rocnb")
            assert list(p.ranges.name) == ["host"] and not p.meta.gpu_traced

    every_rocm.run(program, ROCPROFILER_QUEUE_INTERPOSITION=0)  # The only way before SDK 1.3.2.


def test_loaded_late_but_before_any_gpu_work(every_rocm):
    can_start_late = not every_rocm.standin or every_rocm.standin.version >= "1.2.1"

    def program():
        assert native("amdhip64").hipInit(0) == 0
        p = captured(3)
        if can_start_late:
            assert_sound(p, {1: 3})
        else:
            assert_blind(p, "before rocnb was loaded", "Restart")

    every_rocm.run(program)


def test_roctx_was_used_before_rocnb_was_loaded(every_rocm):
    def program():
        library = native("rocprofiler-sdk-roctx")
        library.roctxMarkA(b"early")
        with rocnb.capture() as p:
            library.roctxRangePushA(b"native")
            launch(3)
            library.roctxRangePop()
        assert launches(p) == {1: 3}
        assert list(p.ranges.name) == ["native"] or any("range" in n.message for n in p.notices)

    every_rocm.run(program)


@pytest.mark.parametrize("standin", ["0.6.0", "1.3.2"], indirect=True)
def test_locked_out_by_another_tool(standin):
    def program():
        assert_blind(captured(), "another tool", "Restart")

    standin.run(program, other_tool="forced", ROCPROFILER_LOG_LEVEL="error")


def test_under_the_stand_in_rocprofv3(standin):
    def program():
        with rocnb.capture() as p, roctx.range("host"):
            launch(3)
        assert_blind(p, "rocprofv3", "without rocprofv3")
        assert list(p.ranges.name) == ["host"]
        assert ctypes.CDLL(None).other_tool_dispatches() == 3

    standin.run(program, other_tool="rocprofv3")


@pytest.mark.parametrize(
    ("kfd", "cause", "fix"), [("denied", "permission", "usermod"), ("absent", "no AMD GPU", "/dev/kfd")]
)
def test_without_a_usable_driver_nothing_of_rocm_is_loaded(standin, kfd, cause, fix):
    def program():
        with rocnb.capture() as p, roctx.range("host"):
            roctx.mark("here")
        assert_blind(p, cause, fix)
        assert (len(p.notices), list(p.ranges.name), list(p.marks.name)) == (1, ["host"], ["here"])
        assert os.environ["ROCM_PATH"] + "/lib/" not in Path("/proc/self/maps").read_text()

    standin.run(program, kfd=kfd)


@pytest.mark.parametrize("damage", ["missing", "unloadable"])
def test_without_a_usable_sdk_the_program_still_runs(standin, damage):
    standin.standin = standin.standin.copy(standin.folder / "rocm")
    for file in standin.standin.root.glob("lib/librocprofiler-sdk.so*"):
        file.unlink()
        if damage == "unloadable":
            file.write_text("not a library")

    standin.run(lambda: assert_blind(captured(), "rocprofiler-sdk"))


def test_a_runtime_that_does_not_register(rocm):
    rocm.run(lambda: assert_blind(captured(), "does not report"), ROCPROFILER_REGISTER_ENABLED=0)


@pytest.mark.parametrize(
    "function",
    [
        "at_intercept_table_registration",
        "query_available_agents",
        "create_context",
        "configure_callback_tracing_service",
        "configure_external_correlation_id_request_service",
        "start_context",
    ],
)
def test_an_sdk_call_that_fails(standin, function):
    def program():
        for _ in range(2):
            assert_blind(captured(), f"rocprofiler_{function}")

    standin.run(program, fail=f"rocprofiler_{function}:9")


def test_a_start_that_fails_once_spoils_one_capture(standin):
    def program():
        warm_up()
        os.environ["STANDIN_FAIL"] = "rocprofiler_start_context:9"
        assert_blind(captured(), "rocprofiler_start_context")
        del os.environ["STANDIN_FAIL"]
        assert_sound(captured(3), {1: 3})

    standin.run(program)


def test_a_stop_that_fails_lets_nothing_into_the_next_capture(standin):
    def program():
        warm_up()
        assert launches(captured(3)) == {1: 3}
        launch(5, blocks=9)
        assert launches(captured(2)) == {1: 2}

    standin.run(program, fail="rocprofiler_stop_context:9")


def test_calls_that_cannot_be_named_are_not_passed_off_as_sound(standin):
    def program():
        p = captured(3)
        assert p.notices or "hipModuleLaunchKernel" in set(p.calls.name)

    standin.run(program, fail="rocprofiler_query_callback_tracing_kind_operation_name")


@pytest.mark.slow
def test_records_that_never_come(standin):
    def program():
        warm_up()
        os.environ["STANDIN_LOSE_EVERY"] = "3"
        started = time.monotonic()
        p = captured(9)
        assert time.monotonic() - started < 30, "an idle GPU is not waited for until the deadline"
        assert launches(p) == {1: 6} and p.dispatches.duration_ns.isna().sum() == 3
        assert_says(p, r"\b3\b")
        del os.environ["STANDIN_LOSE_EVERY"]
        assert_sound(captured(3), {1: 3})

    standin.run(program)


def test_a_gpu_that_never_finishes(standin):
    def program():
        warm_up()
        rocnb.setup(wait_seconds=0.3)
        with rocnb.capture() as p:
            launch(2)
            os.environ["STANDIN_STUCK_KERNEL"] = "nothing"
            launch(4)
        assert launches(p) == {1: 2} and len(p.dispatches) == 6
        assert_says(p, r"\b4\b")
        assert codes(captured(1))

    standin.run(program)


def test_earlier_work_is_waited_for_before_the_clock_starts(rocm):
    def program():
        warm_up()
        captured(1)
        x, os.environ["STANDIN_KERNEL_US"] = hip.Buffer(1 << 18), "500000"
        launched_ns = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        rocnb.demo.kernels()["matmul"]((6, 6), (16, 16), x, x, x, 96)
        del os.environ["STANDIN_KERNEL_US"]
        with rocnb.capture() as p:
            launch()
        assert_sound(p, {1: 1})
        return p.meta.start_ns - launched_ns, p.dispatches["start_ns"][0] - p.meta.start_ns

    waited_ns, queued_ns = rocm.run(program)
    assert queued_ns < max(waited_ns, 50_000_000)


@pytest.mark.slow
def test_earlier_work_is_waited_for_again_after_an_interrupted_wait(standin):
    def program():
        warm_up()
        captured(1)
        os.environ["STANDIN_KERNEL_US"] = "3000000"
        launch()
        del os.environ["STANDIN_KERNEL_US"]
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt), rocnb.capture():
            sys.exit("the block ran")
        assert_sound(captured(3), {1: 3})

    standin.run(program)


def test_a_pattern_that_backtracks_gets_its_answer(standin):
    def program():
        rocnb.setup()
        name = "a_kernel_with_a_name_long_enough_to_keep_a_backtracking_matcher_busy"
        kernel = hip.compile(f"__global__ void {name}() {{}}", [name])[name]
        with rocnb.capture(counters="SQ_WAVES", kernels=r"(\w+_?)+gemm") as p:
            kernel(1, 64)
        return codes(p)

    assert standin.run(program) == ["counters_unmatched"]


def test_an_interrupt_ends_the_wait_and_keeps_the_profile(standin):
    def program():
        warm_up()
        rocnb.setup(wait_seconds=3600)
        with pytest.raises(KeyboardInterrupt) as raised, rocnb.capture() as p:
            launch(2)
            os.environ["STANDIN_STUCK_KERNEL"] = "nothing"
            launch(1)
            threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        assert not isinstance(raised.value.__context__, KeyboardInterrupt)
        assert launches(p) == {1: 2} and p.notices
        rocnb.setup(wait_seconds=0)
        assert (len(captured(0).dispatches), codes(rocnb.last())) == (0, ["earlier_work"])

    standin.run(program)


def test_a_disk_that_fills_during_the_cell(standin):
    def program():
        warm_up()
        with rocnb.capture() as p:
            launch(2000)
        assert 0 < launches(p)[1] < 2000
        assert_says(p, "(?i)disk|space")
        assert_sound(captured(3), {1: 3})

    standin.run(program, disk_bytes=100_000)


def test_a_disk_that_is_already_full(standin):
    def program():
        warm_up()
        with pytest.raises(rocnb.Error, match=r"(?i)disk|space"), rocnb.capture():
            sys.exit("the block ran")
        del os.environ["STANDIN_DISK_BYTES"]
        assert_sound(captured(3), {1: 3})

    standin.run(program, disk_bytes=1)


BAD_OPTIONS = [
    {"counters": ["SQ_WAVES"], "pc_sampling": True},
    {"counters": ["NO_SUCH_COUNTER"]},
    {"counters": ["SQ_WAVES"], "kernels": "("},
    {"pc_sampling": True},
]


def test_bad_options_are_refused_before_the_block_runs(standin):
    def program():
        warm_up()
        for options in BAD_OPTIONS:
            with pytest.raises(rocnb.Error), rocnb.capture(**options):
                sys.exit(f"the block ran with {options}")
        assert_sound(captured(3), {1: 3})

    standin.run(program)
