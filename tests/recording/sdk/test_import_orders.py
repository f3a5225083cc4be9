"""Every order of rocnb and a framework either works for both, or says why not."""

import re
import sys
from importlib import import_module
from pathlib import Path

import pytest

import rocnb
from rocnb.demo import hip
from tests.recording.gpu_programs import NOTHING, assert_sound, captured, codes, launches
from tests.standin import NEWER_MINOR

OLDEST_AND_LATEST = ["0.6.0", "1.3.2"]


def follow(order):
    """Takes the steps, then profiles three launches."""
    for step in order.split(", "):
        verb, _, name = step.partition(" ")
        if verb == "import":
            import_module(name)
        elif verb == "use":
            import_module(name).use_gpu()
        elif verb == "range":
            with import_module("rocnb.roctx").range("early"):
                pass
        elif verb == "capture":
            captured(0)
        else:
            rocnb.setup()
    return captured(3)


def run(rocm, program, **layout):
    # A framework that forces itself on the SDK makes it log a warning, with or without rocnb.
    return rocm.run(program, **rocm.frameworks(**layout), ROCPROFILER_LOG_LEVEL="error")


@pytest.mark.parametrize(
    ("order", "torch", "other_profiler"),
    [
        ("setup, use torch", "roctracer", None),
        ("import torch, setup", "roctracer", None),
        ("setup, use torch", "at_import", "torch"),
        ("setup, use torch", "at_first_call", "torch"),
        ("import torch, setup", "at_first_call", "torch"),
        ("setup, range, capture, use torch", "at_first_call", "torch"),
        ("range, setup, use torch", "at_first_call", "torch"),
        ("setup, import cupy, use torch", "at_import", "torch"),
        ("setup, use jax", "roctracer", "jax"),
        ("import jax, setup, range, use jax", "roctracer", "jax"),
        ("setup, import triton.profiler", "roctracer", "triton.profiler"),
        ("import triton, import torch, setup, import triton.profiler", "roctracer", "triton.profiler"),
        ("import cupy, setup, use cupy", "roctracer", None),
    ],
)
def test_orders_that_work_for_everyone(rocm, order, torch, other_profiler):
    def program():
        assert_sound(follow(order), {1: 3})
        if other_profiler:
            assert sys.modules[other_profiler].profiled_dispatches() == 3

    run(rocm, program, torch=torch)


@pytest.mark.parametrize("order", ["import torch, setup", "use jax, setup", "import triton.profiler, setup"])
def test_orders_that_lock_rocnb_out_before_sdk_1_4(rocm, order):
    lets_in = rocm.sdk_version >= (1, 4)

    def program():
        p = follow(order)
        hip.synchronize()  # The SDK can crash at exit under a kernel that another tool traces.
        if lets_in:
            assert_sound(p, {1: 3})
        else:
            assert codes(p) == ["locked_out"] and not p.meta.gpu_traced
            assert "%load_ext rocnb" in p.notices[0].remedy

    run(rocm, program, torch="at_import")


@pytest.mark.parametrize("standin", [NEWER_MINOR], indirect=True)
def test_an_sdk_that_lets_a_latecomer_in_is_believed(standin):
    def program():
        p = follow("import torch, setup")
        assert launches(p) == {1: 3} and set(p.dispatches.kernel) == {NOTHING}
        assert sys.modules["torch"].profiled_dispatches() == 3

    run(standin, program, torch="at_import")


@pytest.mark.parametrize("standin", OLDEST_AND_LATEST, indirect=True)
@pytest.mark.parametrize("order", ["setup, range, use torch", "import torch, setup", "setup"])
def test_a_frameworks_own_rocm_is_used_and_no_second_copy(standin, order):
    def program():
        assert_sound(follow(order), {1: 3})
        maps = Path("/proc/self/maps").read_text()
        return set(re.findall(r"(/\S+)/lib(?:rocprofiler|amdhip|hsa|roctx)\S+", maps))

    assert run(standin, program, bundled=True) == {str(standin.folder / "site/torch/lib")}


def test_wheels_that_hold_only_soname_files(standin):
    wheel = standin.standin.copy(standin.folder / "_rocm_sdk_core").root / "lib"
    for link in wheel.glob("*.so"):
        link.unlink()
    (standin.folder / "rocm_sdk.py").write_text(
        f"from pathlib import Path\n"
        f"def find_libraries(*names):\n"
        f"    return [next(Path({str(wheel)!r}).glob(f'lib{{n}}.so*')) for n in names]"
    )

    def program():
        assert_sound(follow("setup, range"), {1: 3})
        return set(re.findall(r"(/\S+)/lib(?:rocprofiler|amdhip)\S+", Path("/proc/self/maps").read_text()))

    assert standin.run(program, PYTHONPATH=standin.folder) == {str(wheel)}
