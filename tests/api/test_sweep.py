import os
import threading
import time

import pytest

import rocnb
from rocnb import demo
from rocnb.demo import hip
from tests.magics.notebook import notebook
from tests.recording.gpu_programs import launch, native, warm_up

pytestmark = pytest.mark.slow


def test_each_configuration_gets_its_own_gpu_time_rates_and_resources(rocm):
    def program():
        rocnb.setup()
        called = []

        def prepare(times, pause):
            if times == 0:
                raise ValueError("no such tile")

            def run():
                called.append((times, pause))
                time.sleep(pause)
                launch(max(times, 0), blocks=4)

            launch(7, blocks=9)
            return run

        parameters = {"times": [1, 8, 0, -1], "pause": [0, 0.02]}
        found = rocnb.sweep(prepare, parameters, flops=lambda times: 1e6, bytes=4096, dtype="bf16", repeats=7)
        return found.table(), found.best(), found.profile, found.notices, called, repr(found)

    table, best, profile, notices, called, text = rocm.run(program)
    timed = table[:4]
    assert timed[["launches", "repeats"]].to_numpy().tolist() == [[1, 7], [1, 7], [8, 7], [8, 7]]
    assert (timed["low_ns"] <= timed["median_ns"]).all() and (timed["median_ns"] <= timed["high_ns"]).all()
    assert timed["host_ns"][1] > 20e6 and best["times"] == 1 and table["fastest"].sum() == 1
    work = profile.dispatches
    assert set(work["grid_x"]) == {4 * 64} and len(work) == 7 * 18 and notices == []
    alone = work[work["range"] == "times=1 pause=0.02"]["duration_ns"]
    assert timed["median_ns"][1] == alone.median()
    assert timed["flops_per_s"].tolist() == pytest.approx(list(1e15 / timed["median_ns"]), rel=1e-3)
    assert timed[["flops_percent_of_peak", "vgprs", "occupancy"]].notna().all().all()
    assert (
        table["error"][4:].tolist()
        == ["ValueError: no such tile"] * 2 + ["Error: It launched no GPU work."] * 2
    )
    rounds = [called[at : at + 4] for at in range(len(called) - 28, len(called), 4)]
    assert all(len(set(each)) == 4 for each in rounds) and len({each[0] for each in rounds}) > 1
    assert "The fastest is times=1" in text and "4 of 8 configurations could not be timed" in text


def test_caches_are_flushed_before_each_repeat_and_work_on_any_stream_or_thread_counts(rocm):
    def program():
        rocnb.setup()
        stream = hip.Stream()

        def from_a_thread():
            thread = threading.Thread(target=launch, args=(2, 1, stream))
            thread.start()
            thread.join()

        from rocnb.recording.sdk.caches import Gpus

        flushes, flush = [], Gpus.flush
        Gpus.flush = lambda self: (flushes.append(1), flush(self))
        tables = [rocnb.sweep(from_a_thread, repeats=6, flush=wanted).table() for wanted in (True, False)]
        return [table["launches"].item() for table in tables], len(flushes)

    assert rocm.run(program) == ([2, 2], 6)


def test_warm_up_outlasts_compilation_and_timing_stops_at_a_narrow_interval(standin):
    def program():
        rocnb.setup()
        calls = []

        def run():
            calls.append(1)
            os.environ["STANDIN_KERNEL_US"] = "9000" if len(calls) < 5 else "500"
            if len(calls) < 5:
                hip.compile("__global__ void k() {}", ["k"])
            launch()
            hip.synchronize()

        return rocnb.sweep(run, seconds=60, precision=0.5).table().iloc[0]

    row = standin.run(program)
    assert row["repeats"] == 20 and row["high_ns"] < 9e6


def test_an_interrupt_keeps_the_repeats_so_far(rocm):
    def program():
        rocnb.setup()
        calls = []

        def run(n):
            calls.append(n)
            if len(calls) == 2 * 3 + 2 * 8 + 2:
                raise KeyboardInterrupt
            launch(n)

        found = rocnb.sweep(run, {"n": [1, 2]}, repeats=50)
        with rocnb.capture() as after:
            launch()
        return (
            found.table()["repeats"].tolist(),
            [notice.code for notice in found.notices],
            len(after.dispatches),
        )

    assert rocm.run(program) == ([8, 8], ["interrupted"], 1)


