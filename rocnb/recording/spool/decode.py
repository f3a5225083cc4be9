"""A folder of spools as tables, one set for each process: after a capture, or after its death."""

import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from rocnb.errors import Error, Notice
from rocnb.metrics.gating import without_gated_counters
from rocnb.model.arrays import from_rows
from rocnb.model.repair import repaired
from rocnb.model.tables import Loader, Meta, Tables
from rocnb.recording.builds.columns import Builds
from rocnb.recording.memory.log import read_log
from rocnb.recording.memory.tables import with_pools
from rocnb.recording.process import procfs
from rocnb.recording.process.rank_env import job_position
from rocnb.recording.python.source_lines import SourceFiles
from rocnb.recording.sdk import binding
from rocnb.recording.spool import directory
from rocnb.recording.spool.checks import validation
from rocnb.recording.spool.checks.reconciliation import reconcile
from rocnb.recording.spool.events import Events
from rocnb.recording.spool.file import Spool
from rocnb.recording.spool.grafting import graft_onto_waiting_stacks
from rocnb.recording.spool.graphs import with_graph_origins
from rocnb.recording.spool.operators import with_operators
from rocnb.recording.spool.recovery import read_manifest
from rocnb.recording.spool.sources import sources
from rocnb.version import VERSION

_TIMED_KINDS = ("CALL", "DISPATCH", "COPY", "ALLOCATION", "RANGE", "MARK")


def read_capture(folder: directory.SpoolFolder, **learnt: Any) -> list[Tables]:
    """The profiled process comes first. `learnt` adds to the manifest what was not known at the start."""
    with _reading(folder.path):
        return _read_all(folder.spools(), folder.manifest | learnt, recovering=False)


def read_folder(folder: Path) -> list[Tables]:
    """The same for a capture that died."""
    with _reading(folder):
        spools = {path: path for path in directory.spools(folder)}
        parts = _read_all(spools, read_manifest(folder), recovering=True)
        # A dying program may have written anywhere, its spool included.
        return [part.in_memory() for part in parts]


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, TypeError, LookupError, OverflowError, AttributeError) as error:
        raise Error(f"The recording in {folder} cannot be read: {error}.") from error


def _read_all(paths: Mapping[Path, Path], manifest: dict[str, Any], recovering: bool) -> list[Tables]:
    spools = [Spool(path, source) for path, source in paths.items() if source.stat().st_size]
    spools.sort(key=lambda spool: (spool.header.pid != manifest["pid"], spool.header.start_ns))
    builds = Builds(spools, recovering)
    parts = []
    while spools:
        spool = spools.pop(0)
        if not _is_worker(spool) or _last_time(spool):
            parts.append(repaired(_read(spool, manifest, recovering, builds)).settled())
    return parts


def _read(spool: Spool, manifest: dict[str, Any], recovering: bool, builds: Builds) -> Tables:
    header = spool.header
    is_main = header.pid == manifest["pid"]
    in_step = is_main or _is_worker(spool)
    start_ns = (in_step and manifest.get("started_ns")) or header.start_ns
    end_ns = max(_last_time(spool), (in_step and manifest.get("stopped_ns")) or header.end_ns, start_ns)
    # A forked worker leaves without closing its spool, and is none the worse for it.
    unfinished = any((spool.records[kind]["end_ns"] == 0).any() for kind in ("DISPATCH", "COPY"))
    gone = not header.end_ns and not directory.is_locked(spool.source)
    died = gone and (recovering or manifest.get("killed", False) or unfinished)
    given = [Notice(*notice) for notice in manifest["notices"]] if is_main or manifest["pid"] is None else []
    if _is_worker(spool):
        given += validation.of_worker(spool, manifest)
        manifest = manifest | {"counters": None, "pc_sampling": False}
    files = _source_files(spool, manifest, recovering)
    labels = {file: label for file, (label, _) in manifest["cells"].items()}
    unseen, from_graphs = reconcile(spool)
    graft_onto_waiting_stacks(spool)
    spool.pack()
    given += validation.of_kernels_from_graphs(from_graphs)
    meta = _meta(spool, manifest, start_ns, end_ns)
    data: dict[str, Loader] = {
        **Events(spool, labels, end_ns).loaders(),
        "processes": _process(spool, complete=not died),
        "pauses": _pauses(spool, end_ns),
        "devices": _devices(spool),
        "code_objects": _described(spool, "code_object", "code_object", "code_objects"),
        "sources": sources(spool, manifest, is_main, files),
    }
    unseen *= meta.gpu_traced
    if unseen or header.write_error:
        seen = not unseen or len(spool.records["DISPATCH"]) > 0
        meta = replace(
            meta, gpu_traced=meta.gpu_traced and seen, details={**meta.details, "work_missing": True}
        )
    tables = Tables(data | builds.loaders(spool, data, files), meta, compact=True)
    for operators in manifest.get("operators", ()) if is_main else ():
        tables = with_operators(tables, operators, header.pid)
    tables = with_graph_origins(tables, spool.records["GRAPH_CALL"], header.pid)
    tables = without_gated_counters(
        tables.replace(None, [*given, *validation.notices(tables, spool, manifest, died, unseen)])
    )
    pools = manifest.get("pools") if is_main else read_log(spool.path.parent, header.pid)
    tables = with_pools(tables, pools, header.pid, labels)
    if not len(spool.samples):
        return tables
    from rocnb.recording.spool.samples import with_samples

    return with_samples(tables, spool, files)


