"""A `%%rocprof` for reading the notebooks with no GPU: a cell that was recorded shows its recording."""

from functools import wraps
from typing import Any

from IPython.core.getipython import get_ipython

from rocnb import demo
from rocnb.profile import Profile
from rocnb.recording.options import Options


def install() -> None:
    """Any other cell, an edited one included, is still run and profiled."""
    shell: Any = get_ipython()
    shell.extension_manager.load_extension("rocnb")
    magics = shell.magics_manager.registry["RocnbMagics"]

    @wraps(magics.rocprof)
    def rocprof(line: str, cell: str, local_ns: dict[str, Any] | None = None) -> Any:
        __tracebackhide__ = True
        arguments, code = magics._cell(line, cell)
        profile = arguments.output in demo.recording_names() and demo.recording(arguments.output)
        if not profile or _cell_text(profile) != code.cell.text.strip():
            return magics.rocprof(line, cell, local_ns)
        print("Not run, for want of a GPU. This is what the cell recorded on AMD's emulator.")
        return magics._show(
            profile, arguments, Options.from_arguments(arguments), magics._baseline(arguments)
        )

    shell.register_magic_function(rocprof, "cell", "rocprof")


def _cell_text(profile: Profile) -> str:
    lines = profile.sources[profile.sources["file"] == profile.meta.cell_file].sort_values("line")
    return "\n".join(lines["source"]).strip()
