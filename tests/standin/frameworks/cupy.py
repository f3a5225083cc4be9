"""CuPy: it links HIP and holds GPU code, and has no profiler."""

from standin_loader import load, load_gpu_code

hip = load("amdhip64")
load_gpu_code(hip)


def use_gpu():
    assert hip.hipInit(0) == 0
