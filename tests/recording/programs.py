"""What the tests' child processes run."""

import os
import sys
from pathlib import Path

import rocnb
from rocnb import demo, roctx
from rocnb.demo import hip


def ready(**setup):
    """Warmed-up kernels and two buffers for them."""
    rocnb.setup(**setup)
    kernels, x, y = demo.kernels(), hip.Buffer(1 << 16), hip.Buffer(1 << 16)
    kernels["nothing"](1, 64)
    hip.synchronize()
    return kernels, x, y


def launch(count=3):
    with roctx.range("work"):
        for _ in range(count):
            demo.kernels()["nothing"](1, 64)
    hip.synchronize()


def launching(count=3, then=""):
    """A command that launches `count` kernels from line 3 of a script, and needs no rocnb set-up."""
    lines = [
        "import os, sys",
        "from rocnb import demo",
        f"for _ in range({count}): demo.kernels()['nothing'](1, 64)",
    ]
    return "\n".join([*lines, "demo.hip.synchronize()", then])


def script(folder, text):
    path = Path(folder, f"script{len(list(Path(folder).glob('script*.py')))}.py")
    path.write_text(text)
    return [sys.executable, str(path)]


ROCNB = [os.fspath(Path(sys.executable).with_name("rocnb"))]


def codes(profile):
    return sorted(notice.code for notice in profile.notices)
