"""Instruction text, from comgr in a child process: on damaged code, LLVM's disassembler can crash."""

import io
import marshal
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from rocnb.recording.symbols.code_object import Function

_CHILD = Path(__file__).with_name("comgr_child.py")
_DEADLINE_SECONDS = 120
_MOST_CRASHES = 8


class Instruction(NamedTuple):
    address: int
    text: str | None  # None for a word that is no instruction
    target: int | None = None  # where a branch goes


@lru_cache(maxsize=32)  # The same kernels are sampled in cell after cell.
def disassemble(
    comgr: Path, header: bytes, functions: Sequence[Function]
) -> dict[Function, list[Instruction]]:
    """The instructions of each function, but for those on which comgr crashed."""
    listings = {}
    for _ in range(_MOST_CRASHES):
        request = (list(map(str, sys.path)), str(comgr), header, [(f.address, f.code) for f in functions])
        child = subprocess.run(
            [sys.executable, "-I", "-S", _CHILD],
            input=marshal.dumps(request),
            capture_output=True,
            timeout=_DEADLINE_SECONDS,
            check=False,
        )
        if child.returncode > 0:
            raise OSError(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        answers = io.BytesIO(child.stdout)
        while answers.tell() < len(child.stdout):
            listings[functions[0]] = list(map(Instruction._make, marshal.load(answers)))
            functions = functions[1:]
        if not (functions := functions[1:]):
            break
    return listings
