"""The `rocnb` command. Each subcommand is a module with `add_arguments(parser)` and `run(arguments)`."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from rocnb.errors import Error
from rocnb.version import VERSION

COMMANDS = {
    "doctor": "check what works on this machine",
    "install-kernel": "install a Jupyter kernel in which import order never matters",
    "run": "profile a program in any language",
    "summary": "print where a profile's time went",
    "report": "write a profile as one HTML file",
    "compare": "say whether a change helped",
    "convert": "write a profile in another format",
}
EXIT_ERROR = 2
EXIT_INTERRUPTED = 130
EXIT_READER_LEFT = 141


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="rocnb", description="Profile AMD GPU work, and read profiles.")
    parser.add_argument("--version", action="version", version=f"rocnb {VERSION}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        # Only the chosen command is imported: `run` and `--help` should not wait for pandas.
        if words[:1] == [name]:
            module = import_module(f"rocnb.cli.{name.replace('-', '_')}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except Error as error:
        print(f"rocnb: {error}", file=sys.stderr)
        return EXIT_ERROR
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting would flush it again.
        return EXIT_READER_LEFT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
