"""One capture in this process, from opening its spool to its tables."""

import atexit
import errno
import os
import sys
import threading
import time
from contextlib import ExitStack
from typing import Any

from rocnb.errors import Error, Notice
from rocnb.model.merge import merge
from rocnb.model.tables import Tables
from rocnb.recording import services
from rocnb.recording.memory.pools import recording_pools
from rocnb.recording.options import Options
from rocnb.recording.process import children, workers
from rocnb.recording.python.op_hooks import framework_ranges
from rocnb.recording.python.user_code import Cell, library_prefixes
from rocnb.recording.sdk import binding, registration, runtimes
from rocnb.recording.sdk.counter_plans import SERIALIZING, CounterPlan, make_plan
from rocnb.recording.spool import directory, manifests
from rocnb.recording.spool.decode import read_capture
from rocnb.recording.waiting import HeldInterrupt, await_earlier_work, drain
from rocnb.roctx._decorators import native

_one_at_a_time = threading.Lock()
_running: list["Session"] = []


def prepare(options: Options) -> CounterPlan | None:
    """Whatever must be settled, or refused, before the code runs."""
    _refuse_nesting()
    registration.setup()
    if registration.unavailable_reason():
        return None
    # Starting the GPU here would make it unusable in forked children.
    if options.pc_sampling and not options.children:
        registration.want_sampling()
        registration.init_hip()
    if not options.counter_names:
        return None
    if not options.children:
        registration.refuse_late_counting()
    if binding.status().rccl_seen and not options.force:
        raise Error(SERIALIZING.format("this process is using RCCL"))
    return make_plan(options)


def _refuse_nesting() -> None:
    if _one_at_a_time.locked():
        raise Error(
            "A capture is already running, and captures cannot nest. Mark a part with rocnb.roctx.range."
        )


