"""The one data model: every table's columns, with their types and meanings.

Every type can hold a missing value, which always means "not measured". Times are nanoseconds on one
clock with an arbitrary origin. A table may carry further columns that only its source knows.
"""

from typing import NamedTuple

INT = "Int64"
SMALL = "Int32"
BITS = "UInt64"
FLOAT = "float64"
FLAG = "boolean"
TEXT = "category"


class Column(NamedTuple):
    dtype: str
    meaning: str


_PROCESS = {"process": Column(SMALL, "Key into `processes`; the process id unless two would clash")}
_DEVICE = {"device": Column(SMALL, "Key into `devices`")}
_THREAD = {"thread": Column(INT, "Operating-system id of the host thread")}
_INTERVAL = {
    "start_ns": Column(INT, "Start"),
    "end_ns": Column(INT, "End"),
    "duration_ns": Column(INT, "End minus start"),
}
_ORIGIN = {
    **_THREAD,
    "correlation_id": Column(INT, "Shared, within a process, by a runtime call and all the work it launched"),
    "range": Column(TEXT, "Name of the innermost range around the launch"),
    "range_id": Column(INT, "That range's key in `ranges`, within the process"),
    "file": Column(TEXT, "File or cell of the innermost frame of the user's Python at the launch"),
    "line": Column(SMALL, "Line in that file"),
    "cell_line": Column(SMALL, "Line of the profiled cell or `with` block that was running"),
    "inferred": Column(FLAG, "The range or line is the profiled thread's, as the launching one had none"),
}
_INSTRUCTION = {
    "kernel": Column(TEXT, "Full demangled name"),
    "code_object": Column(INT, "Key into `code_objects`, within the process"),
    "offset": Column(BITS, "Address, counted from where the code object was loaded"),
    "instruction": Column(TEXT, "Disassembled text"),
    "file": Column(TEXT, "Source file of the instruction"),
    "line": Column(SMALL, "Line in that file"),
}


def _by_axis(prefix: str, dtype: str, meaning: str) -> dict[str, Column]:
    return {f"{prefix}_{axis}": Column(dtype, f"{meaning}, along {axis}") for axis in "xyz"}