def test_an_interrupt_between_batches_keeps_the_earlier_ones(standin):
    def program():
        from rocnb.recording.session import Session

        rocnb.setup()
        start, calls = Session.start, []

        def interrupted_after_a_batch(session):
            start(session)
            if len(calls) > 20:
                raise KeyboardInterrupt

        Session.start = interrupted_after_a_batch
        # Once it is warm, its time varies, so that a second batch is wanted.
        found = rocnb.sweep(lambda: calls.append(launch(1 + len(calls) % 2 * (len(calls) > 4))), precision=0)
        return found.table()["repeats"].tolist(), [notice.code for notice in found.notices]

    assert standin.run(program) == ([20], ["interrupted"])


def test_counters_are_collected_apart_from_the_timing(rocm):
    def program():
        rocnb.setup(counters=True)
        found = rocnb.sweep(
            lambda blocks: launch(1, blocks), {"blocks": [2, 5]}, counters="SQ_WAVES", repeats=6
        )
        return found.table(), found.profile.meta.serialized

    table, serialized = rocm.run(program)
    waves = table.loc[:, "error":].drop(columns="error")
    assert [2, 5] in waves.T.to_numpy().tolist() and not serialized


@pytest.mark.parametrize(
    ("parameters", "options", "message"),
    [
        ({"n": 3}, {}, "needs a list"),
        ({"n": []}, {}, "needs a list"),
        ([1, 2], {}, "by its name"),
        ({"error": [1]}, {}, "another name"),
        ({"a": range(200), "b": range(200)}, {}, "40,000 configurations"),
        ({}, {"repeats": 0}, "more than zero"),
    ],
)
def test_a_wrong_sweep_is_refused_before_anything_runs(parameters, options, message):
    with pytest.raises(rocnb.Error, match=message):
        rocnb.sweep(pytest.fail, parameters, **options)


def test_with_no_gpu_it_says_why(standin):
    def program():
        with pytest.raises(rocnb.Error, match=r"cannot be timed here.*kfd"):
            rocnb.sweep(lambda: None)
        return True

    assert standin.run(program, kfd="absent")


@pytest.mark.slow
def test_the_magic_has_the_habits_of_timeit(rocm):
    with notebook(rocm) as kernel:
        kernel.run("%load_ext rocnb\nfrom tests.recording.gpu_programs import launch")
        line = kernel.run("t = %rocprof_timeit -o -r 7 -n 3 x = launch(2)")
        assert "7 runs of 3 loops" in line.stream("stdout") and "in 2 launches" in line.stream("stdout")
        assert kernel.run("len(t.profile.dispatches), 'x' in globals()").values == ["(42, False)"]
        cell = kernel.run("%%rocprof_timeit -q -r 6 -v u n = 4\n[launch(n) for _ in 'ab']")
        assert cell.stream("stdout") == "" and kernel.run("u.launches").values == ["8.0"]
        assert "launched no GPU work" in kernel.run_all("%rocprof_timeit 1 + 1")[0].stream("stderr")
        assert kernel.run_all("%rocprof_timeit 1 / 0")[0].errors == ["ZeroDivisionError"]
        assert "whole number" in kernel.run_all("%rocprof_timeit -r x launch()")[0].stream("stderr")


@pytest.mark.slow
def test_a_real_kernel_takes_longer_with_more_work(rocm):
    if rocm.standin:
        pytest.skip("the stand-in's kernels compute nothing")

    def program():
        rocnb.setup()
        data, matmul = hip.Buffer(4 * 32 * 32), demo.kernels()["matmul"]
        out = hip.Buffer(4 * 32 * 32)
        return rocnb.sweep(
            lambda n: matmul((n // 8, n // 8), (8, 8), data, data, out, n), {"n": [8, 32]}
        ).table()

    table = rocm.run(program)
    assert table["high_ns"][0] < table["low_ns"][1] and table["fastest"].tolist() == [True, False]


@pytest.mark.slow
def test_a_sweep_ends_after_the_program_switched_to_blocking_waits(rocm):
    if rocm.standin:
        pytest.skip("the stand-in has one way to wait")

    def program():
        warm_up()
        assert native("amdhip64").hipSetDeviceFlags(4) == 0
        return [rocnb.sweep(launch, repeats=n).table()["repeats"][0] for n in (1, 1000)]

    assert rocm.run(program) == [1, 1000]
