"""What an AMD GPU code object, an ELF file, says of its functions."""

import io
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np
from elftools.elf.elffile import ELFFile

# A library holds tens of thousands of symbols, so the table is read as columns.
_SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("start", "<u8"), ("size", "<u8")]
)
_STT_FUNC = 2
_NT_AMDGPU_METADATA = 32


class Function(NamedTuple):
    symbol: str
    address: int
    code: bytes


class Checked(NamedTuple):
    """What the compiler noted of a source file, to know it by."""

    md5: bytes | None = None
    text: bytes | None = None
    appended: bool = False  # hiprtc added code for name expressions to the string, and so to the checksum


class _Kernel(msgspec.Struct, rename={"symbol": ".symbol", "wave_size": ".wavefront_size"}):
    symbol: str
    wave_size: int


class _Metadata(msgspec.Struct, rename={"kernels": "amdhsa.kernels"}):
    kernels: list[_Kernel] = []


class CodeObject:
    def __init__(self, image: bytes) -> None:
        self.image = image
        self._elf = ELFFile(io.BytesIO(image))
        if self._elf["e_machine"] != "EM_AMDGPU":
            raise ValueError("it is not for an AMD GPU")
        first, size = self._elf["e_phoff"], self._elf["e_phentsize"]
        headers = (image[first + n * size : first + (n + 1) * size] for n in range(self._elf["e_phnum"]))
        segments = map(self._elf.structs.Elf_Phdr.parse, headers)  # `iter_segments` would read every section
        # The runtime loads the lowest segment at the address from which the SDK counts offsets.
        self.base: int = min(segment.p_vaddr for segment in segments if segment.p_type == "PT_LOAD")

    @property
    def header(self) -> bytes:
        """An ELF file with nothing in it, for the same GPU."""
        return self.image[:32] + bytes(16) + self.image[48:54] + bytes(10)

    @property
    def has_lines(self) -> bool:
        return self._elf.get_section_by_name(".debug_line") is not None

    def functions_at(self, addresses: np.ndarray) -> list[Function]:
        """The functions that hold any of `addresses`, in order."""
        table = self._elf.get_section_by_name(".symtab") or self._elf.get_section_by_name(".dynsym")
        if table is None:
            raise ValueError("it has no symbols")
        symbols = np.frombuffer(table.data(), _SYMBOL)
        symbols = symbols[(symbols["info"] & 0xF == _STT_FUNC) & (symbols["section"] != 0)]
        starts, first = np.unique(symbols["start"], return_index=True)
        names = self._elf.get_section(table["sh_link"])
        functions = []
        for index in np.unique(np.searchsorted(starts, addresses, "right")) - 1:
            if index < 0:
                continue
            name, _, _, section_index, start, size = symbols[first[index]].item()
            section = self._elf.get_section(section_index)
            limit = section["sh_addr"] + section["sh_size"]
            # Hand-written assembly may give no size.
            end = min(start + size if size else int(np.append(starts, np.uint64(limit))[index + 1]), limit)
            if ((addresses >= start) & (addresses < end)).any():
                at = section["sh_offset"] + start - section["sh_addr"]
                functions.append(Function(names.get_string(name), start, self.image[at : at + end - start]))  # type: ignore[attr-defined]
        return functions

    def wave_size(self, symbol: str) -> int | None:
        """A kernel's own, or for any other function the one that all kernels share."""
        sizes = self._wave_sizes
        shared = set(sizes.values())
        return sizes.get(f"{symbol}.kd", shared.pop() if len(shared) == 1 else None)

    @cached_property
    def _wave_sizes(self) -> dict[str, int]:
        notes = self._elf.get_section_by_name(".note")
        return {
            kernel.symbol: kernel.wave_size
            for note in (notes.iter_notes() if notes else ())  # type: ignore[attr-defined]
            if note["n_name"] == "AMDGPU" and note["n_type"] in (_NT_AMDGPU_METADATA, "NT_AMDGPU_METADATA")
            for kernel in msgspec.msgpack.decode(note["n_descdata"], type=_Metadata).kernels
        }

    def checks(self, unit_offset: int) -> list[Checked]:
        """For each file of one compilation unit, by its number. libdw does not give these."""
        appended = b"__amdgcn_name_expr_" in self.image
        program = self._dwarf.line_program_for_CU(self._dwarf.get_CU_at(unit_offset))
        return [
            Checked(
                bytes(file.get("DW_LNCT_MD5", b"")) or None, file.get("DW_LNCT_LLVM_source") or None, appended
            )
            for file in program.header.get("file_names") or ()
        ]

    @cached_property
    def _dwarf(self):  # type: ignore[no-untyped-def]
        return self._elf.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
