"""`%%rocprof`, `%rocprof`, `%rocprof_run` and `%rocprof_doctor`."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.core.error import UsageError
from IPython.core.getipython import get_ipython
from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
    output_can_be_silenced,
)
from IPython.display import display

from rocnb import rocm
from rocnb.errors import Error
from rocnb.magics.launching import NotebookLauncher, command_words
from rocnb.magics.parsing import Parser, without_comment
from rocnb.magics.running import CellCode, without_own_frames
from rocnb.recording.options import Options
from rocnb.recording.sdk import registration

if TYPE_CHECKING:
    from rocnb.api.capturing import Capture
    from rocnb.api.outputs import Outputs
    from rocnb.api.progress import Progress
    from rocnb.profile import Profile

_CELL = Parser("%%rocprof")
_LINE = Parser("%rocprof", "STATEMENT")
_COMMAND = Parser("%rocprof_run", "-- COMMAND")
PARSERS = {parser.prog: parser for parser in (_CELL, _LINE, _COMMAND)}


def transform_cell(lines: list[str]) -> list[str]:
    """Rewrites the `%%rocprof` cells that a plain magic cannot run as IPython would."""
    words = lines[0].split(maxsplit=1) if lines else []
    if words[:1] != ["%%rocprof"]:
        return lines
    shell: Any = get_ipython()
    line, body = "".join(words[1:]).strip(), "".join(lines[1:])
    if {"-h", "--help"} & set(line.split()) and not body:
        return [lines[0], "pass\n"]  # IPython refuses an empty cell.
    source = shell.transform_cell(body)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are given when it is compiled to run.
            shell.compile.ast_parse(source)
    except SyntaxError:
        # Without the magic, IPython reports the error with no traceback, and runs nothing.
        blank_lines = body[: len(body) - len(body.lstrip())].count("\n")
        return [f"# {lines[0]}", *["\n"] * blank_lines, *source.splitlines(keepends=True)]
    if not shell.should_run_async(body, transformed_cell=source):
        return lines
    # A magic cannot wait on the kernel's event loop.
    return [f"await get_ipython().magics_manager.registry['RocnbMagics'].awaited({line!r}, {body!r})\n"]


transform_cell.has_side_effects = True  # type: ignore[attr-defined]  # A terminal then skips unfinished cells.


@magics_class
class RocnbMagics(Magics):
    shell: Any

    @no_var_expand
    @output_can_be_silenced
    @needs_local_scope
    @line_cell_magic
    def rocprof(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        __tracebackhide__ = True
        if cell is None:
            arguments, statement = _LINE.split_leading(line, self.shell.user_ns | (local_ns or {}))
            if arguments.help:
                return _LINE.print_help()
            if not without_comment(statement):
                raise UsageError("Give a statement to profile, or use %%rocprof for a whole cell.")
            code = CellCode(self.shell, "", statement, local_ns)
        else:
            arguments, code = self._cell(line, cell)
            if arguments.help:
                return _CELL.print_help()
        if code.awaits:
            raise UsageError("`await` can be profiled only by `%%rocprof` on the first line of a cell.")
        with without_own_frames(self.shell, code), self._runs(arguments, code) as captures:
            for capture in captures:
                with capture:
                    value = code.run_now()
        return value

    rocprof.__doc__ = (
        f"Profile a cell, or with `%rocprof` one statement, in this kernel.\n\n{_CELL.format_help()}"
    )

    async def awaited(self, line: str, cell: str) -> Any:
        __tracebackhide__ = True
        arguments, code = self._cell(line, cell)
        if arguments.help:
            return _CELL.print_help()
        with without_own_frames(self.shell, code), self._runs(arguments, code) as captures:
            for capture in captures:
                with capture:
                    value = await code.run()
        return None if self.shell.displayhook.semicolon_at_end_of_expression(cell) else value

    @line_magic
    def rocprof_run(self, line: str) -> None:
        arguments, command = _COMMAND.split_leading(line)  # IPython has filled in its variables.
        if arguments.help:
            _COMMAND.print_help()
            return
        with without_own_frames(self.shell):
            rocm.require_native()
            self._run_command(command_words(without_comment(command)), arguments)

    rocprof_run.__doc__ = f"Profile a program in any language, with its children.\n\n{_COMMAND.format_help()}"

    @line_magic
    def rocprof_doctor(self, line: str) -> None:
        """Say what works on this machine and in this kernel, and how to fix the rest."""
        from rocnb.doctor.checks import examine, written

        print(written(examine(in_notebook=True)))

    def _cell(self, line: str, cell: str) -> tuple[Namespace, CellCode]:
        arguments = _CELL.parse_line(line, self.shell.user_ns)
        return arguments, CellCode(self.shell, f"%%rocprof {line}".rstrip() + "\n", cell)

    @contextmanager
    def _runs(self, arguments: Namespace, code: CellCode) -> Iterator[Iterator["Capture"]]:
        """One capture for each run of the code. Whatever they recorded is shown, even after an error."""
        __tracebackhide__ = True
        from rocnb.api.capturing import Capture, prepare
        from rocnb.api.outputs import Outputs
        from rocnb.profile import Profile
        from rocnb.recording.replay import joined

        options, before = Options.from_arguments(arguments), self._baseline(arguments)
        plan = prepare(options)
        captures = [
            Capture(options, code.cell, one) for one in (plan.runs() if plan and options.replay else [plan])
        ]
        with Outputs(options).claimed() as outputs, self._progress(arguments) as progress:
            try:
                yield progress.through_passes(captures)
            finally:
                for capture in captures:
                    capture.close()
                if runs := [capture.tables for capture in captures if capture.tables is not None]:
                    progress.stage = "drawing the page"
                    self._show(
                        Profile(joined(runs) if len(runs) > 1 else runs[0]), arguments, outputs, before
                    )

    def _run_command(self, command: list[str], arguments: Namespace) -> None:
        from rocnb.api.outputs import Outputs
        from rocnb.model.merge import merge
        from rocnb.profile import Profile
        from rocnb.recording.process import run

        settings = run.Settings(registration.settings.spool_limit, registration.settings.sampling_interval)
        options, before = Options.from_arguments(arguments), self._baseline(arguments)
        launch = NotebookLauncher()
        with Outputs(options).claimed() as outputs, self._progress(arguments) as progress:
            outcome = run.record(command, options, settings, launch, progress.through_passes)
            self.shell.user_ns["_exit_code"] = outcome.status
            outcome.remove_spools()
            progress.stage = "drawing the page"
            self._show(Profile(merge(outcome.processes).settled()), arguments, outputs, before)
        if launch.interrupted:
            raise KeyboardInterrupt

    def _progress(self, arguments: Namespace) -> "Progress":
        from rocnb.api.capturing import launches_so_far
        from rocnb.api.progress import Progress

        return Progress(self.shell, arguments.quiet, launches_so_far)

    def _baseline(self, arguments: Namespace) -> "Profile | None":
        from rocnb.profile import Profile

        before = self.shell.user_ns.get(arguments.vs)
        if arguments.vs and not isinstance(before, Profile):
            raise Error(
                f"{arguments.vs!r} is not a profile. Make one for --vs with `%%rocprof -o {arguments.vs}`."
            )
        return before

    def _show(
        self, profile: "Profile", arguments: Namespace, outputs: "Outputs", before: "Profile | None"
    ) -> None:
        from rocnb.api.capturing import remember
        from rocnb.api.comparing import compare

        remember(profile)
        if arguments.output:
            self.shell.user_ns[arguments.output] = profile
        try:
            outputs.write(profile, before)
        finally:
            shown = outputs.shareable(profile)
            if arguments.quiet:
                sys.stdout.writelines(f"rocnb: {notice}\n" for notice in shown.notices)
            else:
                display(compare(outputs.shareable(before), shown) if before else shown)