SCHEMA: dict[str, dict[str, Column]] = {
    "dispatches": {
        **_PROCESS,
        "dispatch_id": Column(INT, "With `process`, the key"),
        "kernel": Column(TEXT, "Full demangled name, without `.kd`"),
        **_INTERVAL,
        **_DEVICE,
        "queue": Column(INT, "Hardware queue"),
        "stream": Column(INT, "HIP stream; 0 is the null stream"),
        **_ORIGIN,
        **_by_axis("grid", INT, "Work-items in the launch"),
        **_by_axis("workgroup", SMALL, "Work-items in a workgroup"),
        "vgprs": Column(SMALL, "Vector registers of a work-item"),
        "agprs": Column(SMALL, "Accumulation registers of a work-item"),
        "sgprs": Column(SMALL, "Scalar registers of a wave"),
        "lds_bytes": Column(SMALL, "LDS of a workgroup"),
        "scratch_bytes": Column(SMALL, "Scratch of a work-item"),
    },
    "copies": {
        **_PROCESS,
        "name": Column(TEXT, "What the source calls the copy"),
        "direction": Column(TEXT, "`host_to_device`, `device_to_host`, `device_to_device` or `host_to_host`"),
        "bytes": Column(INT, "Size"),
        **_INTERVAL,
        "device": Column(SMALL, "The GPU written to, or else the one read from"),
        "source_device": Column(SMALL, "The GPU read from"),
        "stream": Column(INT, "HIP stream"),
        **_ORIGIN,
    },
    "fills": {
        **_PROCESS,
        **_INTERVAL,
        **_DEVICE,
        "stream": Column(INT, "HIP stream"),
        "correlation_id": _ORIGIN["correlation_id"],
    },
    "calls": {
        **_PROCESS,
        "name": Column(TEXT, "Function"),
        "domain": Column(TEXT, "`HIP`, `RCCL`, `HSA`, or the source's word for another runtime"),
        **_INTERVAL,
        **_ORIGIN,
    },
    "ranges": {
        **_PROCESS,
        "range_id": Column(INT, "With `process`, the key"),
        "name": Column(TEXT, "Label"),
        "kind": Column(TEXT, "`user`, or a framework's `operator`, `module`, `compiled` or `triton`"),
        **_INTERVAL,
        **_THREAD,
        "parent_id": Column(INT, "`range_id` of the range around it on its thread"),
        "depth": Column(SMALL, "Ranges around it; missing for a start/stop range, which does not nest"),
    },
    "marks": {
        **_PROCESS,
        "name": Column(TEXT, "Label"),
        "time_ns": Column(INT, "When"),
        **_THREAD,
    },
    "allocations": {
        **_PROCESS,
        "name": Column(TEXT, "`allocate`, `free`, `vmem_allocate`, `vmem_free`, or the same of `scratch`"),
        "bytes": Column(INT, "Size"),
        "address": Column(BITS, "Where"),
        **_INTERVAL,
        "device": Column(SMALL, "Key into `devices`; missing for host memory"),
        **_ORIGIN,
    },
    "counters": {
        **_PROCESS,
        "dispatch_id": Column(INT, "With `process`, the key into `dispatches`"),
        "pass": Column(SMALL, "The set of counters that were collected together"),
        "counter": Column(TEXT, "Name"),
        "value": Column(FLOAT, "Reduced over hardware instances"),
        "duration_ns": Column(INT, "How long the kernel ran in the pass that counted this"),
    },
    "samples": {
        **_PROCESS,
        "dispatch_id": Column(INT, "With `process`, the key into `dispatches`"),
        **_DEVICE,
        "time_ns": Column(INT, "When"),
        **_INSTRUCTION,
        "exec_mask": Column(BITS, "Lanes that were active, cut to the kernel's wave size"),
        "active_lanes": Column(SMALL, "How many"),
        **_by_axis("workgroup", INT, "Position of the wave's workgroup in the grid"),
        "issued": Column(FLAG, "The wave issued its instruction (stochastic samples only)"),
        "instruction_type": Column(TEXT, "For an issued one, the SDK's class, such as `VALU`"),
        "stall_reason": Column(TEXT, "For any other, the SDK's reason, such as `WAITCNT`"),
    },
    "instructions": {**_PROCESS, **_INSTRUCTION},
    "code_objects": {
        **_PROCESS,
        "code_object": Column(INT, "With `process`, the key"),
        **_DEVICE,
        "uri": Column(TEXT, "Where the runtime loaded it from"),
        "bytes": Column(INT, "Size when loaded"),
        "time_ns": Column(INT, "When it was loaded, which may be before the profile starts"),
    },
    "sources": {
        **_PROCESS,
        "file": Column(TEXT, "File or cell"),
        "line": Column(SMALL, "Counted from 1"),
        "source": Column(TEXT, "Its text"),
    },
    "devices": {
        "device": Column(SMALL, "The key; the GPU's number on its host unless two would clash"),
        "host": Column(TEXT, "Machine"),
        "name": Column(TEXT, "Product name"),
        "gfx": Column(TEXT, "Architecture, such as `gfx942`"),
        "pci": Column(TEXT, "PCI address"),
        "compute_units": Column(SMALL, "Compute units"),
        "simds_per_cu": Column(SMALL, "SIMDs of a compute unit"),
        "max_waves_per_cu": Column(SMALL, "Wave slots of a compute unit"),
        "wave_size": Column(SMALL, "Default lanes of a wave"),
        "lds_bytes": Column(SMALL, "LDS of a compute unit"),
        "shader_engines": Column(SMALL, "Shader engines, over all chiplets"),
        "xccs": Column(SMALL, "Compute chiplets"),
        "clock_mhz": Column(SMALL, "Highest engine clock"),
        "memory_clock_mhz": Column(SMALL, "Highest memory clock"),
        "memory_bus_bits": Column(SMALL, "Width of the memory bus"),
        "memory_bytes": Column(INT, "Device memory"),
        "l2_bytes": Column(INT, "L2 cache of a chiplet"),
        "compute_partition": Column(TEXT, "Such as `SPX`"),
        "memory_partition": Column(TEXT, "Such as `NPS1`"),
        "performance_level": Column(TEXT, "The driver's power setting, such as `auto`"),
    },
    "processes": {
        "process": Column(SMALL, "The key"),
        "pid": Column(SMALL, "Process id on its host"),
        "host": Column(TEXT, "Machine"),
        "name": Column(TEXT, "Program"),
        "rank": Column(SMALL, "Rank in a distributed job"),
        "world_size": Column(SMALL, "Ranks in that job"),
        "epoch_offset_ns": Column(INT, "Added to this process's times, gives its host's Unix time"),
        "complete": Column(FLAG, "False if the process died, or its file ends, before its recording did"),
    },
    "threads": {**_PROCESS, **_THREAD, "name": Column(TEXT, "As given to `name_thread`")},
}
