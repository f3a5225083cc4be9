import pytest

import rocnb
from rocnb.demo import hip
from tests.recording.gpu_programs import captured, codes, launch, warm_up
from tests.recording.programs import launching, script
from tests.standin import ANYTIME, NEWER_MINOR


@pytest.mark.parametrize(
    ("standin", "expected"), [(ANYTIME, []), (NEWER_MINOR, ["newer_sdk"])], indirect=["standin"]
)
def test_only_an_unknown_sdk_is_called_newer(standin, expected):
    assert standin.run(lambda: codes(captured())) == expected


@pytest.mark.parametrize(
    ("standin", "expected"), [("1.1.0", ["graph_overhead"]), ("1.3.2", [])], indirect=["standin"]
)
def test_an_old_sdk_is_blamed_for_the_gaps_in_a_graph(standin, expected):
    def program():
        warm_up()
        with hip.graph(stream := hip.Stream()) as graph:
            launch(3, stream=stream)
        with rocnb.capture() as p:
            graph.launch(stream)
        return codes(p), codes(captured())

    assert standin.run(program) == (expected, [])


def test_sq_counters_of_rdna_3_are_doubted_before_rocm_10(standin):
    def program():
        import warnings

        warnings.simplefilter("ignore")
        return [codes(captured(counters=name)) for name in ("SQ_WAVES", "GRBM_COUNT")]

    assert standin.run(program, gfx="gfx1100") == [["harvested_sq_counters"], []]


@pytest.mark.parametrize("standin", ["1.1.0"], indirect=True)
def test_a_child_gets_the_definitions_and_the_workarounds_too(standin):
    check = "import ctypes; assert not ctypes.CDLL('librocprofiler-sdk.so.1').standin_libraries_searched()"
    command = script(standin.folder, launching(2, then=check))
    variables = standin.frameworks(torch="roctracer", bundled=True)

    def program():
        import subprocess

        with rocnb.capture(counters="SQ_WAVES", children=True) as p:
            subprocess.run(command, check=True)
        return p.counters["value"].tolist()

    assert standin.run(program, **variables) == [1, 1]


def test_loading_the_extension_too_late_says_so(rocm):
    def program():
        import io
        from contextlib import redirect_stdout

        from IPython.core.interactiveshell import InteractiveShell

        launch()
        with redirect_stdout(io.StringIO()) as printed:
            InteractiveShell.instance().run_line_magic("load_ext", "rocnb")
        return printed.getvalue(), rocnb.recording.sdk.binding.status().sdk_version

    printed, version = rocm.run(program)
    assert ("before rocnb was loaded" in printed) == (version < 10302)
