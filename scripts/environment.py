"""The checkout's virtual environment, made on first use. Needs only the standard library."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run(module: str, *arguments: str, extras: str = "") -> None:
    """Install the project with `extras` if that is not yet done, then run a module and exit."""
    wanted = (ROOT / "pyproject.toml").read_bytes()
    stamp = VENV / f"installed-{extras}"
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing cytoarchive into {VENV} ...", file=sys.stderr)
        if not PYTHON.exists():
            venv.create(VENV, with_pip=True)
        project = f"{ROOT}[{extras}]" if extras else str(ROOT)
        install = [str(PYTHON), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
        if failed := subprocess.call([*install, "-e", project]):
            sys.exit(failed)
        stamp.write_bytes(wanted)
    sys.exit(subprocess.call([str(PYTHON), "-m", module, *arguments]))
