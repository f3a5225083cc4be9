"""Getting this process's tool library accepted by the SDK, and saying why when it is not."""

import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from rocnb import rocm
from rocnb.errors import Error, Notice
from rocnb.recording.options import SPOOL_LIMIT
from rocnb.recording.sdk import binding, known_issues, runtimes

RESTART = (
    "Restart the kernel and run `%load_ext rocnb` before anything uses the GPU, "
    "or use the kernel from `rocnb install-kernel`."
)
_SMALLEST_SPOOL = 1 << 16


@dataclass
class Settings:
    spool_limit: int = SPOOL_LIMIT
    sampling_interval: int | None = None
    wait_seconds: float = 60


@dataclass
class _State:
    armed: bool = False
    late: bool = False
    locked_out: bool = False
    roctx_missed: bool = False
    counter_definitions: Path | None = None


settings = Settings()
state = _State()


def setup(
    *,
    pc_sampling: bool = False,
    pc_sampling_interval: int | None = None,
    counters: bool = False,
    children: bool | None = None,
    spool_limit: int | None = None,
    wait_seconds: float | None = None,
) -> None:
    """Prepare this process for captures. Call it before anything uses the GPU; `%load_ext rocnb` does.

    `pc_sampling` allows PC sampling in later captures, every `pc_sampling_interval` cycles (stochastic) or
    microseconds (host trap). `counters` is for an SDK that cannot add counting later. `spool_limit` is the
    most bytes that one process records in one capture. `wait_seconds` is how long the end of a capture
    waits for a GPU that finishes nothing. With `children`, every process started from now on is recorded
    in each later capture. What is left out stays as it was.
    """
    _check_at_least("pc_sampling_interval", pc_sampling_interval, 1)
    _check_at_least("spool_limit", spool_limit, _SMALLEST_SPOOL)
    _check_at_least("wait_seconds", wait_seconds, 0)
    if pc_sampling_interval and not pc_sampling:
        raise Error("pc_sampling_interval needs pc_sampling=True.")
    settings.spool_limit = int(spool_limit or settings.spool_limit)
    settings.wait_seconds = settings.wait_seconds if wait_seconds is None else wait_seconds
    if children is not None and rocm.TOOL_LIBRARY.exists():
        from rocnb.recording.process import workers

        workers.keep(bool(children))
    if rocm.machine_unavailable_reason():
        return
    if not state.armed and runtimes.hsa_has_started() and binding.library().rocnb_queues_may_exist():
        _arm()  # Asked for first, counting or sampling would keep the SDK from those queues.
    if pc_sampling:
        settings.sampling_interval = int(pc_sampling_interval or 0) or settings.sampling_interval
        want_sampling()
    if counters:
        refuse_late_counting()
    if counters and not binding.status().sdk_version and rocm.find(rocm.SDK):
        prepare_counting()
        binding.library().rocnb_want_counting()
    if not state.armed:
        _arm()


def want_sampling() -> None:
    status = binding.status()
    if not status.configured:
        binding.library().rocnb_want_sampling(settings.sampling_interval or 0)
    elif not status.sampling_configured:
        raise Error(
            "PC sampling has to be set up before anything uses the GPU. "
            "Restart the kernel, and make this its first cell:\n\n"
            "%load_ext rocnb\nimport rocnb\nrocnb.setup(pc_sampling=True)\n"
        )


def prepare_counting() -> None:
    """Finds what the SDK would abort the process without."""
    from rocnb.recording.sdk import counter_definitions

    status = binding.status()
    if not (sdk := Path(binding.text(status.sdk_path)) if status.sdk_version else rocm.find(rocm.SDK)):
        return
    if not rocm.find(rocm.AQLPROFILE):
        raise Error(
            f"Counters need lib{rocm.AQLPROFILE}.so, which is missing. Install ROCm's hsa-amd-aqlprofile."
        )
    state.counter_definitions = counter_definitions.redirection(sdk, status.sdk_version or None)
    binding.library().rocnb_set_up(os.fsencode(_tool_setup()))


def variables_for_children(counting: bool) -> dict[str, str]:
    """What the tool library in another process needs to know of this machine's ROCm."""
    if rocm.driver_unavailable_reason() or not (sdk := rocm.find(rocm.SDK)):
        return {}
    if counting:
        prepare_counting()
    return {"ROCNB_SDK": str(sdk), "ROCNB_SETUP": _tool_setup()}


def _tool_setup() -> str:
    """In the form that `tool.h` describes."""
    sdks = rocm.find_all(rocm.SDK)
    lines = [*(f"sdk {sdk}" for sdk in sdks), *known_issues.for_tool(sdks[0] if sdks else None)]
    return "\n".join(
        [*lines, f"definitions {state.counter_definitions}"] if state.counter_definitions else lines
    )


