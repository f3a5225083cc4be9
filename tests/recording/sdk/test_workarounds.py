"""What rocnb does to HSA and the SDK is done where it is needed, and only there."""

import ctypes
import os
import struct

import pytest

import rocnb
from rocnb.demo import hip
from rocnb.recording.sdk import runtimes
from tests.recording.gpu_programs import assert_sound, captured, launch, launches, native, warm_up
from tests.standin import ANYTIME, NEWER_MINOR

LARGE = 4 << 20  # HIP copies less with a kernel.
OFF = {"ROCNB_WORKAROUNDS": 0}


def on(*versions):
    return pytest.mark.parametrize("standin", versions, indirect=True)


def assert_aborts(standin, program, why, **faults):
    done = standin.call(standin.command(program), **faults)
    assert done.returncode and why in done.stderr, done.stderr


def replaced_functions():
    warm_up()
    listing = native("hsa-runtime64").standin_replaced_functions
    listing.restype = ctypes.c_char_p
    return set(listing().decode().split())


@pytest.mark.parametrize(
    ("standin", "faults", "expected"),
    [
        ("0.6.0", {}, {"core.shut_down"}),
        ("1.1.0", {}, {"core.shut_down", "core.signal_store_screlease"}),
        ("1.3.0", {}, {"core.shut_down", "amd.signal_create"}),
        ("1.3.2", {}, {"core.shut_down", "amd.signal_create", "amd.queue_create"}),
        ("1.3.2", {"hsa_table_bytes": 16 + 33 * 8}, {"core.shut_down"}),
        ("1.3.2", {"hsa_table_major": 3}, set()),
        ("1.3.2", OFF, set()),
        (NEWER_MINOR, {}, set()),
    ],
    indirect=["standin"],
)
def test_hsas_tables_are_written_only_where_their_version_and_size_allow(standin, faults, expected):
    assert standin.run(replaced_functions, **faults) == expected


def test_later_queues_get_events_although_the_sdk_takes_all_that_it_can(standin):
    def program():
        warm_up()
        for _ in range(4):
            launch(stream=hip.Stream())
        assert native("hsa-runtime64").hsa_amd_queue_create(0, ctypes.create_string_buffer(3 * 96), 3) == 0
        return native("hsa-runtime64").standin_polled_signals()

    assert standin.run(program) == 0
    assert standin.run(program, **OFF) > 0


@on(ANYTIME)
def test_a_queue_keeps_the_priority_and_cu_mask_that_it_was_made_with(standin):
    high, two_cus = 2, 0b11

    def program():
        warm_up()
        hsa, mask = native("hsa-runtime64"), ctypes.c_uint32(two_cus)
        # hsa_amd_queue_create_desc_t: version, bytes, priority, the mask and its length in bits.
        packed = struct.pack("I4xII24xP8xI36x", 1, 4096, high, ctypes.addressof(mask), 32)
        description = ctypes.create_string_buffer(packed)
        assert hsa.hsa_amd_queue_create(0, description, 1) == 0
        queue = ctypes.c_void_p.from_buffer(description, 32)
        return hsa.standin_queue_priority(queue), hsa.standin_queue_cu_mask(queue)

    assert standin.run(program) == (high, two_cus)
    assert standin.run(program, **OFF, ROCPROFILER_QUEUE_INTERPOSITION=0) == (1, -1)


def restart_hsa():
    runtime = native("hsa-runtime64")
    rocnb.setup()
    assert [runtime.hsa_init(), runtime.hsa_shut_down(), runtime.hsa_init()] == [0, 0, 0]
    assert_sound(captured(3), {1: 3})


def test_hsa_may_be_shut_down_and_started_again(rocm):
    rocm.run(restart_hsa)


def test_hsa_is_kept_up_also_when_its_table_goes_straight_to_the_sdk(standin):
    def program():
        import torch  # noqa: F401

        restart_hsa()

    variables = standin.frameworks()
    standin.run(program, **variables)
    assert_aborts(standin, program, "started again", **variables, **OFF)


