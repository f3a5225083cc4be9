"""`rocnb install-kernel`: a Jupyter kernel that loads rocnb before any cell can start the GPU."""

import argparse
import sys
import tempfile

from rocnb.errors import Error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", default="rocnb", help="the kernel's name (default: rocnb)")
    parser.add_argument("--display-name", default="Python (rocnb)", help="what Jupyter shows")
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--user", action="store_true", help="install for this user (the default)")
    place.add_argument("--prefix", help="install under this folder")
    place.add_argument(
        "--sys-prefix", dest="prefix", action="store_const", const=sys.prefix, help="in this environment"
    )


def run(arguments: argparse.Namespace) -> int:
    try:
        from ipykernel.kernelspec import write_kernel_spec
        from jupyter_client.kernelspec import KernelSpecManager
    except ImportError:
        raise Error("This needs ipykernel: pip install ipykernel") from None
    try:
        with tempfile.TemporaryDirectory() as scratch:
            names = {"display_name": arguments.display_name}
            spec = write_kernel_spec(f"{scratch}/spec", names, ["--IPKernelApp.extra_extensions=rocnb"])
            place = KernelSpecManager().install_kernel_spec(
                spec, arguments.name, user=not arguments.prefix, prefix=arguments.prefix
            )
    except (OSError, ValueError) as error:
        raise Error(f"The kernel could not be installed: {error}") from None
    print(f"Installed {arguments.display_name} in {place}")
    return 0
