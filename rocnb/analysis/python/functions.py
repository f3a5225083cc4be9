"""Host, GPU and idle time by Python function."""

from typing import Any

import numpy as np
import pandas as pd

from rocnb.analysis.core.activity import by_device, times_of
from rocnb.analysis.core.cache import once
from rocnb.analysis.core.joins import NO_ROW, sums
from rocnb.analysis.python.call_tree import call_tree, nodes_of
from rocnb.analysis.python.gaps import idle_by_node
from rocnb.analysis.python.host_time import recorded_time, threads
from rocnb.errors import Error
from rocnb.model.arrays import frame, take
from rocnb.model.distinct import distinct_rows
from rocnb.model.tables import Tables


def functions(tables: Tables, by: str = "function") -> pd.DataFrame:
    """Most idle time of its own first. Each time takes in the function's callees, unless it is `self_`."""
    if by not in ("function", "caller"):
        raise Error(f"functions() takes by='function' or 'caller', not {by!r}.")
    tree = call_tree(tables)
    # Between two functions of the user's, a framework's wrappers are of no interest.
    outer_user = tree.user_frames[tree.parents]
    callers = np.where(tree.is_user & (outer_user != NO_ROW), outer_user, tree.parents)
    called_from = tree.describe(callers) if by == "caller" else {}
    numbers, firsts = distinct_rows([tree.functions, *called_from.values()])
    outermost = np.where(tree.outermost(numbers), numbers, NO_ROW)
    own = amounts(tables)

    def total(name: str, with_callees: bool = True) -> Any:
        if (amount := own[name]) is None:
            return take(pd.array([], "Int64"), np.full(len(firsts), NO_ROW))
        rows, values = (outermost, tree.with_callees(amount)) if with_callees else (numbers, amount)
        return pd.array(sums(rows, values, len(firsts)), "Int64")

    columns = {
        **tree.describe(firsts),
        "line": take(tree.stacks["first_line"], firsts),
        "kind": take(tree.stacks["kind"], firsts),
        **{"caller" if n == "function" else f"caller_{n}": take(v, firsts) for n, v in called_from.items()},
        **{name: total(name) for name in own},
        **{f"self_{name}": total(name, with_callees=False) for name in ("idle_ns", "host_ns")},
    }
    order = ["self_idle_ns", "idle_ns", "gpu_ns", "host_ns"]
    table = frame(len(firsts), columns)
    # Some stacks are known only from allocations, or from outside a selection.
    return table[table[list(own)].gt(0).any(axis=1)].sort_values(order, ascending=False, ignore_index=True)


@once
def amounts(tables: Tables) -> dict[str, np.ndarray | None]:
    """What each node has by itself. None for what was not measured."""
    size, launched = len(call_tree(tables)), nodes_of(tables, "dispatches")
    starts, ends = times_of(tables, "dispatches")
    return {
        "host_ns": _host_times(tables),
        "gpu_ns": sums(launched, ends - starts, size) if tables.meta.gpu_traced else None,
        "launches": sums(launched, 1, size) if tables.meta.gpu_traced else None,
        "idle_ns": idle_by_node(tables),
    }


def _host_times(tables: Tables) -> np.ndarray | None:
    """A selection of ranges or kernels has too few of the samples to share the time among."""
    if tables.meta.details.get("filtered") or not tables.rows("stack_spans"):
        return None
    totals, recorded = np.zeros(len(call_tree(tables)), np.int64), recorded_time(tables)
    # With one GPU, sharing out its idle time apart keeps each function's within its host time.
    idle = [activity.idle & recorded for activity in by_device(tables).values()]
    for time in (idle[0], recorded - idle[0]) if len(idle) == 1 else (recorded,):
        for thread in threads(tables):
            for pieces in map(thread.during, thread.in_parts(time)):
                totals += sums(pieces.nodes, pieces.lengths, len(totals))
    return totals
