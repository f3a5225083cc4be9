"""Running a command from a cell."""

import shlex
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from threading import Thread
from typing import IO, Any

from rocnb.errors import Error


def command_words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError as error:
        raise Error(f"The command cannot be read: {error}.") from None


class NotebookLauncher:
    """Shows the command's output under the cell, and passes an interrupt on to it."""

    interrupted = False

    def __call__(self, command: Sequence[str], environment: Mapping[str, str]) -> "subprocess.Popen[Any]":
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
            errors="replace",
        )
        copiers = [
            Thread(target=_copy, args=streams, daemon=True)
            for streams in ((process.stdout, sys.stdout), (process.stderr, sys.stderr))
        ]
        for copier in copiers:
            copier.start()
        while process.returncode is None:
            try:
                process.wait()
            except KeyboardInterrupt:
                process.send_signal(signal.SIGKILL if self.interrupted else signal.SIGINT)
                self.interrupted = True
        for copier in copiers:
            copier.join(1)  # A process left in the background may keep the pipe open.
        return process


def _copy(source: IO[str], destination: IO[str]) -> None:
    with source:
        for line in source:
            destination.write(line)
