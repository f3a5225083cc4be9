"""Instruction text, from comgr in a child process: on damaged code, LLVM's disassembler can crash."""

import io
import marshal
import subprocess
import sys
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import cffi
from cffi.recompiler import make_py_source

from rocnb.recording.symbols.code_object import Function

_DECLARATIONS = """
    typedef struct { uint64_t handle; } handle;
    int amd_comgr_create_data(int kind, handle *data);
    int amd_comgr_set_data(handle data, size_t size, const char *bytes);
    int amd_comgr_get_data_isa_name(handle data, size_t *size, char *name);
    typedef uint64_t (*reader)(uint64_t address, char *to, uint64_t size, void *user);
    typedef void (*printer)(const char *instruction, void *user);
    typedef void (*annotator)(uint64_t target, void *user);
    int amd_comgr_create_disassembly_info(const char *isa, reader, printer, annotator, handle *info);
    int amd_comgr_disassemble_instruction(handle info, uint64_t address, void *user, uint64_t *size);
"""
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
        request = (list(map(str, sys.path)), _binding(), str(comgr), header, [each[1:] for each in functions])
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


@cache
def _binding() -> str:
    """cffi's declarations as a ready module, since importing its parser would double the child's time."""
    ffi, module = cffi.FFI(), io.StringIO()
    ffi.cdef(_DECLARATIONS)
    make_py_source(ffi, "comgr", module)
    return module.getvalue()
