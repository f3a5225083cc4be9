"""PyTorch. TORCH_PROFILER is `roctracer`, or when Kineto locks the SDK: `at_import`, `at_first_call`."""

import os
from pathlib import Path

from standin_loader import load, load_gpu_code, load_profiler

_BUNDLE = Path(__file__).with_name("lib")
_PROFILER = os.environ["TORCH_PROFILER"]

hip = load("amdhip64", os.RTLD_GLOBAL, _BUNDLE)
if _PROFILER != "at_import":
    load_gpu_code(hip)
if _PROFILER != "roctracer":
    kineto = load_profiler("kineto", os.RTLD_GLOBAL, _BUNDLE)
load_gpu_code(hip)


def use_gpu():
    assert hip.hipInit(0) == 0


def profiled_dispatches():
    return kineto.other_tool_dispatches()