class Session:
    def __init__(self, options: Options, cell: Cell, plan: CounterPlan | None) -> None:
        self._options, self._cell, self._plan = options, cell, plan
        self._notices: list[Notice] = []
        self._learnt: dict[str, Any] = {}
        self._measuring, self._draining = ExitStack(), ExitStack()
        self._interrupt = HeldInterrupt()
        self.tables: Tables | None = None

    def start(self) -> None:
        with self._interrupt:
            if not _one_at_a_time.acquire(blocking=False):
                _refuse_nesting()
            _running.append(self)
            try:
                self._start()
            except BaseException:
                self.discard()
                raise

    def finish(self) -> None:
        """Sets `tables`, unless this is a forked copy or has finished before."""
        stopped_ns = _now_ns()
        with self._interrupt:
            if self not in _running:
                return
            try:
                self._measuring.close()
                self._draining.close()
                self._interrupt.yields_to_second = True
                self.tables = self._read(stopped_ns)
            except BaseException:
                self._folder.disown()  # `rocnb.recover` can try again.
                raise
            finally:
                self.discard()

    def discard(self) -> None:
        if self not in _running:
            return
        try:
            self._measuring.close()
            self._draining.close()
        finally:
            if hasattr(self, "_folder"):
                self._folder.remove()
            _running.remove(self)
            _one_at_a_time.release()

    def _start(self) -> None:
        options, library, unavailable_reason = (
            self._options,
            binding.library(),
            registration.unavailable_reason(),
        )
        self._notices += registration.catch_up_with_roctx()
        manifest = manifests.manifest("capture", options, self._cell, self._plan, unavailable_reason)
        late = bool(binding.status().misses_queues)
        self._folder = folder = directory.SpoolFolder(manifest | {"late": late})
        self._census = children.census()
        limit = registration.settings.spool_limit
        self._notices += await_earlier_work(registration.settings.wait_seconds, self._interrupt)
        self._follow_children(limit)
        if options.ops:
            ranges = ExitStack()
            # A forked child inherits the hooks, and its operators can only come through its spool.
            operators = None if options.children else self._learnt.setdefault("operators", [])
            found = ranges.enter_context(framework_ranges(operators))
            self._measuring.callback(lambda: self._notices.extend(found))
            self._measuring.push(ranges)
        self._learnt["pools"] = self._measuring.enter_context(recording_pools(self._cell, options.memory))
        # Each of these is undone in reverse: stop taking, wait for the GPU, stop the service, close.
        closing = self._draining.enter_context(ExitStack())
        if self._plan and not binding.status().traces_only:
            self._draining.enter_context(services.counting(self._plan, self._notices))
        elif options.pc_sampling and binding.status().hsa_seen and binding.status().sampling_configured:
            self._draining.enter_context(services.sampling(self._notices, self._interrupt))
        if options.lines:
            self._watch_lines()
        if error := library.rocnb_open(os.fsencode(folder.path), limit):
            raise _cannot_open(error, folder)
        closing.callback(library.rocnb_close)
        folder.hold_spools()
        self._draining.callback(drain, registration.settings.wait_seconds, self._interrupt)
        self._measuring.callback(library.rocnb_stop)
        self._learnt["started_ns"] = _now_ns()

    def _follow_children(self, limit: int) -> None:
        options, folder, following = self._options, self._folder, self._measuring.enter_context
        if options.children or workers.are_kept():
            following(folder.watching(self._notices))
        if workers.are_kept():
            following(workers.recording(folder.path, limit, self._interrupt))
        # A child that starts as a worker stays in later captures too, but can only be traced.
        beyond_tracing = self._plan or options.pc_sampling or options.ops or options.memory
        if options.children and (beyond_tracing or not workers.are_kept()):
            interval = registration.settings.sampling_interval
            variables = children.environment(folder.path, options, limit, self._plan, interval)
            following(children.followed(folder.path, variables))

    def _watch_lines(self) -> None:
        if native.watch_lines(self._cell.file, self._cell.function, library_prefixes()):
            self._draining.callback(native.unwatch_lines)
            if not native.start_sampler():
                message = "Python's stacks were not sampled: this process may not read its own memory."
                self._notices.append(Notice("no_stacks", message, "Allow the system call process_vm_readv."))
        else:
            message = f"Lines are missing: rocnb cannot read the frames of Python {sys.version.split()[0]}."
            self._notices.append(
                Notice("no_lines", message, "Use CPython 3.10 to 3.15 with the GIL, or update rocnb.")
            )

    def _read(self, stopped_ns: int) -> Tables:
        census = children.census()  # Reading may start a child of its own.
        started_children = census[0] != self._census[0] or bool(census[1] - self._census[1])
        versions = manifests.framework_versions() | runtimes.versions()
        outcome = manifests.outcome(registration.unavailable_reason(), self._notices)
        parts = read_capture(
            self._folder, **self._learnt, **outcome, stopped_ns=stopped_ns, versions=versions
        )
        tables = merge(parts).settled()
        return tables.replace(None, self._of_children(tables, started_children))

    def _of_children(self, tables: Tables, started_children: bool) -> list[Notice]:
        missed = children.unrecorded(self._folder, workers.are_kept()) if tables.meta.gpu_traced else []
        if self._options.children or workers.are_kept():
            return [*missed, *children.outliving(self._folder)]
        unexplained = started_children and not missed and tables.meta.gpu_traced
        if unexplained and not tables.rows("dispatches") and not tables.rows("copies"):
            message = "The cell started other processes, whose GPU work was not recorded."
            return [Notice("children_unseen", message, "Add --children (children=True).")]
        return missed


def _cannot_open(error: int, folder: directory.SpoolFolder) -> Error:
    if error == errno.EBUSY:
        return Error("This whole process is already being recorded, by `rocnb run` or --children.")
    return directory.cannot_record(error, folder.path.parent)


def _now_ns() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


def _forget_after_fork() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.Lock()
    _running.clear()


@atexit.register
def _discard_at_exit() -> None:
    """The SDK crashes at exit if sampling is still on."""
    for session in list(_running):
        session.discard()
    native.unwatch_lines()  # A forked child has no session to do it.


os.register_at_fork(after_in_child=_forget_after_fork)
