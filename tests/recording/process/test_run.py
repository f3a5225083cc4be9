import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

import rocnb
from tests.needs import lacking
from tests.recording.programs import ROCNB, codes, launching, script

pytestmark = pytest.mark.slow

RANGES_FROM_C = """
#include <dlfcn.h>
int roctxRangePushA(const char *), roctxRangePop(void);
int main(int count, char **arguments) {
#ifdef LINKED
    roctxRangePushA("from C");
    roctxRangePop();
#else
    void *library = dlopen(arguments[1], RTLD_NOW);
    ((int (*)(const char *))dlsym(library, "roctxRangePushA"))("from C");
    ((int (*)(void))dlsym(library, "roctxRangePop"))();
#endif
}
"""


def run(rocm, *words, **faults):
    return rocm.call([*ROCNB, "run", *map(str, words)], **faults)


def test_a_program_keeps_its_output_and_status_and_is_recorded_with_its_lines(every_rocm):
    command = script(every_rocm.folder, launching(4, "print('mine'); sys.exit(3)"))
    done = run(every_rocm, "-o", "out", "--", *command)
    assert (done.returncode, done.stdout) == (3, "mine\n")
    p = rocnb.load(every_rocm.folder / "out")
    assert p.dispatches[["kernel", "file", "line"]].to_numpy().tolist() == [["nothing()", command[1], 3]] * 4
    assert p.dispatches["duration_ns"].notna().all()
    assert codes(p) == ["failed"]
    assert [path.suffix for path in (every_rocm.folder / "out").iterdir()] == [".rocnb"]
    again = run(every_rocm, "-o", "out", "--", *command)
    assert (again.returncode, again.stdout, "earlier run" in again.stderr) == (2, "", True)


def test_a_command_can_be_counted_replayed_and_sampled(rocm):
    work = "x = demo.hip.Buffer(1 << 16); demo.kernels()['matmul']((4, 4), (16, 16), x, x, x, 64)"
    command = script(rocm.folder, launching(0, work))
    counters = ["--counters", "SQ_WAVES", "FETCH_SIZE", "WRITE_SIZE", "--replay"]
    assert run(rocm, *counters, "--save", "a.rocnb", "--", *command).returncode == 0
    sampling = ["--pc-sampling", "--pc-sampling-interval", 256]
    assert run(rocm, *sampling, "--save", "b.rocnb", "--", *command).returncode == 0
    counted, sampled = rocnb.load(rocm.folder / "a.rocnb"), rocnb.load(rocm.folder / "b.rocnb")
    found = counted.counters.groupby("counter", observed=True)["value"].first()
    assert (found["SQ_WAVES"], {"FETCH_SIZE", "WRITE_SIZE"} <= set(found.index)) == (64, True)
    assert counted.notices == []
    assert set(sampled.samples["dispatch_id"].dropna()) == set(sampled.dispatches["dispatch_id"])


@pytest.mark.parametrize("way", ["linked", "by name", "by path"])
def test_ranges_sent_to_the_legacy_library_appear_or_are_noticed(standin, way):
    legacy = next(standin.standin.root.rglob("libroctx64.so"))
    (standin.folder / "ranges.c").write_text(RANGES_FROM_C)
    linking = ["-DLINKED", str(legacy), f"-Wl,-rpath,{legacy.parent}"] if way == "linked" else ["-ldl"]
    subprocess.run(["cc", "ranges.c", "-o", "ranges", *linking], cwd=standin.folder, check=True)
    run(standin, "--save", "p.rocnb", "--", "./ranges", legacy if way == "by path" else legacy.name)
    p = rocnb.load(standin.folder / "p.rocnb")
    assert (p.ranges["name"].tolist(), codes(p)) == (
        ([], ["legacy_ranges"]) if way == "by path" else (["from C"], [])
    )


def test_a_command_that_reports_nothing_does_not_look_sound(standin):
    done = run(standin, "--save", "p.rocnb", "--", "true")
    assert (done.returncode, codes(rocnb.load(standin.folder / "p.rocnb"))) == (0, ["nothing_recorded"])
    assert "no program 'nonesuch'" in run(standin, "--", "nonesuch").stderr


def test_the_programs_own_site_customisation_still_runs(standin):
    (standin.folder / "sitecustomize.py").write_text("print('customised')")
    done = run(standin, "-q", "--", sys.executable, "-c", "pass", PYTHONPATH=standin.folder)
    assert done.stdout == "customised\n" * 2


