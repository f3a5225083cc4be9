"""JAX: nothing happens on import. At first use its plugin forces itself on the SDK."""

from functools import cache

from standin_loader import load, load_profiler


@cache
def _plugin():
    return load_profiler("forcing")


def use_gpu():
    _plugin()
    assert load("amdhip64").hipInit(0) == 0


def profiled_dispatches():
    return _plugin().other_tool_dispatches()
