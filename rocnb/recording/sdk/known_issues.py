"""The faults of particular ROCm releases, and what rocnb does about each.

The tool library is given the ranges of versions, and looks a row up by its name.
"""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rocnb import rocm
from rocnb.errors import Error
from rocnb.recording.sdk import binding

SWITCH = "ROCNB_WORKAROUNDS"
FIRST_UNKNOWN_SDK = 10500
FIRST_SDK_TO_JOIN_LATE = 10302
_HIGHEST_COUNTED_NODE = 62


class KnownIssue(NamedTuple):
    name: str
    releases: str
    versions: range  # 10000 major + 100 minor + patch
    problem: str
    answer: str
    kind: Literal["workaround", "refusal", "notice"] = "workaround"
    component: Literal["SDK", "HIP"] = "SDK"
    gpus: str = "*"
    fixed_in_rocm: tuple[int, ...] = ()  # for a fix that the versions do not show

    def applies(self, status: Any, gfx: str = "") -> bool:
        version = status.hip_version if self.component == "HIP" else status.sdk_version
        sdk = Path(binding.text(status.sdk_path))
        return version in self.versions and fnmatch(gfx, self.gpus) and not self.is_fixed_beside(sdk)

    def is_fixed_beside(self, sdk: Path) -> bool:
        return bool(self.fixed_in_rocm) and rocm.release(sdk.parent) >= self.fixed_in_rocm

    @property
    def is_switched_off(self) -> bool:
        return self.kind == "workaround" and os.environ.get(SWITCH) == "0"


