"""A machine that cannot capture: no native part, and none of the modules that only Unix has."""

import shutil
import subprocess
import sys
from pathlib import Path

import rocnb

SESSION = """
import sys
from IPython.core.interactiveshell import InteractiveShell
import pandas, pytest
shell = InteractiveShell.instance()
sys.modules.update(fcntl=None, resource=None)
shell.run_cell('%load_ext rocnb\\nfrom rocnb import roctx\\n@roctx.range\\ndef f(): return 7').raise_error()
cell = '%%rocprof -o p --html p.html --save p.rocnb\\nwith roctx.range("a"): x = f()\\nx'
assert shell.run_cell(cell).result == 7
import rocnb
from rocnb.cli import main
assert rocnb.__file__.startswith(sys.argv[1])
assert [notice.code for notice in rocnb.load('p.rocnb').notices] == ['no_native']
pytest.raises(rocnb.Error, rocnb.recover)
assert [main(words) for words in (['run', '--', 'true'], ['doctor'], ['summary', 'p.rocnb'])] == [2, 1, 0]
"""


def test_cells_still_run_and_profiles_still_load(tmp_path):
    shutil.copytree(Path(rocnb.__file__).parent, tmp_path / "rocnb", ignore=shutil.ignore_patterns("*.so"))
    # With -S an editable install cannot supply the native part from the checkout.
    search = f"import sys; sys.path[1:] = {[path for path in sys.path if 'editable' not in path]!r}\n"
    command = [sys.executable, "-S", "-c", search + SESSION, str(tmp_path)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "without its native part" in (tmp_path / "p.html").read_text()
