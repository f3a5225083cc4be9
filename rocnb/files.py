"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rocnb.errors import Error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a temporary path to write, which becomes `path` only if the block succeeds."""
    target = path.expanduser().resolve()
    partial = target.with_name(f".rocnb-{os.urandom(6).hex()}.partial")
    try:
        try:
            yield partial
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror or error}.") from None
