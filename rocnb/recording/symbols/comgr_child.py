"""Disassembles with comgr, ROCm's wrapper of LLVM. Run as a script by `disassembly`; imports nothing of ours.

Reads one request from standard input, and writes one answer for each function as soon as it has it.
"""

import marshal
import os
import resource
import sys

_EXECUTABLE = 8
_WORD = 4


def main() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path[:], binding, path, header, functions = marshal.loads(sys.stdin.buffer.read())
    module: dict = {}
    exec(binding, module)
    ffi = module["ffi"]
    comgr = ffi.dlopen(path, os.RTLD_LOCAL | os.RTLD_LAZY)
    texts: list[str] = []
    targets: list[int] = []

    @ffi.callback("reader")
    def read(address: int, to: object, size: int, _: object) -> int:
        piece = code[address - start : address - start + size]
        ffi.memmove(to, piece, len(piece))
        return len(piece)

    @ffi.callback("printer")
    def print_text(text: object, _: object) -> None:
        texts.append(ffi.string(text).decode(errors="replace").strip())

    @ffi.callback("annotator")
    def annotate(target: int, _: object) -> None:
        targets.append(target)

    data, info = ffi.new("handle *"), ffi.new("handle *")
    isa, isa_size, size = ffi.new("char[256]"), ffi.new("size_t *"), ffi.new("uint64_t *")
    if (
        comgr.amd_comgr_create_data(_EXECUTABLE, data)
        or comgr.amd_comgr_set_data(data[0], len(header), header)
        or comgr.amd_comgr_get_data_isa_name(data[0], isa_size, ffi.NULL)
        or isa_size[0] > len(isa)
        or comgr.amd_comgr_get_data_isa_name(data[0], isa_size, isa)
        or comgr.amd_comgr_create_disassembly_info(isa, read, print_text, annotate, info)
    ):
        sys.exit(f"{path} does not know the GPU that it was compiled for")
    for start, code in functions:
        address, listing = start, []
        while address < start + len(code):
            failed = comgr.amd_comgr_disassemble_instruction(info[0], address, ffi.NULL, size)
            listing.append((address, texts.pop() if texts else None, targets.pop() if targets else None))
            address += _WORD if failed else size[0]
        sys.stdout.buffer.write(marshal.dumps(listing))
        sys.stdout.buffer.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
