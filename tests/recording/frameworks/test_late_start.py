"""Each framework uses the GPU before `%load_ext rocnb`, and gives the profile that it does otherwise."""

import pytest

from tests.recording.frameworks import test_jax, test_torch, test_triton
from tests.recording.frameworks.support import (
    ON_A_GPU,
    TRITON_WITHOUT_TORCH,
    assert_complete,
    installed,
    jupyter,
    need_triton,
)
from tests.standin.fixtures import Rocm

pytestmark = ON_A_GPU

FRAMEWORKS = {
    "triton": (
        need_triton,
        f"{TRITON_WITHOUT_TORCH}\n{test_triton.DOUBLE}",
        f"{test_triton.WIDE}\n{test_triton.NARROW}",
    ),
    "cupy": (
        lambda: installed("cupy-rocm.*|amd-cupy"),
        "import cupy as cp\nx, stream = cp.arange(1 << 16, dtype='f4'), cp.cuda.Stream()",
        "y = x * 2\nwith stream: total = x.sum()\nback = y.get()",
    ),
    "torch": (lambda: installed("torch"), f"import torch\n{test_torch.MODEL}", test_torch.steps(2)),
    "jax": (lambda: installed("jax-rocm.*"), test_jax.MODEL, test_jax.steps(2)),
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_profile_is_the_same_as_when_rocnb_comes_first(tmp_path_factory, tmp_path, framework):
    need, model, cell = FRAMEWORKS[framework]
    need()
    # These may bring a profiler of their own, which an older SDK lets no other follow.
    Rocm(None, tmp_path).from_sdk(*((1, 4) if framework in ("jax", "torch") else (1, 3, 2)))
    found = []
    for late in (False, True):
        caches = dict.fromkeys(["TRITON_CACHE_DIR", "CUPY_CACHE_DIR"], tmp_path)
        with jupyter(tmp_path_factory, loaded=not late, **caches) as kernel:
            has_gpu = "import torch\nbool(torch.version.hip) or torch.cuda.is_available()"
            if framework == "torch" and not kernel.value(has_gpu):
                pytest.skip("this PyTorch is not for ROCm")
            (warm_up,) = kernel.run_all(f"import rocnb\n{model}\n{cell}")  # XLA logs to standard error.
            assert warm_up.status == "ok", warm_up.messages
            if late:
                kernel.run_all("%load_ext rocnb")  # So may an SDK that the framework has loaded.
            profile, dispatches = kernel.profile(cell)
        assert_complete(profile, dispatches)
        tables = (
            dispatches[["kernel", "source", "grid_x"]],
            profile.copies[["direction", "bytes", "cell_line"]],
        )
        found.append([sorted(table.to_numpy().tolist()) for table in tables])
    assert found[0] == found[1]
