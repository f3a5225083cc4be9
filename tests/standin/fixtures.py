"""Fixtures that run a test's program in a child process, on a stand-in or on the real ROCm."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cloudpickle
import pytest

from rocnb.rocm import HIP, SDK, find
from tests.standin import LATEST, MEASURED, StandIn, build

REPOSITORY = Path(__file__).resolve().parents[2]
REAL = pytest.param(
    None,
    id="real",
    marks=[
        pytest.mark.gpu,
        pytest.mark.skipif(not Path("/dev/kfd").exists(), reason="no AMD GPU: no /dev/kfd"),
    ],
)
_EVERY_VERSION = [pytest.param(each, marks=[pytest.mark.slow] * (each != LATEST)) for each in MEASURED]
_NOISE = re.compile(r"^(?!\[rj ).", re.MULTILINE)  # Any line but the emulator's own.
_CHILD = """\
import faulthandler, pathlib, pickle, sys
faulthandler.enable()
faulthandler.dump_traceback_later(float(sys.argv[2]))
file = pathlib.Path(sys.argv[1])
file.with_suffix(".result").write_bytes(pickle.dumps(pickle.loads(file.read_bytes())()))
"""
_ASK_VERSION = """\
import ctypes, sys
parts = [ctypes.c_uint32() for _ in range(3)]
ctypes.CDLL(sys.argv[1]).rocprofiler_get_version(*map(ctypes.byref, parts))
print(*(part.value for part in parts), sep=".")
"""


@cache
def _real_sdk_version():
    return subprocess.check_output([sys.executable, "-c", _ASK_VERSION, find(SDK)], text=True)


@dataclass
class Rocm:
    """`standin` is None for the real ROCm. Children work in `folder`, and keep their own files under it."""

    standin: StandIn | None
    folder: Path
    deadline: float = 180

    def environ(self, **faults):
        """A child's environment. Capitalised keywords are plain variables; the rest are faults."""
        variables = {name: str(faults.pop(name)) for name in list(faults) if name.isupper()}
        if faults and not self.standin:
            pytest.skip("faults can be injected only into the stand-in")
        environ = self.standin.environ(**faults) if self.standin else dict(os.environ)
        for name in ("TMPDIR", "XDG_CACHE_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "IPYTHONDIR"):
            environ[name] = str(self.folder / name.lower())
            Path(environ[name]).mkdir(mode=0o700, exist_ok=True)
        path = [variables.pop("PYTHONPATH", ""), str(REPOSITORY), environ.get("PYTHONPATH")]
        return environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))} | variables

    @property
    def sdk_version(self):
        version = self.standin.version if self.standin else _real_sdk_version()
        return tuple(map(int, version.split(".")))

    def from_sdk(self, *version):
        """Itself. The test is skipped on an older SDK."""
        if self.sdk_version < version:
            pytest.skip(f"it needs rocprofiler-sdk {'.'.join(map(str, version))}")
        return self

    def frameworks(self, torch="at_first_call", bundled=False):
        """Variables under which stand-in frameworks import. A `bundled` torch has a ROCm of its own."""
        site = shutil.copytree(Path(__file__).with_name("frameworks"), self.folder / "site")
        standin = self.standin or build(LATEST)
        if bundled:
            shutil.copytree(standin.root / "lib", site / "torch/lib", symlinks=True)
        (site / "torch/lib").mkdir(exist_ok=True)
        (site / "torch/lib/libtorch_hip.so").touch()
        return {
            "PYTHONPATH": site,
            "TORCH_PROFILER": torch,
            "FRAMEWORK_PROFILERS": standin.root / "standin",
            "FRAMEWORK_LIBRARIES": standin.root / "lib" if self.standin else find(HIP).parent,
        }

    def command(self, program):
        """A command that calls `program`, which may be a closure and may assert."""
        file = self.folder / f"program{len(list(self.folder.glob('program*.pickle')))}.pickle"
        file.write_bytes(cloudpickle.dumps(program))
        return [sys.executable, "-c", _CHILD, str(file), str(self.deadline - 5)]

    def call(self, command, **faults):
        """Runs any command to its end."""
        environ = self.environ(**faults)
        try:
            return subprocess.run(
                command, env=environ, cwd=self.folder, capture_output=True, text=True, timeout=self.deadline
            )
        except subprocess.TimeoutExpired as late:
            pytest.fail(f"no end after {self.deadline} s\n{os.fsdecode(late.stderr or b'')}", pytrace=False)

    def run(self, program, *, under=(), may_write_errors=False, **faults):
        """What `program` returns in a child, which must end well and write nothing to standard error."""
        command = self.command(program)
        done = self.call([*under, *command], **faults)
        if done.returncode or (_NOISE.search(done.stderr) and not may_write_errors):
            pytest.fail(f"exit status {done.returncode}\n{done.stdout}{done.stderr}", pytrace=False)
        print(done.stdout, end="")
        return pickle.loads(Path(command[3]).with_suffix(".result").read_bytes())


@pytest.fixture(params=[LATEST, REAL])
def rocm(request, tmp_path):
    """The latest stand-in, and the real ROCm."""
    return Rocm(request.param and build(request.param), tmp_path)


@pytest.fixture(params=[*_EVERY_VERSION, REAL])
def every_rocm(request, tmp_path):
    """Every version of the stand-in, and the real ROCm: for what depends on the version."""
    return Rocm(request.param and build(request.param), tmp_path)


@pytest.fixture
def standin(request, tmp_path):
    """Only the latest stand-in, for faults; or the versions given by an indirect `parametrize`."""
    return Rocm(build(getattr(request, "param", LATEST)), tmp_path)