def too_late() -> Notice | None:
    """What is lost because something else came before `setup`."""
    if not (state.late or state.locked_out):
        return None
    if found := unavailable_reason():
        return found
    status = binding.status()
    if not status.misses_queues:
        return None
    # Another profiler may have shown them to the SDK.
    verb = "may" if status.traces_only else "will"
    message = f"The GPU was in use before rocnb was loaded, so captures {verb} miss the streams used so far."
    return Notice("loaded_late", message, RESTART)


def refuse_late_counting() -> None:
    if binding.status().traces_only:
        raise Error(f"Counters cannot be collected: the GPU was in use before rocnb was loaded. {RESTART}")


def init_hip() -> None:
    """Starts the SDK and the GPU's runtime now, for what must be known before a cell runs."""
    if not binding.status().hsa_seen:
        _import_torch_first()
        runtimes.check(runtimes.hip().hipInit(0), "Starting HIP")


def catch_up_with_roctx() -> list[Notice]:
    """For a roctx that was used before `setup`. It wakes the SDK, so it waits for the first capture."""
    if state.roctx_missed:
        _import_torch_first()
        state.roctx_missed = not runtimes.offer_again()
    message = "roctx was loaded before rocnb, so ranges from libraries other than rocnb.roctx may be missing."
    return [Notice("roctx_early", message, RESTART)] if state.roctx_missed else []


def _import_torch_first() -> None:
    """A profiler that is not loaded when the SDK starts is shut out for good."""
    if not binding.status().sdk_version and rocm.torch_folder():
        import_module("torch")


def unavailable_reason() -> Notice | None:
    """Why this process's GPU work cannot be seen, other than a failure that the tool library reports."""
    if found := rocm.machine_unavailable_reason():
        return found
    status = binding.status()
    if status.hsa_seen or binding.text(status.failure):
        return None
    if state.locked_out:
        return _locked_out()
    if not status.configured and not rocm.find(rocm.SDK):
        return Notice(
            "no_sdk",
            "No GPU data: rocprofiler-sdk was not found.",
            "Install the rocprofiler-sdk package of ROCm 6.4 or later, or set ROCM_PATH.",
        )
    if not runtimes.hsa_has_started():
        return None
    if state.late:
        return Notice("loaded_late", "No GPU data: the GPU was in use before rocnb was loaded.", RESTART)
    return Notice(
        "runtime_silent",
        f"No GPU data: the runtime in use, {rocm.mapped(rocm.HSA)}, does not report to rocprofiler-sdk.",
        "Use AMD's build of ROCm 6.4 or later, and leave ROCPROFILER_REGISTER_ENABLED unset.",
    )


def _arm() -> None:
    state.armed = True
    state.late = runtimes.hsa_has_started() and not binding.status().hsa_seen
    binding.library().rocnb_set_up(os.fsencode(_tool_setup()))
    if sdk := rocm.find(rocm.SDK):
        binding.library().rocnb_register_tool(os.fsencode(sdk))
    _promote(rocm.TOOL_LIBRARY)
    if binding.status().sdk_version or not sdk:
        return
    if state.late or runtimes.sdk_is_locked():
        # The SDK replays the runtimes' tables only if it can see the registry that holds them.
        if register := rocm.mapped(rocm.REGISTER):
            _promote(register)
        state.locked_out = binding.library().rocnb_force(state.late, runtimes.hip_version()) != 0
    else:
        state.roctx_missed = runtimes.roctx_has_registered()


def _promote(library: os.PathLike[str]) -> None:
    import ctypes  # cffi would unload what it no longer refers to.

    ctypes.CDLL(os.fspath(library), os.RTLD_GLOBAL)


def _locked_out() -> Notice:
    if rocm.mapped("rocprofiler-sdk-tool"):
        return Notice(
            "under_rocprofv3",
            "No GPU data: this process runs under rocprofv3, which holds the profiler.",
            "Start it without rocprofv3, or open rocprofv3's output with rocnb.load.",
        )
    return Notice(
        "locked_out",
        "No GPU data: another tool, such as PyTorch's, JAX's or Triton's profiler, "
        "started rocprofiler-sdk before rocnb was loaded.",
        "Restart the kernel and run `%load_ext rocnb` before importing them, "
        "or use the kernel from `rocnb install-kernel`.",
    )


def _check_at_least(name: str, value: object, least: int) -> None:
    if value is not None and not (isinstance(value, int | float) and least <= value < 1 << 63):
        raise Error(f"{name} must be a number, {least:,} or more, not {value!r}.")
