"""`rocnb report`."""

import argparse
from pathlib import Path

from rocnb.cli import inputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: report.html"
    )
    parser.add_argument("--title", help="the page's heading")
    parser.add_argument("--redact", action="store_true", help="leave out source, paths and host names")


def run(arguments: argparse.Namespace) -> int:
    output = arguments.output.expanduser()
    return inputs.run_writer(
        arguments,
        output,
        lambda profile: profile.to_html(output, title=arguments.title, redact=arguments.redact),
    )
