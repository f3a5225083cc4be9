"""The layouts in which ROCm comes, and the releases on which something must be refused."""

import os
import re
import shutil
from pathlib import Path

import pytest

import rocnb
from rocnb import demo
from rocnb import rocm as finding
from rocnb.demo import hip
from rocnb.recording.sdk import registration
from tests.recording.gpu_programs import NOTHING, assert_sound, captured, codes, launch, warm_up
from tests.standin import build


def on(*versions):
    return pytest.mark.parametrize("standin", versions, indirect=True)


def mapped_sdks():
    return set(re.findall(r"(/\S+)/lib/librocprofiler-sdk\.so", Path("/proc/self/maps").read_text()))


def count_waves(**options):
    with rocnb.capture(counters="SQ_WAVES", **options) as p:
        launch(blocks=3)
    assert "ROCPROFILER_METRICS_PATH" not in os.popen("env").read()
    return p.counters["value"].tolist()


def torch_without_an_sdk(standin):
    """A wheel of ROCm 6.4 that brings HIP, as PyTorch's did until 2.11."""
    variables, standin.standin = standin.frameworks(torch="roctracer"), build("1.3.2")
    for file in build("0.6.0").root.glob("lib/lib*"):
        if "rocprofiler-sdk" not in file.name:
            shutil.copy(file, standin.folder / "site/torch/lib", follow_symlinks=False)
    return variables


def profile_with_torch():
    rocnb.setup()
    import torch  # noqa: F401

    return captured(3), mapped_sdks()


def test_an_sdk_of_another_major_release_is_never_loaded(standin):
    p, sdks = standin.run(profile_with_torch, **torch_without_an_sdk(standin))
    assert (codes(p), sdks) == (["sdk_failed"], set())
    assert "HIP 6.4" in p.notices[0].message


def test_a_matching_sdk_beside_it_is_used(standin):
    variables, matching = torch_without_an_sdk(standin), build("0.6.0").root
    (other := standin.folder / "other/lib").mkdir(parents=True)
    (other / "librocprofiler-sdk.so").symlink_to(matching / "lib/librocprofiler-sdk.so.0")
    p, sdks = standin.run(profile_with_torch, **variables, LD_LIBRARY_PATH=other)
    assert_sound(p, {1: 3})
    assert sdks == {str(matching.resolve())}


def folder_with(root, *files, torch_version=None):
    (root / "lib").mkdir(parents=True)
    for file in files:
        (root / "lib" / file).touch()
    if torch_version:
        (root / "version.py").write_text(torch_version)
    return root / "lib"


@pytest.mark.parametrize(
    ("hip", "torch_version", "expected"),
    [
        ("libamdhip64.so.7.2.70201", None, (7, 2, 1)),
        ("libamdhip64.so.7.2.53150-abc", None, (7, 2)),
        ("libamdhip64.so.7", None, ()),
        ("libamdhip64.so", "cuda = None\nhip: Optional[str] = '6.4.43482-0f2d60242'\n", (6, 4)),
        ("libamdhip64.so", "hip: Optional[str] = '7.2.53211'\nrocm: Optional[str] = '7.2.1'\n", (7, 2, 1)),
    ],
)
def test_a_folder_tells_its_release(tmp_path, hip, torch_version, expected):
    assert finding.release(folder_with(tmp_path, hip, torch_version=torch_version)) == expected


def test_what_a_wheel_lacks_comes_from_its_own_release(tmp_path, monkeypatch):
    wheel = folder_with(tmp_path / "torch", "libamdhip64.so", torch_version="hip = '7.0.51831'")
    newer = folder_with(tmp_path / "a", "libamdhip64.so.7.2.70200", "libonly-here.so")
    same = folder_with(tmp_path / "b", "libamdhip64.so.7.0.70002", "libonly-here.so")
    monkeypatch.setattr(finding, "_own_folders", lambda _: [wheel])
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{newer}:{same}")
    assert finding.find("only-here").parent == same


@on("1.1.0")
def test_wheels_of_therock_that_do_not_know_the_sdks_name(standin):
    wheel = standin.standin.copy(standin.folder / "_rocm_sdk_core").root
    (standin.folder / "rocm_sdk.py").write_text(
        f"def find_libraries(name): return [{{'amdhip64': '{wheel}/lib/libamdhip64.so.7'}}[name]]"
    )

    def program():
        rocnb.setup(counters=True)
        return count_waves(), mapped_sdks()

    assert standin.run(program, PYTHONPATH=standin.folder) == ([3], {str(wheel)})


@on("1.1.0", "1.3.2")
@pytest.mark.parametrize("early", [False, True])
def test_a_wheel_whose_sdk_has_no_definitions_counts(standin, early):
    def program():
        rocnb.setup(counters=early)
        return count_waves(), registration.state.counter_definitions.name

    values, folder = standin.run(program, **standin.frameworks(bundled=True))
    assert values == [3] and folder.startswith("rocnb-counters-")


