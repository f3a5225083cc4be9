"""Measuring in a fresh process, since what a profiler costs depends on what was loaded before it."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

ROCNB = str(Path(sys.executable).with_name("rocnb"))
ROCPROFV3 = shutil.which("rocprofv3")


def measured(command, folder):
    """What the command printed as JSON on its last line of that kind, and when it began and ended."""
    began = time.monotonic()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    ended = time.monotonic()
    lines = [line for line in done.stdout.splitlines() if line.startswith("[")]
    return json.loads(lines[-1]), began, ended


def calling(function, *arguments):
    """A command that prints, as JSON, what a benchmark module's function returns."""
    root, module = Path(__file__).parents[2], Path(function.__code__.co_filename).stem
    call = (
        f"from tests.bench.{module} import {function.__name__} as f; print(json.dumps([f(*{arguments!r})]))"
    )
    return [sys.executable, "-c", f"import json, sys; sys.path.insert(0, {str(root)!r}); {call}"]


def returned(function, *arguments, under=(), folder=None):
    return measured([*under, *calling(function, *arguments)], folder)[0][0]