def _is_worker(spool: Spool) -> bool:
    return bool(spool.process.get("worker"))


def _last_time(spool: Spool) -> int:
    return max(
        int(spool.records[kind][time].max(initial=0))
        for kind in _TIMED_KINDS
        for time in ("start_ns", "end_ns")
    )


def _meta(spool: Spool, manifest: dict[str, Any], start_ns: int, end_ns: int) -> Meta:
    status = spool.header.status
    versions = {"rocnb": VERSION, "Python": platform.python_version(), **manifest["versions"]}
    if status.sdk_version:
        versions["rocprofiler-sdk"] = binding.version_text(status.sdk_version)
    cell_file = manifest["cell_file"]
    return Meta(
        name=manifest["name"],
        origin=manifest["origin"],
        created=manifest["created"],
        start_ns=start_ns,
        end_ns=end_ns,
        versions=versions,
        emulated=bool(spool.process.get("emulated")),
        gpu_traced=not binding.text(status.failure) and (manifest["gpu_traced"] or bool(status.hsa_seen)),
        serialized=bool(manifest.get("counters")),
        cell_file=manifest["cells"].get(cell_file, [cell_file])[0],
        details=dict(_details(spool, manifest)),
    )


def _pauses(spool: Spool, end_ns: int) -> Loader:
    paused = spool.records["PAUSE"]["start_ns"].tolist()
    resumed = [*spool.records["RESUME"]["start_ns"].tolist(), end_ns]
    spans = zip(paused, resumed, strict=False)
    return from_rows("pauses", ({"process": spool.header.pid, "start_ns": a, "end_ns": b} for a, b in spans))


def _details(spool: Spool, manifest: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    gpus = spool.facts["gpu"]
    if counters := manifest.get("counters"):
        passes = {str(number): counters["passes"].get(gpu.get("gfx"), []) for number, gpu in gpus.items()}
        yield "counters", {"passes": passes, "replayed": counters["replayed"]}
    sampled = next((gpu for gpu in gpus.values() if gpu.get("sampling_interval")), None)
    if manifest.get("pc_sampling") and sampled:
        method, unit = (
            ("stochastic", "cycles") if sampled["sampling_stochastic"] else ("host_trap", "microseconds")
        )
        setting = {"method": method, "interval": sampled["sampling_interval"], "unit": unit}
        yield "pc_sampling", {**setting, "invalid": spool.header.invalid_samples}


def _process(spool: Spool, complete: bool) -> Loader:
    facts, header = spool.process, spool.header
    rank, world_size = job_position(facts)
    row = {"host": facts.get("host"), "name": facts.get("name"), "rank": rank, "world_size": world_size}
    return from_rows(
        "processes",
        [
            {
                "process": header.pid,
                "pid": header.pid,
                **row,
                "epoch_offset_ns": header.epoch_offset_ns,
                "complete": complete,
            }
        ],
    )


def _devices(spool: Spool) -> Loader:
    host = spool.process.get("host")
    gpus = spool.facts["gpu"].items()
    # The driver gives zero for a figure that it does not know.
    return from_rows(
        "devices", ({"device": n, "host": host, **{k: v for k, v in gpu.items() if v}} for n, gpu in gpus)
    )


def _described(spool: Spool, topic: str, key: str, table: str) -> Loader:
    subjects = spool.facts[topic].items()
    return from_rows(
        table, ({"process": spool.header.pid, key: subject, **facts} for subject, facts in subjects)
    )


def _source_files(spool: Spool, manifest: dict[str, Any], recovering: bool) -> SourceFiles:
    begun_ns, owner_start_ns = manifest.get("created_ns", 0), manifest.get("process_start_ns") or 0
    if spool.header.pid == manifest["pid"] or spool.process.get("forked"):
        ours = manifest["pid"] is not None
        return SourceFiles(owner_start_ns if ours else begun_ns, begun_ns, ours and not recovering)
    worker = None if recovering else procfs.process(spool.header.pid)
    return SourceFiles(min(begun_ns, worker.unix_start_ns if worker else begun_ns), begun_ns, False)
