"""`rocnb run`: profile a program in any language. Its output and exit status are its own."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from rocnb import rocm
from rocnb.api.outputs import Outputs
from rocnb.errors import Error
from rocnb.model.merge import merge
from rocnb.model.tables import Tables
from rocnb.profile import Profile
from rocnb.recording import options
from rocnb.recording.process.rank_env import job_position

_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT", "SIGUSR1", "SIGUSR2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rocnb run [options] -- COMMAND ..."
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIR", help="write a profile for each process here"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="print notices, but no summary")
    options.add_arguments(parser)
    parser.add_argument(
        "--pc-sampling-interval", type=_positive, metavar="N", help="cycles, or else microseconds"
    )
    parser.add_argument(
        "--spool-limit", type=_positive, default=options.SPOOL_LIMIT, metavar="BYTES", help="for each process"
    )
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def run(arguments: argparse.Namespace) -> int:
    rocm.require_native()
    from rocnb.recording.process import run as commands  # It needs Linux.

    command = arguments.command[arguments.command[:1] == ["--"] :]
    chosen, folder = options.Options.from_arguments(arguments), arguments.output
    rank = job_position(os.environ)[0]
    if folder and chosen.redact:
        raise Error("--redact cannot be used with -o, whose files are told apart by their hosts. Use --save.")
    if folder:
        _prepare(folder)
    elif command and not (chosen.save or chosen.html):
        chosen = replace(chosen, save=f"{Path(command[0]).name}-{os.getpid()}.rocnb")
    settings = commands.Settings(arguments.spool_limit, arguments.pc_sampling_interval, folder)
    with Outputs(chosen).claimed() as outputs:
        outcome = commands.record(command, chosen, settings, _launch)
        whole = Profile(merge(outcome.processes).settled())
        written = [
            *(_saved_by_rank(outcome.processes, folder, chosen.isa) if folder else ()),
            *outputs.write(whole),
        ]
    outcome.remove_spools()
    whole = outputs.shareable(whole)
    report = (
        [f"rocnb: {notice}" for notice in whole.notices]
        if arguments.quiet or rank is not None
        else [repr(whole)]
    )
    if not arguments.quiet:
        report.append(f"rocnb: wrote {', '.join(map(str, written))}")
    sys.stderr.write("".join(f"{line}\n" for line in report))
    return outcome.status


def _positive(text: str) -> int:
    if not 0 < int(text) < 1 << 63:
        raise ValueError(text)
    return int(text)


def _prepare(folder: Path) -> None:
    from rocnb.recording.spool import directory, recovery

    rank, size = job_position(os.environ)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"Cannot make the folder {folder}: {error.strerror}.") from None
    # Another rank of this job may have finished already.
    if earlier := next(folder.glob("*.rocnb" if rank is None else f"rank-{rank}.rocnb"), None):
        raise Error(
            f"{earlier} is from an earlier run, and would be mixed with this one. Choose another folder."
        )
    dead = [capture.folder for capture in recovery.dead_captures(folder)]
    for other in directory.folders(folder):
        with suppress(OSError, ValueError):
            other_rank, other_size = recovery.read_manifest(other).get("job_position", (None, None))
            # Locks may not reach across nodes, so another rank of this job can look dead.
            is_peer = rank is not None and other_rank not in (None, rank) and other_size == size
            if other.resolve() in dead and not is_peer:
                raise Error(
                    f"{folder} holds a run that was killed, which would be mixed with this one. "
                    f"Choose another, or move it out with `rocnb.recover({str(folder)!r}).save(FILE)`."
                )


def _saved_by_rank(processes: Sequence[Tables], folder: Path, isa: bool) -> Iterator[Path]:
    """A rank's helpers inherit its number. It stays with the process that did most on the GPU."""
    from rocnb.recording.process.run import without_rank

    own = job_position(os.environ)
    for part in sorted(processes, key=lambda part: (-part.rows("dispatches"), -part.rows("calls"))):
        process = part.table("processes").iloc[0].dropna() if part.rows("processes") else {"rank": own[0]}
        path = folder / f"rank-{process.get('rank')}.rocnb"
        if process.get("rank") is None or path.exists():
            path = folder / f"{process.get('host', 'process')}-{process.get('pid', os.getpid())}.rocnb"
            part = without_rank(part)
        yield Profile(part).save(path, isa=isa)


def _launch(command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[Any]":
    # Launchers such as MPICH's talk to their ranks through inherited descriptors.
    process = subprocess.Popen(command, env=environment, close_fds=False)

    def pass_on(number: int, frame: object) -> None:
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            process.send_signal(number)

    # They stay in place while the profile is written, so that a job's time limit does not cut that short.
    for name in _PASSED_ON:
        signal.signal(signal.Signals[name], pass_on)
    process.wait()
    return process


def _in_foreground() -> bool:
    """If so, the terminal has sent its signal to the command too."""
    try:
        return os.tcgetpgrp(sys.stderr.fileno()) == os.getpgrp()
    except OSError:
        return False
