"""Run benchmarks, each beside its peer: all of them, or those named. Needs the `dev` extra."""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.tools import DATA

HELPERS = {"tools", "cohorts", "large", "peers"}
NAMES = sorted({p.stem for p in Path(__file__).parent.glob("benchmarks/[a-z]*.py")} - HELPERS)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    parser.add_argument("--keep", type=Path, help="where `scale` and `growth` keep their archives")
    asked = parser.parse_args()
    if set(asked.names) - set(NAMES) or not DATA.is_dir():
        parser.error(f"the benchmarks are: {', '.join(NAMES)}. They read {DATA}.")
    sys.path.append(str(Path(__file__).parents[1]))  # some share the tests' helpers
    for name in asked.names or NAMES:
        module = import_module(f"benchmarks.{name}")
        print(f"\n## {name}: {module.__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            kept = asked.keep and name in ("scale", "growth")
            module.run(asked.keep.absolute() / name if kept else Path(folder))
