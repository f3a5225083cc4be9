"""rocnb's own small HIP kernels, to have something to profile."""

from functools import cache
from pathlib import Path

from rocnb.demo import hip
from rocnb.recording import rocm

SOURCE = Path(__file__).with_name("kernels.hip")
NAMES = ("matmul", "matmul_tiled<16>", "relu", "saxpy", "nothing")


def has_gpu() -> bool:
    return rocm.driver_obstacle() is None and rocm.find(rocm.HIP) is not None


@cache
def kernels() -> dict[str, hip.Kernel]:
    """Each of `NAMES`, compiled with debug information."""
    return hip.compile(SOURCE, NAMES)
