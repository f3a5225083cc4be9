"""What works on this machine, and how to fix the rest.

Whatever touches the GPU runs in a child process with a deadline, as a broken ROCm may hang or abort.
"""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from rocnb import rocm
from rocnb.recording.sdk import binding, registration
from rocnb.recording.sdk.known_issues import SWITCH, KnownIssue
from rocnb.version import VERSION

SELF_TEST_SECONDS = 120

_MARKS = {"good": "ok  ", "note": "note", "bad": "FAIL"}
_LIBRARIES = {
    rocm.SDK: "Install the rocprofiler-sdk package of ROCm 6.4 or later, or set ROCM_PATH.",
    rocm.HIP: "Install ROCm, or set ROCM_PATH.",
    rocm.HSA: "Install ROCm, or set ROCM_PATH.",
    rocm.ROCTX: "Without it, other tools do not see rocnb's ranges.",
    rocm.COMGR: "Without it, PC samples have no instructions.",
    rocm.AQLPROFILE: "Without it there are no counters. Install ROCm's hsa-amd-aqlprofile.",
}
_ESSENTIAL = (rocm.SDK, rocm.HIP, rocm.HSA)


class Check(NamedTuple):
    subject: str
    verdict: Literal["good", "note", "bad"]
    finding: str
    remedy: str = ""


def examine(in_notebook: bool = False, seconds: float = SELF_TEST_SECONDS) -> list[Check]:
    checks = [Check("rocnb", "good", f"{VERSION} on Python {platform.python_version()}")]
    if unavailable_reason := rocm.machine_unavailable_reason():
        analysis = Check("Analysis", "good", "loading, analysis and reports need no GPU")
        return [
            *checks,
            Check("Capture", "bad", unavailable_reason.message, unavailable_reason.remedy),
            analysis,
        ]
    checks += [Check("Driver", "good", f"{rocm.DRIVER} can be used"), *_render_nodes(), *_libraries()]
    if in_notebook:
        checks.append(_this_process())
    return [*checks, *_self_test(seconds)]


def known_issue(issue: KnownIssue) -> Check:
    if issue.is_switched_off:
        return Check(issue.releases, "note", issue.problem, f"The workaround is off, as {SWITCH} is 0.")
    return Check(
        issue.releases, "good" if issue.kind == "workaround" else "note", issue.problem, issue.answer
    )


def written(checks: list[Check]) -> str:
    width = max(len(check.subject) for check in checks)
    lines = []
    for subject, verdict, finding, remedy in checks:
        lines.append(f"{_MARKS[verdict]}  {subject:{width}}  {finding}")
        lines += [f"{'':{width + 8}}{remedy}"] if remedy else []
    return "\n".join(lines)


def _render_nodes() -> Iterator[Check]:
    nodes = sorted(Path("/dev/dri").glob("renderD*"))
    if denied := [str(node) for node in nodes if not os.access(node, os.R_OK | os.W_OK)]:
        verdict: Literal["bad", "note"] = "bad" if len(denied) == len(nodes) else "note"
        yield Check(
            "Permissions", verdict, f"no access to {', '.join(denied)}", "Join the groups render and video."
        )


def _libraries() -> Iterator[Check]:
    files = rocm.mapped_files()
    for stem, remedy in _LIBRARIES.items():
        copies = [file for file in files if rocm.mapped(stem, [file])]
        if len(copies) > 1:
            listed = " and ".join(map(str, copies))
            yield Check(stem, "bad", f"two copies are loaded: {listed}", "Use the packages of one ROCm only.")
        elif path := rocm.find(stem):
            yield Check(stem, "good", str(path.resolve()))
        else:
            yield Check(stem, "bad" if stem in _ESSENTIAL else "note", "not found", remedy)


def _this_process() -> Check:
    status = binding.status()
    if unavailable_reason := registration.unavailable_reason():
        return Check("This kernel", "bad", unavailable_reason.message, unavailable_reason.remedy)
    if failure := binding.text(status.failure):
        return Check("This kernel", "bad", failure)
    if late := registration.too_late():
        return Check("This kernel", "note", late.message, late.remedy)
    if status.traces_only:
        message = "attached after the GPU was in use, so it can trace but not count or sample"
        return Check("This kernel", "note", message, registration.RESTART)
    return Check(
        "This kernel", "good", "attached" if status.hsa_seen else "will attach when the GPU is first used"
    )


def _self_test(seconds: float) -> Iterator[Check]:
    command = [sys.executable, "-m", "rocnb.doctor.self_test"]
    # With this set the SDK lists each GPU's sampling methods. None is switched on.
    environment = os.environ | {"ROCPROFILER_PC_SAMPLING_BETA_ENABLED": "1"}
    try:
        done = subprocess.run(command, env=environment, capture_output=True, timeout=seconds)
        output, errors = done.stdout, done.stderr
        trouble = done.returncode and f"ended with status {done.returncode}"
    except subprocess.TimeoutExpired as expired:
        output, errors, trouble = (
            expired.stdout or b"",
            expired.stderr or b"",
            f"did not end in {seconds:g} s",
        )
    yield from (Check(*json.loads(line)) for line in output.splitlines() if line.startswith(b'["'))
    if trouble:
        yield Check("Self-test", "bad", trouble, errors.decode(errors="replace").strip().rpartition("\n")[2])
