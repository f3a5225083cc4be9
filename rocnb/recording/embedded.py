"""The Python half of a process that records itself from start to exit."""

import atexit
from contextlib import ExitStack
from importlib import import_module
from importlib.util import find_spec

from rocnb.decorating import native
from rocnb.recording.cells import library_prefixes


def start(features: list[str]) -> None:
    if "lines" in features and hasattr(native, "watch_lines"):
        native.watch_lines("", "", library_prefixes())
        atexit.register(native.unwatch_lines)
    if "ops" in features:
        from rocnb.recording.operators import framework_ranges

        # Only a framework that is imported can be hooked, and the program has not begun.
        for name in filter(find_spec, ("torch", "triton")):
            import_module(name)
        hooks = ExitStack()
        hooks.enter_context(framework_ranges())
        atexit.register(hooks.close)
