"""Finding the text that a kernel was compiled from, and never some other version of it."""

import hashlib
import linecache
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rocnb.recording.symbols.code_object import Checked
from rocnb.recording.symbols.libdw import Frame

_WORD = re.compile(rb"\w\w")
_CALLED = re.compile(rb"(\w+)\s*(?:<[^()]*>\s*)?\(")


class Source(NamedTuple):
    name: str
    lines: dict[int, str]


def find(path: str, checked: Checked, frames: Collection[Frame]) -> Source:
    """The lines of the file in which `frames` lie; none if it is gone or has changed."""
    if checked.text:
        return Source(path, _numbered(checked.text))
    if cell := _cell(path):
        return cell
    try:
        text = Path(path).read_bytes() if Path(path).is_file() else None
    except OSError:
        text = None
    if text is not None:
        if checked.md5 in (None, _md5(text)):
            return Source(path, _numbered(text))
        return Source(f"{path} (as compiled)", {})
    return Source(path, _from_strings(checked, frames))


def _numbered(text: bytes, first: int = 1) -> dict[int, str]:
    lines = enumerate(text.removeprefix(b"\xef\xbb\xbf").splitlines(), first)
    return {number: line.decode(errors="replace") for number, line in lines if number > 0}


def _md5(text: bytes) -> bytes:
    return hashlib.md5(text, usedforsecurity=False).digest()


def _cell(path: str) -> Source | None:
    """Triton names the file under which IPython keeps the cell in `linecache`."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    # A name such as <ipython-input-3-f00> reaches DWARF as a path in the working folder.
    for name in (path, Path(path).name) if shell else ():
        if label := shell.compile.format_code_name(name):  # type: ignore[union-attr]
            return Source(label[1], _numbered("".join(linecache.getlines(name)).encode()))
    return None


def _from_strings(checked: Checked, frames: Collection[Frame]) -> dict[int, str]:
    """hiprtc deletes the file that it compiled, but the program usually still has the string.

    Without a checksum, a string is known by holding the functions on the lines, and a token in every
    column, that DWARF names. Variables come before cells, which also hold every earlier edit. Of several
    that fit, only the lines on which all agree are certain.
    """
    variables = list(_variables())
    for text in variables:
        if checked.md5 == _md5(text):
            return _numbered(text)
    for texts in (variables, _cells()):
        fitting = [lines for text in texts for lines in _alignments(text, checked, frames)]
        if fitting:
            first, *others = fitting
            return {n: line for n, line in first.items() if all(other.get(n) == line for other in others)}
    return {}


def _variables() -> Iterator[bytes]:
    # In a notebook `__main__` is the user's namespace. CuPy's kernels and modules keep theirs as `code`.
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if type(value).__name__ in ("RawKernel", "RawModule"):
            value = getattr(value, "code", None)
        if type(value) in (str, bytes) and len(value) < 1 << 24 and not re.fullmatch(r"_i+\d*", name):
            yield value.encode(errors="replace") if isinstance(value, str) else value


def _cells() -> Iterator[bytes]:
    """Each triple-quoted string typed in a cell, the running one included."""
    for name in list(linecache.cache):
        if cell := _cell(name):
            for _, text in re.findall(r"(\"{3}|'{3})(?:\\\n)?(.*?)\1", "\n".join(cell.lines.values()), re.S):
                yield text.encode()


def _alignments(text: bytes, checked: Checked, frames: Collection[Frame]) -> Iterator[dict[int, str]]:
    if checked.md5 == _md5(text):
        yield _numbered(text)
        return
    named = {frame.scope.name.partition("<")[0].encode() for frame in frames if frame.scope.name}
    if b"__global__" not in text and b"__device__" not in text and not any(name in text for name in named):
        return
    lines = text.splitlines()
    for shift in _shifts(lines, frames):
        # With a checksum that differs, only a prologue put before the string can explain it.
        if (shift or checked.md5 is None) and all(_fits(lines, frame, shift) for frame in frames):
            yield _numbered(text, 1 + shift)


def _shifts(lines: list[bytes], frames: Collection[Frame]) -> Iterable[int]:
    """How many lines a wrapper, such as CuPy, may have put before the string."""
    shifts: set[int] | None = None
    for scope in {frame.scope for frame in frames}:
        if scope.name and scope.first_line and (name := scope.name.partition("<")[0]).isidentifier():
            found = (n for n, line in enumerate(lines, 1) if name.encode() in _CALLED.findall(line))
            possible = {scope.first_line - n for n in found if n <= scope.first_line}
            shifts = possible if shifts is None else shifts & possible
    return [0] if shifts is None else sorted(shifts)


def _fits(lines: list[bytes], frame: Frame, shift: int) -> bool:
    if not frame.line:
        return True
    if not 0 < frame.line - shift <= len(lines):
        return False
    if not frame.column:
        return True
    before_and_at = (b" " + lines[frame.line - shift - 1])[frame.column - 1 : frame.column + 1]
    return bool(before_and_at[1:].strip()) and not _WORD.fullmatch(before_and_at)
