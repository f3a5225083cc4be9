"""Real frameworks in a real Jupyter kernel, on an AMD GPU or its emulator."""

import re
from ast import literal_eval
from contextlib import contextmanager
from importlib.metadata import distributions
from itertools import count

import pytest

import rocnb
from tests.magics.notebook import notebook
from tests.standin.fixtures import REAL, Rocm

ON_A_GPU = list(REAL.marks)

# Triton's driver asks PyTorch for the device and the stream, and for nothing else that these tests need.
TRITON_WITHOUT_TORCH = """
import warnings; warnings.simplefilter("ignore")
import triton, triton.language as tl
from triton.backends.amd.driver import HIPDriver, HIPLauncher, HIPUtils
from rocnb.demo import hip

class Driver(HIPDriver):
    def __init__(self): self.utils, self.launcher_cls = HIPUtils(), HIPLauncher
    def get_current_device(self): return 0
    def get_current_stream(self, device): return 0

class Floats(hip.Buffer):
    dtype = "float32"
    def data_ptr(self): return int(hip.ffi.cast("uintptr_t", self.address))

if not rocnb.rocm.torch_folder():
    triton.runtime.driver.set_active(Driver())
"""


def installed(pattern):
    """The version of a distribution with such a name. The test is skipped if there is none."""
    for each in distributions():
        if re.fullmatch(pattern, (each.name or "").lower().replace("_", "-")):
            return each.version
    pytest.skip(f"no package {pattern} is installed")


def need_triton():
    version = installed("(pytorch-)?triton(-rocm)?")
    if not rocnb.rocm.torch_folder() and [int(part) for part in version.split(".")[:2]] < [3, 9]:
        pytest.skip(f"Triton {version} needs a PyTorch for ROCm")


class Kernel:
    def __init__(self, book, folder):
        self.run, self.run_all, self.folder = book.run, book.run_all, folder
        self._numbers = count()

    def value(self, expression):
        return literal_eval(self.run(expression).values[0])

    def profile(self, cell, options=""):
        """The cell's profile, with the text of each dispatch's line as the column `source`."""
        file = self.folder / f"{next(self._numbers)}.rocnb"
        self.run(f"%%rocprof -q --save {file.name} {options}\n{cell}")
        profile = rocnb.load(file)
        lines = dict(enumerate(map(str.strip, cell.splitlines()), 2))
        return profile, profile.dispatches.assign(source=profile.dispatches["cell_line"].map(lines))


@contextmanager
def jupyter(tmp_path_factory, setup="", loaded=True, **variables):
    """rocnb is `loaded` first, and the kernel has to end well."""
    folder = tmp_path_factory.mktemp("framework")
    with notebook(Rocm(None, folder), **variables) as book:
        if loaded:
            book.run(f"%load_ext rocnb\nimport rocnb\n{setup}")
        yield Kernel(book, folder)
        assert book.shut_down()[0] == 0


def assert_complete(profile, dispatches):
    assert profile.notices == [] and profile.meta.gpu_traced
    assert len(dispatches) and dispatches[["kernel", "duration_ns", "source"]].notna().all(axis=None)