def test_a_job_stopped_at_its_time_limit_still_writes_its_profile(rocm):
    command = script(rocm.folder, launching(5, "print(flush=True); import time; time.sleep(100)"))
    words = [*ROCNB, "run", "-q", "-o", "out", "--", *command]
    with subprocess.Popen(words, env=rocm.environ(), cwd=rocm.folder, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
    p = rocnb.load(rocm.folder / "out")
    assert (job.returncode, len(p.dispatches)) == (128 + signal.SIGTERM, 5)
    assert (codes(p), p.processes["complete"].item()) == (["died", "failed"], False)


def test_a_job_killed_outright_can_be_recovered_from_its_folder(standin):
    command = script(standin.folder, launching(5, "print(flush=True); import time; time.sleep(100)"))
    words = [*ROCNB, "run", "-o", "out", "--", *command]
    options = {"env": standin.environ(), "cwd": standin.folder, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, start_new_session=True, **options) as job:
        job.stdout.readline()
        with pytest.raises(rocnb.Error, match="no capture"):
            rocnb.recover(standin.folder / "out")
        os.killpg(job.pid, signal.SIGKILL)
        job.stdout.read()
    time.sleep(0.2)
    again = run(standin, "-o", "out", "--", "true")
    assert (again.returncode, "was killed" in again.stderr) == (2, True)
    p = rocnb.recover(standin.folder / "out")
    assert len(p.dispatches) == len(rocnb.recover(standin.folder / "out").dispatches) == 5
    p.save(standin.folder / "p.rocnb")
    assert not list((standin.folder / "out").iterdir())


def test_a_file_that_another_rank_is_recording_to_is_refused(standin):
    words = [*ROCNB, "run", "-q", "--html", "p.html", "--", "sh", "-c", "echo; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, env=standin.environ(RANK=0), cwd=standin.folder, **pipes) as first:
        first.stdout.readline()
        second = standin.call(words, RANK=1)
        first.communicate(b"\n")
    assert (first.returncode, second.returncode, second.stdout) == (0, 2, "")
    assert "Another process" in second.stderr


def test_a_programs_spool_outlives_the_cleaning_of_its_folder(standin):
    clean = "import shutil, time; time.sleep(0.5); shutil.rmtree(os.environ['ROCNB_SPOOL_FOLDER'])"
    run(standin, "--save", "p.rocnb", "--", *script(standin.folder, launching(3, clean)))
    p = rocnb.load(standin.folder / "p.rocnb")
    assert (len(p.dispatches), codes(p)) == (3, ["spool_removed"])


def test_each_rank_of_an_mpi_job_writes_its_own_profile(rocm):
    if not shutil.which("mpiexec"):
        lacking("no mpiexec")
    rank = "int(os.environ.get('PMI_RANK') or os.environ['OMPI_COMM_WORLD_RANK'])"
    command = script(rocm.folder, launching(f"1 + {rank}"))
    done = rocm.call(["mpiexec", "-n", "2", *ROCNB, "run", "-o", "out", "--", *command])
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in (rocm.folder / "out").iterdir()) == ["rank-0.rocnb", "rank-1.rocnb"]
    p = rocnb.load(rocm.folder / "out")
    ranks = p.dispatches["process"].map(p.processes.set_index("process")["rank"])
    assert (ranks.value_counts().to_dict(), p.notices) == ({0: 1, 1: 2}, [])
    assert p.ranks()["rank"].tolist() == [0, 1]


def test_one_command_that_starts_ranks_writes_a_profile_for_each(standin):
    pytest.importorskip("torch")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    done = run(standin, "-o", "out", "--", *torchrun, script(standin.folder, launching(2))[1])
    assert done.returncode == 0, done.stderr
    assert [len(rocnb.load(standin.folder / f"out/rank-{rank}.rocnb").dispatches) for rank in (0, 1)] == [
        2,
        2,
    ]


def test_the_magic_shows_a_commands_output_and_keeps_its_status(rocm):
    command = " ".join(script(rocm.folder, launching(2, "print('mine'); sys.exit(4)")))

    def program():
        from IPython.core.interactiveshell import InteractiveShell
        from IPython.utils.capture import capture_output

        shell = InteractiveShell.instance()
        with capture_output() as output:
            shell.run_cell(f"%load_ext rocnb\n%rocprof_run -o p --name mine -- {command}").raise_error()
        return output.stdout, len(output.outputs), shell.user_ns["_exit_code"], shell.user_ns["p"]

    printed, shown, status, p = rocm.run(program)
    assert (printed, shown, status, len(p.dispatches), p.meta.name) == ("mine\n", 1, 4, 2, "mine")


def test_a_launcher_does_not_take_the_rank_of_its_node(standin):
    worker = (
        f"os.spawnve(os.P_WAIT, sys.executable, {script(standin.folder, launching(2))}, os.environ | ranked)"
    )
    command = script(standin.folder, launching(1, f"ranked = {{'RANK': '8', 'WORLD_SIZE': '16'}}; {worker}"))
    run(standin, "-o", "out", "--", *command, SLURM_PROCID=1, SLURM_STEP_NUM_TASKS=2)
    assert [path.name for path in (standin.folder / "out").glob("rank-*")] == ["rank-8.rocnb"]
    assert len(rocnb.load(standin.folder / "out").dispatches) == 3


def test_a_program_on_another_rocm_is_traced_but_not_counted(standin):
    other = standin.standin.copy(standin.folder / "other").root
    shutil.rmtree(other / "share")
    command = ["env", f"ROCM_PATH={other}", *script(standin.folder, launching(2))]
    assert run(standin, "--counters", "SQ_WAVES", "--save", "p.rocnb", "--", *command).returncode == 0
    p = rocnb.load(standin.folder / "p.rocnb")
    assert (len(p.dispatches), codes(p)) == (2, ["counters_failed"])


def test_a_python_program_gets_its_operators_recorded(standin):
    pytest.importorskip("torch")
    command = script(standin.folder, "import torch; torch.nn.Linear(2, 2)(torch.ones(2))")
    assert run(standin, "--ops", "--save", "p.rocnb", "--", *command).returncode == 0
    assert {"operator", "module"} <= set(rocnb.load(standin.folder / "p.rocnb").ranges["kind"])
