"""Whatever makes one process's recording incomplete or suspect."""

import errno
import os
from collections.abc import Iterator
from typing import Any

import pandas as pd

from rocnb import units
from rocnb.errors import Notice
from rocnb.model.tables import Tables
from rocnb.recording.sdk import binding
from rocnb.recording.sdk.registration import RESTART
from rocnb.recording.spool.checks.reconciliation import batches_without_copies
from rocnb.recording.spool.file import Spool
from rocnb.recording.spool.version_notices import version_notices

_DOCTOR = "Run `%rocprof_doctor` or `rocnb doctor`."


def notices(
    tables: Tables, spool: Spool, manifest: dict[str, Any], died: bool, unseen: int
) -> Iterator[Notice]:
    yield from _of_the_tool(spool)
    yield from version_notices(tables, spool.header)
    yield from _of_the_spool(spool)
    unfinished = {
        name: int((spool.records[kind]["end_ns"] == 0).sum())
        for name, kind in (("kernel", "DISPATCH"), ("copy", "COPY"))
    }
    if died:
        yield _death(tables, unfinished)
    elif any(unfinished.values()):
        yield Notice(
            "records_missing",
            f"{_launches(unfinished)} launched but never reported as finished, and so without times"
            f"{_where(tables)}.",
            "If the GPU was still working, raise the wait with `rocnb.setup(wait_seconds=...)`. "
            "If it was not, the SDK lost them: run the cell again.",
        )
    yield from _of_reconciling(tables, unseen, manifest.get("late", False))
    if batches := batches_without_copies(spool):
        message = f"The copies of {units.plural(batches, 'batch', 'batches')} are missing."
        yield Notice("batched_copies", message, "The SDK does not trace batches. Use hipMemcpyAsync.")
    if manifest.get("counters"):
        yield from _of_counting(tables, spool, manifest)
    if manifest.get("pc_sampling") and spool.header.status.hsa_seen:
        yield from _of_sampling(tables, spool)


def of_worker(spool: Spool, manifest: dict[str, Any]) -> Iterator[Notice]:
    asked = {"counters": "counters", "pc_sampling": "PC samples", "ops": "operators", "memory": "pool blocks"}
    lacking = [word for key, word in asked.items() if manifest.get(key)]
    if lacking and len(spool.records["DISPATCH"]):
        yield Notice(
            "workers_only_traced",
            f"The kernels of workers that outlive the cell have no {' or '.join(lacking)}.",
            "Start the workers inside the cell with --children, or run their program with `rocnb run`.",
        )


def of_kernels_from_graphs(count: int) -> Iterator[Notice]:
    if count:
        yield Notice(
            "launches_uncertain",
            f"{units.plural(count, 'launch', 'launches')} gave no kernel, and took a like one from a "
            "graph that another thread launched meanwhile. The SDK mixed them up, or lost a kernel.",
            "Those kernels have `inferred` set in `.dispatches`.",
        )


def _of_the_tool(spool: Spool) -> Iterator[Notice]:
    status = spool.header.status
    if failure := binding.text(status.failure):
        yield Notice("sdk_failed", f"GPU work could not be traced: {failure}.", _DOCTOR)
    if spool.header.legacy_ranges_missed:
        yield Notice(
            "legacy_ranges",
            "libroctx64 was opened while recording, so ranges that were sent to it at first may be missing.",
            "Load that library before the capture, or have the program use librocprofiler-sdk-roctx.",
        )


def _of_the_spool(spool: Spool) -> Iterator[Notice]:
    error = spool.header.write_error
    if error == errno.EFBIG and not spool.header.abandoned:
        yield Notice(
            "spool_limit",
            f"Recording stopped at its limit, {units.size(spool.header.limit_bytes)}. The rest is missing.",
            "Profile less, or raise it with `rocnb.setup(spool_limit=...)` or `rocnb run --spool-limit`.",
        )
    elif error and error != errno.EFBIG:
        yield Notice(
            "disk_full",
            f"Recording stopped early: {os.strerror(error)} in {spool.path.parents[1]}. The rest is missing.",
            "Free some space, or set TMPDIR to a folder on another disk.",
        )


def _launches(counts: dict[str, int]) -> str:
    plurals = {"kernel": "kernels", "copy": "copies"}
    listed = " and ".join(units.plural(count, noun, plurals[noun]) for noun, count in counts.items() if count)
    return f"{listed} {'was' if sum(counts.values()) == 1 else 'were'}"