@on("1.1.0")
def test_it_borrows_those_of_an_installation_of_the_same_release(standin):
    standin.standin = standin.standin.copy(standin.folder / "rocm")
    variables, system = standin.frameworks(bundled=True), standin.standin.root
    (standin.folder / "site/torch/version.py").write_text("hip = '7.2.26015'")
    (system / "lib/libamdhip64.so.7").rename(system / "lib/libamdhip64.so.7.2.70200")
    (system / "lib/libamdhip64.so.7").symlink_to("libamdhip64.so.7.2.70200")
    found = standin.run(lambda: (count_waves(), registration.state.counter_definitions), **variables)
    assert found == ([3], system / "share/rocprofiler-sdk")


@on("1.1.0")
def test_an_sdk_that_is_reached_through_links_counts(standin):
    (links := standin.folder / "links/lib").mkdir(parents=True)
    for file in standin.standin.root.glob("lib/lib*"):
        (links / file.name).symlink_to(file)
    assert standin.run(count_waves, ROCM_PATH=links.parent) == [3]


@pytest.mark.parametrize(
    ("version", "name", "suits"),
    [(10200, "counter_defs.yaml", True), (10200, "config.yaml", False), (10302, "counter_defs.yaml", False)],
)
def test_a_chosen_folder_is_used_only_if_it_has_the_file_that_this_sdk_reads(
    tmp_path, monkeypatch, version, name, suits
):
    from rocnb.recording.sdk.counter_definitions import redirection

    (tmp_path / name).touch()
    monkeypatch.setenv("ROCPROFILER_METRICS_PATH", str(tmp_path))
    assert (redirection(tmp_path / "wheel/lib/librocprofiler-sdk.so", version) is None) == suits


def refusal(**options):
    with pytest.raises(rocnb.Error) as raised, rocnb.capture(**options):
        pytest.fail("the block ran")
    assert_sound(captured(3), {1: 3})
    return str(raised.value)


@on("1.1.0")
def test_counting_is_refused_where_it_would_abort(standin):
    def program():
        rocnb.setup(counters=True)
        return refusal(counters="SQ_WAVES")

    assert "Strix Halo" in standin.run(program, gfx="gfx1151", aqlprofile_aborts=1)
    assert "HIP_VISIBLE_DEVICES" in standin.run(program, first_node=62)
    assert standin.run(count_waves, first_node=61) == [3]


@on("0.6.0")
def test_an_mi300_is_not_sampled_on_rocm_6(standin):
    def program():
        rocnb.setup(pc_sampling=True)
        with rocnb.capture(pc_sampling=True) as p:
            launch()
        return p

    p = standin.run(program)
    assert (len(p.dispatches), len(p.samples), codes(p)) == (1, 0, ["sampling_unavailable"])
    assert "hang a machine" in p.notices[0].message


def test_a_later_partition_has_the_settings_of_its_gpu(standin):
    for bus in ("20", "30"):
        (folder := standin.folder / f"sys/bus/pci/devices/0000:{bus}:00.0").mkdir(parents=True)
        (folder / "current_compute_partition").write_text("CPX\n")
        (folder / "current_memory_partition").write_text("NPS4\n")
    devices = standin.run(lambda: captured().devices, sysfs=standin.folder / "sys", partition=3)
    assert devices.pci.str.endswith(".3").all()
    assert (set(devices.compute_partition), set(devices.memory_partition)) == ({"CPX"}, {"NPS4"})


def test_wsl_is_named(standin):
    (notice,) = standin.run(lambda: captured(0).notices, kfd="wsl")
    assert "WSL" in notice.message and "--device" not in notice.remedy


def test_kernels_that_were_loaded_before_rocnb_are_named_by_their_launch(rocm):
    def program():
        kernels, data = demo.kernels(), hip.Buffer(1024)
        launch()
        rocnb.setup()
        stream = hip.Stream()
        with rocnb.capture() as p:
            for _ in range(2):
                launch(stream=stream)
                kernels["relu"](1, 128, data, stream=stream)
        return p

    p = rocm.run(program, ROCNB_WORKAROUNDS=0)  # Otherwise the SDK is shown their code.
    if not p.meta.gpu_traced and not rocm.standin:
        pytest.skip("this SDK cannot start late")
    assert list(p.dispatches.kernel) == [NOTHING, "relu(float*)"] * 2 and p.notices == []


@on("1.1.0", "1.2.1")
def test_an_older_sdk_is_known_to_be_too_late_at_once(standin):
    def program(late):
        if late:
            launch()
        warm_up()
        return registration.too_late()

    assert standin.run(lambda: program(late=True)).code == "loaded_late"
    assert standin.run(lambda: program(late=False)) is None
