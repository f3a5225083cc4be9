"""Every benchmark, as one table: `python -m tests.bench [small] [large] [huge]`."""

import subprocess
import sys
from pathlib import Path

from tests.bench.harness import SIZES

failed = []
for file in sorted(Path(__file__).parent.glob("bench_*.py")):
    print(f"\n### {file.stem.removeprefix('bench_').capitalize()}\n", flush=True)
    if subprocess.run(
        [sys.executable, "-m", f"tests.bench.{file.stem}", *(sys.argv[1:] or SIZES)]
    ).returncode:
        failed.append(file.stem)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