def _where(tables: Tables) -> str:
    dispatches = tables.table("dispatches", ["kernel", "end_ns", "file", "line"])
    unfinished = dispatches[dispatches["end_ns"].isna()]
    if unfinished.empty:
        return ""
    kernel, _, file, line = unfinished.iloc[0]
    name = "a kernel with no name" if pd.isna(kernel) else kernel[:80]
    return f". The first is {name}" + ("" if pd.isna(line) else f", from {file} line {line}")


def _death(tables: Tables, unfinished: dict[str, int]) -> Notice:
    if not any(unfinished.values()):
        return Notice("died", "The process ended before its recording did.", "All that it had done is here.")
    return Notice(
        "died",
        f"The process ended before its recording did. {_launches(unfinished)} launched but never completed"
        f"{_where(tables)}.",
        "They have no times in `.dispatches` and `.copies`. After a GPU fault, suspect the first.",
    )


def _of_reconciling(tables: Tables, unseen: int, late: bool) -> Iterator[Notice]:
    if unseen:
        cause = " The GPU was in use before rocnb was loaded, and queues of that time are not traced." * late
        yield Notice(
            "loaded_late" if late else "launches_unseen",
            f"GPU work is missing: {units.plural(unseen, 'launch', 'launches')} gave no kernel.{cause}",
            RESTART if late else _DOCTOR,
        )
    if unnamed := int(tables.table("dispatches", ["kernel"])["kernel"].isna().sum()):
        yield Notice(
            "unnamed_kernels",
            f"{units.plural(unnamed, 'dispatch', 'dispatches')} ran code that was loaded before rocnb, "
            "and whose names are not known.",
            RESTART,
        )


def _of_counting(tables: Tables, spool: Spool, manifest: dict[str, Any]) -> Iterator[Notice]:
    failure = binding.text(spool.header.counting_failure) or spool.process.get("counting_failure")
    early = "Restart the kernel and make `import rocnb; rocnb.setup(counters=True)` its first cell."
    if failure:
        yield Notice("counters_failed", f"Counters are missing: {failure}.", _DOCTOR)
    elif spool.header.uncounted:
        lost = units.plural(spool.header.uncounted, "dispatch", "dispatches")
        yield Notice("counters_missing", f"The counters of {lost} never came.", early)
    elif _counted_no_waves(tables):
        yield Notice("counters_zero", "The counters are wrong: they say that no kernel ran a wave.", early)
    elif tables.rows("dispatches") and not tables.rows("counters"):
        if spool.header.unmatched >= tables.rows("dispatches"):
            message = f"Nothing was counted, as no kernel's name matches {manifest['counters']['kernels']!r}."
            yield Notice("counters_unmatched", message, "Take a name from `.kernels()`.")
            return
        yield Notice("counters_missing", "Kernels ran, but the SDK counted none of them.", early)


def _counted_no_waves(tables: Tables) -> bool:
    waves = tables.column("counters", "value")[tables.column("counters", "counter") == "SQ_WAVES"]
    return len(waves) > 0 and not waves.any()


def _of_sampling(tables: Tables, spool: Spool) -> Iterator[Notice]:
    gpus = spool.facts["gpu"]
    working = set(tables.table("dispatches", ["device"])["device"].dropna().tolist())
    if working and spool.process.get("unsampled_fork"):
        message = f"Process {spool.header.pid} was forked, so its kernels have no samples."
        yield Notice("sampling_not_set_up", message, "Start workers as new programs, as with `spawn`.")
        return
    if working and not spool.header.status.sampling_configured:
        message = (
            f"Process {spool.header.pid} was not set up for PC sampling, so its kernels have no samples."
        )
        yield Notice("sampling_not_set_up", message, "Call `rocnb.setup(pc_sampling=True)` in it first.")
    for number, gpu in gpus.items():
        if gpu.get("sampling_failure") and (number in working or not working):
            yield Notice(
                "sampling_unavailable",
                f"No PC samples from GPU {number} ({gpu.get('gfx')}): {gpu['sampling_failure']}.",
                "Sampling needs gfx90a, gfx94x, gfx95x or gfx12 with a recent driver, and no other "
                "sampler on that GPU. The trace is unaffected.",
            )
        elif gpu.get("sampling_imposed") and number in working:
            yield Notice(
                "sampling_imposed",
                f"GPU {number} was sampled by the method and interval that another process had set.",
                "To choose your own, end that process and restart this one.",
            )
    if failure := spool.process.get("sampling_failure"):
        yield Notice("sampling_failed", f"PC sampling failed: {failure}.", _DOCTOR)
    elif not len(spool.samples) and any(gpus.get(n, {}).get("sampling_interval") for n in working):
        yield Notice(
            "no_samples",
            "PC sampling was on, but no sample fell in a kernel.",
            "Run the kernels for longer, or set a shorter `pc_sampling_interval` in `rocnb.setup`.",
        )
