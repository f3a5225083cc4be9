"""For the same program, rocnb and AMD's own tool see the same."""

import os
import shutil

import pandas as pd
import pytest

import rocnb
from rocnb import demo, roctx
from rocnb.demo import hip
from tests.recording.gpu_programs import captured, codes, launch
from tests.standin.fixtures import REAL

pytestmark = pytest.mark.parametrize("rocm", [REAL], indirect=True)
SHAPE = {f"{a.title()}_Size_{axis.upper()}": f"{a}_{axis}" for a in ("grid", "workgroup") for axis in "xyz"}


@pytest.fixture
def rocprofv3():
    path = shutil.which(
        "rocprofv3", path=f"{os.environ['PATH']}:{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin"
    )
    if not path:
        pytest.skip("rocprofv3 is not installed")
    traces = ["--kernel-trace", "--marker-trace", "--memory-copy-trace"]
    return [path, *traces, "--output-format", "csv", "-d", "v3", "-o", "out", "--"]


def work():
    kernels, stream = demo.kernels(), hip.Stream()
    a, b, out = (hip.Buffer(1 << 20) for _ in range(3))
    with roctx.range("load"):
        a.upload(bytearray(1 << 20))
        b.upload(bytearray(1024))
    with hip.graph(stream) as graph:
        launch(2, blocks=3, stream=stream)
    for step in range(3):
        with roctx.range(f"step {step}"):
            kernels["matmul"]((2, 4), (16, 8), a, b, out, 32)
            with roctx.range("inner"):
                kernels["matmul_tiled<16>"]((2, 2), (16, 16), a, b, out, 32, stream=stream)
                graph.launch(stream)
            kernels["relu"](step + 1, 128, out)
            roctx.mark("stepped")
    hip.synchronize()
    out.download(bytearray(1 << 20))


def rows(frame, columns):
    return sorted(frame[list(columns)].itertuples(index=False, name=None))


def test_names_counts_shapes_and_ranges_are_equal(rocm, rocprofv3):
    def program():
        with rocnb.capture() as p:
            work()
        assert p.notices == []
        return p.dispatches, p.copies, p.ranges, p.marks

    dispatches, copies, ranges, marks = rocm.run(program)
    rocm.run(work, under=rocprofv3, may_write_errors=True)

    def theirs(table):
        return pd.read_csv(rocm.folder / f"v3/out_{table}_trace.csv")

    columns = {"Kernel_Name": "kernel", **SHAPE, "Scratch_Size": "scratch_bytes"}
    assert len(dispatches) >= 15
    # HIP runs small copies as a kernel, which rocnb lists among the copies.
    copying = theirs("kernel").Kernel_Name.str.startswith("__amd_rocclr_copy")
    assert rows(dispatches, columns.values()) == rows(theirs("kernel")[~copying], columns)
    # rocprofv3 gives the registers that are reserved, in whole granules, and rocnb those that are used.
    ours = dispatches.groupby("kernel", observed=True).first()
    reserved = theirs("kernel").groupby("Kernel_Name").first().loc[ours.index]
    vector = ours.reserved_vgprs.fillna(ours.vgprs + ours.agprs)
    assert (reserved.VGPR_Count + reserved.Accum_VGPR_Count - vector).between(0, 8).all()
    assert ours.sgprs.between(1, reserved.SGPR_Count).all()
    directions = theirs("memory_copy").Direction.str.removeprefix("MEMORY_COPY_").str.lower()
    assert sorted(copies.direction) == sorted([*directions, *["host_to_device"] * copying.sum()])
    assert len(directions) > 0
    markers = pd.concat([ranges, marks.rename(columns={"time_ns": "start_ns"})]).sort_values("start_ns")
    assert list(markers.name) == list(theirs("marker_api").sort_values("Start_Timestamp").Function)


def test_under_rocprofv3_rocnb_says_so_and_does_not_disturb_it(rocm, rocprofv3):
    lets_in = rocm.sdk_version >= (1, 4)

    def program():
        p = captured(3)
        hip.synchronize()
        if lets_in:
            assert (codes(p), len(p.dispatches)) == ([], 3)
        else:
            assert codes(p) == ["under_rocprofv3"] and not p.meta.gpu_traced

    rocm.run(program, under=rocprofv3, may_write_errors=True)
    assert len(pd.read_csv(rocm.folder / "v3/out_kernel_trace.csv")) == 3
