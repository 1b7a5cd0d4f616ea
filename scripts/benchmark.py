"""Run benchmarks, each beside its peer: all of them, or those named. Needs the `dev` extra."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.tools import DATA

NAMES = sorted(
    {p.stem for p in Path(__file__).parent.glob("benchmarks/[a-z]*.py")} - {"tools", "cohorts"}
)

if __name__ == "__main__":
    if set(sys.argv[1:]) - set(NAMES) or not DATA.is_dir():
        sys.exit(f"The benchmarks are: {', '.join(NAMES)}. They read {DATA}.")
    for name in sys.argv[1:] or NAMES:
        module = import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            module.run(Path(folder))
