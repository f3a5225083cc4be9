"""The timeline's left margin: processes, their GPUs and threads, and the lanes of each."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from rocnb.analysis.core.intervals import UNKNOWN
from rocnb.model.tables import Tables
from rocnb.units import clipped
from rocnb.views.timeline.sections import Section


def outline(tables: Tables, sections: Mapping[str, Section]) -> list[dict[str, Any]]:
    """GPUs come first, then the main thread, then the others by how much they hold."""
    owners: dict[int, dict[tuple[bool, int], list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    for name, section in sections.items():
        row = 0
        for lane in section.lanes:
            bars = int(section.lengths[row : row + lane.rows].sum())
            shown = {"title": clipped(lane.title), "section": name, "row": row, "rows": lane.rows}
            owners[lane.process][section.on_device, lane.owner].append(shown | {"bars": bars})
            row += lane.rows
    devices = _records(tables, "devices", ["device"], ["name", "gfx"])
    threads = _records(tables, "threads", ["process", "thread"], ["name"])
    processes = _records(tables, "processes", ["process"], ["rank", "pid", "name", "host"])

    def group(process: int, gpu: bool, owner: int, lanes: list[dict[str, Any]]) -> dict[str, Any]:
        number = "" if owner == UNKNOWN else f" {owner}"
        if gpu:
            device = devices.get((owner,), {})
            model = (
                str(device.get("name") or device.get("gfx", ""))
                .removeprefix("AMD ")
                .removeprefix("Instinct ")
            )
            return {"title": f"GPU{number}", "note": clipped(model), "device": owner, "lanes": lanes}
        name = threads.get((process, owner), {}).get("name")
        return {
            "title": clipped(name or f"Thread{number}"),
            "note": number if name and str(owner) not in name else "",
            "lanes": lanes,
        }

    def place(pid: int, item: tuple[tuple[bool, int], list[dict[str, Any]]]) -> tuple[int, int]:
        (gpu, owner), lanes = item
        return (0, owner) if gpu else (1 + (owner != pid), -sum(lane["bars"] for lane in lanes))

    found = []
    for process in sorted(owners, key=lambda key: (processes.get((key,), {}).get("rank", 1 << 31), key)):
        known = processes.get((process,), {})
        pid = known.get("pid", "" if process == UNKNOWN else process)
        title = f"Rank {known['rank']}" if "rank" in known else f"Process {pid}"
        note = clipped(" · ".join(known[key] for key in ("name", "host") if key in known))
        members = [
            group(process, *key, lanes)
            for key, lanes in sorted(owners[process].items(), key=partial(place, pid))
        ]
        found.append({"title": title, "note": note, "key": process, "groups": members})
    return found


def _records(tables: Tables, name: str, keys: list[str], columns: list[str]) -> dict[Any, dict[str, Any]]:
    if not tables.rows(name):
        return {}
    rows = zip(*(column.tolist() for _, column in tables.table(name, keys + columns).items()), strict=True)
    return {
        row[: len(keys)]: {
            column: value
            for column, value in zip(columns, row[len(keys) :], strict=True)
            if not pd.isna(value)
        }
        for row in rows
    }
