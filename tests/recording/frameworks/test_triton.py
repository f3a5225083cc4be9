import pytest

from tests.recording.frameworks.support import (
    ON_A_GPU,
    TRITON_WITHOUT_TORCH,
    assert_complete,
    jupyter,
    need_triton,
)

pytestmark = ON_A_GPU

DOUBLE = """
import numpy as np

@triton.jit
def double(data, BLOCK: tl.constexpr):
    places = data + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, 2 * tl.load(places))

data, host = Floats(4096), np.ones(1024, "f4")
"""
WIDE, NARROW = "double[(2,)](data, BLOCK=512, num_warps=4)", "double[(8,)](data, BLOCK=128, num_warps=1)"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    need_triton()
    with jupyter(tmp_path_factory, TRITON_CACHE_DIR=tmp_path_factory.mktemp("cache")) as kernel:
        kernel.run(TRITON_WITHOUT_TORCH)
        kernel.run(DOUBLE)
        yield kernel


def test_kernels_compiled_in_the_cell_have_their_name_shape_and_line_and_compute_rightly(kernel):
    kernel.run("data.upload(host)")
    profile, dispatches = kernel.profile(f"{WIDE}\n{NARROW}")
    assert_complete(profile, dispatches)
    wave = int(profile.devices.wave_size.iloc[0])
    found = dispatches[["kernel", "source", "grid_x", "workgroup_x"]].to_numpy().tolist()
    assert found == [["double", WIDE, 8 * wave, 4 * wave], ["double", NARROW, 8 * wave, wave]]
    assert kernel.value("data.download(host)\nset(host.tolist())") == {4}


def test_their_waves_are_counted(kernel):
    profile, _ = kernel.profile(
        f"{NARROW}\ndouble[(1,)](data, BLOCK=512, num_warps=4)", "--counters SQ_WAVES"
    )
    assert profile.counters.sort_values("dispatch_id")["value"].tolist() == [8, 4]


def test_their_launches_are_named(kernel):
    kernel.run(WIDE)  # Triton imports PyTorch at its first launch.
    profile, _ = kernel.profile(f"{WIDE}\n{WIDE}", "--ops")
    assert profile.ranges.query("kind == 'triton'")["name"].tolist() == ["double"] * 2
    assert profile.notices == []
