"""A `%%rocprof` for reading the notebooks with no GPU: a cell that was recorded shows its recording."""

from typing import Any

from IPython.core.getipython import get_ipython
from IPython.core.magic import line_cell_magic, magics_class, needs_local_scope, no_var_expand

from rocnb import demo
from rocnb.magics.commands import RocnbMagics
from rocnb.profile import Profile
from rocnb.recording.options import Options


@magics_class
class Playback(RocnbMagics):
    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def rocprof(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Any other cell, an edited one included, is run and profiled as usual."""
        if cell is not None:
            arguments, code = self._cell(line, cell)
            profile = arguments.output in demo.recording_names() and demo.recording(arguments.output)
            if profile and _cell_text(profile) == str(code.cell.text).strip():
                print("Not run, for want of a GPU. This is what the cell recorded on AMD's emulator.")
                options, before = Options.from_arguments(arguments), self._baseline(arguments)
                return self._show(profile, arguments, options, before)
        return super().rocprof(line, cell, local_ns)


def install() -> None:
    get_ipython().register_magics(Playback)


def _cell_text(profile: Profile) -> str:
    lines = profile.sources[profile.sources["file"] == profile.meta.cell_file].sort_values("line")
    return "\n".join(lines["source"]).strip()