def replay_graphs():
    warm_up()
    stream = hip.Stream()
    with hip.graph(stream) as graph:
        launch(10, stream=stream)
    for _ in range(20):
        graph.launch(stream)
    assert "DEBUG_HIP_GRAPH_BATCH_SIZE" not in os.popen("env").read()


def run_far_ahead():
    warm_up()
    launch(300)


@on("1.1.0")
@pytest.mark.parametrize(
    ("program", "faults"), [(replay_graphs, {}), (run_far_ahead, {"full_rings": 1, "kernel_us": 300})]
)
def test_unprofiled_work_does_not_crash_rocm_7_2(standin, program, faults):
    standin.run(program, **faults)
    assert_aborts(standin, program, "past the end", **faults, **OFF)


@on("1.1.0")
def test_a_gpu_that_waits_for_the_launching_thread_does_not_hold_it_for_ever(standin):
    def program():
        warm_up()
        os.environ["STANDIN_STUCK_KERNEL"] = "nothing"
        launch(2)

    standin.run(program, full_rings=1)


def test_counting_keeps_the_backlog_short(standin):
    def program():
        rocnb.setup(counters=True)
        with rocnb.capture(counters="SQ_WAVES") as p:
            launch(1000)
        assert len(p.counters) == 1000

    faults = {"counted_backlog": 300, "kernel_us": 500}
    standin.run(program, **faults)
    assert_aborts(standin, program, "slept for good", **faults, **OFF)


def test_counting_is_not_switched_while_a_kernel_is_being_reported(standin):
    def program():
        rocnb.setup(counters=True)
        for counters in (None, "SQ_WAVES", None):
            assert_sound(captured(1, counters=counters), {1: 1})

    standin.run(program, slow_handler_us=400_000)
    assert_aborts(standin, program, "blocks its queue", slow_handler_us=400_000, **OFF)


@on("0.6.0", "1.1.0")
def test_an_old_sdk_searches_no_libraries_unless_another_tool_is_to_be_found(standin):
    def program():
        rocnb.setup()
        import torch

        assert_sound(captured(3), {1: 3})
        assert not hasattr(torch, "kineto") or torch.profiled_dispatches() == 3
        assert ctypes.CDLL(None).rocprofiler_configure
        return native("rocprofiler-sdk").standin_libraries_searched()

    variables = standin.frameworks(torch="roctracer")
    assert standin.run(program, **variables) == 0
    assert standin.run(program, **variables | {"TORCH_PROFILER": "at_first_call"}) > 0


@on("1.1.0")
def test_a_stream_made_between_captures_draws_no_warning_from_an_sdk_that_was_loaded_first(standin):
    def program():
        native("rocprofiler-sdk")
        warm_up()
        stream = hip.Stream()
        with rocnb.capture() as p:
            launch(stream=stream)
        assert launches(p) == {1: 1}

    standin.run(program)
    assert "Stream ID" in standin.call(standin.command(program), **OFF).stderr


def test_a_copy_between_gpus_goes_the_right_way_on_either_ones_stream(every_rocm):
    def program():
        warm_up()
        if len(addresses := runtimes.pci_addresses()) < 2:
            return None
        source, streams = hip.Buffer(LARGE), [hip.Stream()]
        hip.set_device(1)
        destination = hip.Buffer(LARGE)
        streams.append(hip.Stream())
        with rocnb.capture() as p:
            for stream in streams:
                hip.runtime().hipMemcpyAsync(destination.address, source.address, LARGE, 3, stream.handle)
                stream.synchronize()
        device = p.devices.set_index("pci").device
        expected = [device[addresses[0]], device[addresses[1]], "device_to_device"]
        return p.copies[["source_device", "device", "direction"]].to_numpy().tolist(), [expected] * 2

    found, expected = every_rocm.run(program) or pytest.skip("it takes two GPUs")
    assert found == expected