_ROWS = (
    KnownIssue(
        "ring_wrap",
        "ROCm 7.2 and 7.11",
        range(70200, 70300),
        "With a profiler loaded, ROCr can crash when it takes several packets from a queue at once.",
        "HIP submits a graph's kernels one by one, and waits while the GPU's queue is full.",
        component="HIP",
    ),
    KnownIssue(
        "slow_tool_search",
        "ROCm 6.4 to 7.2",
        range(600, 10200),
        "The SDK reads every loaded library when it starts, which takes many seconds with PyTorch loaded.",
        "rocnb spares it that, unless a framework's own profiler has to be found or starts the SDK.",
    ),
    KnownIssue(
        "unannounced_streams",
        "ROCm 7.1 to 7.13",
        range(10100, 10301),
        "The SDK prints a warning for each stream that was made outside a capture.",
        "rocnb follows the making of streams at all times.",
    ),
    KnownIssue(
        "hsa_restart",
        "Every release",
        range(600, FIRST_UNKNOWN_SDK),
        "The SDK aborts if HSA is shut down and started again.",
        "rocnb keeps HSA running.",
    ),
    KnownIssue(
        "event_exhaustion",
        "ROCm 7.13 and later",
        range(10203, FIRST_UNKNOWN_SDK),
        "The SDK uses up the driver's events, after which HSA spins on a CPU core.",
        "rocnb holds some back, unless PyTorch loaded the SDK before rocnb was loaded.",
    ),
    KnownIssue(
        "inline_queues",
        "ROCm 7.14 and later",
        range(10302, 20000),
        "The SDK's lighter way of following queues cannot count kernels, and can hang.",
        "rocnb selects the older way, unless it is loaded late or you set ROCPROFILER_QUEUE_INTERPOSITION.",
    ),
    KnownIssue(
        "old_queues",
        "ROCm 7.14 and later",
        range(FIRST_SDK_TO_JOIN_LATE, FIRST_UNKNOWN_SDK),
        "A profiler that is loaded after the GPU is in use misses the streams and kernels of that time.",
        "rocnb shows them to the SDK, unless another profiler or PyTorch had loaded the SDK.",
    ),
    KnownIssue(
        "queue_settings",
        "ROCm 10.0.1 and later",
        range(10400, FIRST_UNKNOWN_SDK),
        "With a profiler loaded that can count, a new stream loses its priority and its CU mask.",
        "rocnb sets them again.",
    ),
    KnownIssue(
        "late_listener",
        "ROCm 10.0.1 and later",
        range(10400, 20000),
        "If a second profiler joins after kernels were loaded, the SDK aborts when they are unloaded.",
        "rocnb keeps those kernels loaded, and stops the later profiler first at exit.",
    ),
    KnownIssue(
        "barrier_deadlock",
        "ROCm 7.14 to 10.1",
        range(FIRST_SDK_TO_JOIN_LATE, 10402),
        "After a late start, tracing a graph whose branches wait for each other can hang the GPU.",
        "In a capture, the launch waits at each such place until the GPU has got there.",
    ),
    KnownIssue(
        "counting_backlog",
        "ROCm 6.4 to 7.14",
        range(600, 10305),
        "Counting can hang when thousands of kernels are waiting to run.",
        "While counting, a launch waits if 256 are ahead of it.",
    ),
    KnownIssue(
        "counting_switch",
        "Every release",
        range(600, 20000),
        "Starting or stopping counters just as a kernel is reported can block its queue for good.",
        "rocnb first lets the SDK finish with the kernels that have ended.",
    ),
    KnownIssue(
        "host_trap_hang",
        "ROCm 6.4",
        range(600, 10000),
        "PC sampling can hang a machine with an MI300.",
        "rocnb refuses to sample it. Use ROCm 7.0 or later.",
        "refusal",
        gpus="gfx94*",
    ),
    KnownIssue(
        "strix_abort",
        "ROCm 7.2.0 and earlier",
        range(600, 10200),
        "Counting aborts the process on Strix Point and Strix Halo.",
        "rocnb refuses to count. Use ROCm 7.2.1 or later; if this is such a build, add --force.",
        "refusal",
        gpus="gfx115*",
        fixed_in_rocm=(7, 2, 1),
    ),
    KnownIssue(
        "node_limit",
        "ROCm 7.2 and 7.11",
        range(10100, 10200),
        f"Counting aborts the process on a partition whose node number is above {_HIGHEST_COUNTED_NODE}.",
        "rocnb refuses to count while one is visible. Hide the last GPUs with HIP_VISIBLE_DEVICES.",
        "refusal",
    ),
    KnownIssue(
        "graph_overhead",
        "ROCm 6.4 to 7.12",
        range(600, 10203),
        "Tracing slows the launch of a graph's kernels so much that the GPU idles between them.",
        "Trust the kernels' own times, and not the gaps. ROCm 7.13 and later trace graphs cheaply.",
        "notice",
    ),
    KnownIssue(
        "harvested_sq_counters",
        "ROCm 6.4 to 7.14",
        range(600, 10305),
        "On RDNA 3 GPUs with disabled compute units, SQ counters miss some units and read others twice.",
        "Do not rely on the SQ counters of small kernels. ROCm 10.0 and later count rightly.",
        "notice",
        gpus="gfx11*",
    ),
    KnownIssue(
        "signal_leak",
        "ROCm 7.13 and 7.14",
        range(10203, 10305),
        "The SDK keeps an HSA signal for each kernel that it traces, until the process ends.",
        "Restart after millions of launches. Once counting or sampling is set up, every cell is traced.",
        "notice",
    ),
    KnownIssue(
        "late_start",
        "ROCm 6.4 to 7.13",
        range(600, FIRST_SDK_TO_JOIN_LATE),
        "A profiler that is loaded after the GPU is in use misses the GPU's work.",
        "Run `%load_ext rocnb` first. It says so if it came too late.",
        "notice",
    ),
)
KNOWN_ISSUES = {issue.name: issue for issue in _ROWS}


def for_tool(sdk: Path | None) -> Iterator[str]:
    """In the form that `tool.h` describes."""
    for issue in KNOWN_ISSUES.values():
        if not issue.is_switched_off and not (sdk and issue.is_fixed_beside(sdk)):
            yield f"{issue.name} {issue.component} {issue.versions.start} {issue.versions.stop} {issue.gpus}"


def affecting_this_process() -> list[KnownIssue]:
    status, gpus = binding.status(), binding.gpus().values()
    return [
        issue
        for issue in KNOWN_ISSUES.values()
        if any(
            issue.applies(status, binding.text(gpu.gfx))
            and (issue.name != "node_limit" or gpu.logical_node > _HIGHEST_COUNTED_NODE)
            for gpu in gpus
        )
    ]


def refuse_unsafe_counting(force: bool) -> None:
    for issue in affecting_this_process():
        if issue.name == "node_limit" or (issue.name == "strix_abort" and not force):
            raise Error(f"{issue.releases}: {issue.problem} {issue.answer}")
