"""From the stand-in SDK's samples, in real code objects, to the tables."""

import pytest

import rocnb
from rocnb.analysis.hotspots import coverage
from tests.capture.programs import captured, codes, launch
from tests.hotspots.toolchain import COMGR, line_of, load, objdump
from tests.standin.fixtures import Rocm


@pytest.fixture
def with_comgr(standin, tools, tmp_path):
    rocm = Rocm(standin.standin.copy(tmp_path / "rocm"), tmp_path)
    (rocm.standin.root / "lib/libamd_comgr.so").symlink_to(COMGR.resolve())
    return rocm


@pytest.mark.parametrize(
    ("gfx", "flags", "lanes"),
    [("gfx942", (), 64), ("gfx1201", (), 32), ("gfx1201", ("-mwavefrontsize64",), 64)],
)
def test_samples_reach_their_lines_in_a_profile_that_needs_no_rocm(with_comgr, compiled, gfx, flags, lanes):
    path = compiled("-g", *flags, gfx=gfx)
    spin = objdump(path).query("symbol == 'spin'")
    hot, cold = (
        spin[spin["line"] == line_of(comment)].iloc[0] for comment in ("innermost", "after the loop")
    )

    def program():
        rocnb.setup(pc_sampling=True)
        kernel = load(path, "spin")
        with rocnb.capture(pc_sampling=True, save="a.rocnb"):
            kernel(4, 64)

    offsets = ",".join(map(hex, [hot["offset"]] * 4 + [cold["offset"]]))
    with_comgr.run(program, gfx=gfx, sample_offsets=offsets, stray_samples=25, invalid_samples=7)
    profile = rocnb.load(with_comgr.folder / "a.rocnb")
    lines = profile.hotspots().query("kernel == 'spin'").dropna(subset="line")
    assert lines[["line", "samples", "share", "active_lanes"]].to_numpy().tolist() == [
        [hot["line"], 80, 0.64, lanes],
        [cold["line"], 20, 0.16, lanes],
    ]
    assert lines["source"].iloc[0].endswith("// innermost")
    top = profile.hotspots("instruction").iloc[0]
    assert top["instruction"] == hot["instruction"]
    assert "global_load" in top["waits_for"]
    assert coverage(profile.tables) == (125, 7, 25, gfx == "gfx942")
    assert lines["stall"].notna().all() == (gfx == "gfx942")
    assert profile.samples.query("kernel == 'spin'")["workgroup_y"].isna().all() == (gfx == "gfx1201")
    assert profile.notices == []


def test_only_cells_that_ask_are_sampled_with_counters_between(standin):
    def program():
        rocnb.setup(pc_sampling=True, pc_sampling_interval=4096)
        options = [{"pc_sampling": True}, {}, {"counters": ["SQ_WAVES"]}] * 3
        return [
            (len(p.samples), p.meta.details.get("pc_sampling", {}).get("interval"))
            for p in (captured(2, **o) for o in options)
        ]

    assert standin.run(program) == [(200, 4096), (0, None), (0, None)] * 3


def test_without_the_set_up_it_works_only_before_the_gpu_is_used(standin):
    def first():
        return len(captured(1, pc_sampling=True).samples)

    def late():
        rocnb.setup()
        launch()
        with pytest.raises(rocnb.Error, match=r"rocnb\.setup\(pc_sampling=True\)"):
            captured(pc_sampling=True)
        return len(captured(3).dispatches)

    assert (standin.run(first), standin.run(late)) == (100, 3)


@pytest.mark.parametrize("fault", ["none", "old_driver"])
def test_a_gpu_that_cannot_sample_is_explained_and_still_traced(standin, fault):
    def program():
        profile = captured(3, pc_sampling=True)
        return len(profile.dispatches), len(profile.samples), codes(profile)

    assert standin.run(program, sampling=fault) == (3, 0, ["sampling_unavailable"])


def test_a_setting_held_by_another_process_is_explained(standin):
    def program():
        rocnb.setup(pc_sampling=True, pc_sampling_interval=4096)
        profile = captured(3, pc_sampling=True)
        return len(profile.dispatches), " ".join(map(str, profile.notices))

    launches, notices = standin.run(program, sampling="held")
    assert launches == 3
    assert "another process" in notices
