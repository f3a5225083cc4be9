"""How large a spool this machine can afford to show."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LARGEST_SPOOL = 1 << 30
# Room for the program, for other captures, and for whole tables or a report of this one.
_SPOOLS_IN_MEMORY = 16


def default_spool_limit(root: Path = Path("/")) -> int:
    return min([_LARGEST_SPOOL, *(size // _SPOOLS_IN_MEMORY for size in _memory_limits(root))])


def _memory_limits(root: Path) -> Iterator[int]:
    """The machine's, and those of the container or batch job."""
    with suppress(OSError, AttributeError, ValueError):  # Elsewhere than Linux, nothing is recorded.
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controller, own = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            for group in (Path(own), *Path(own).parents) if name else ():
                with suppress(OSError, ValueError):
                    yield int((root / f"sys/fs/cgroup/{controller}{group}/{name}").read_text())
