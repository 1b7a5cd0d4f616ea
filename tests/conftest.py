import subprocess
import sys

import numpy as np
import pytest
from hypothesis import settings

from cytoarchive import Archive
from tests.fcs_bytes import floats

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=80)
settings.load_profile("seeded")

PANEL = ["FSC-A", "SSC-A", "FITC-A=CD19 FITC", "PE-A=CD10 PE", "APC-A=CD45 APC"]


class Lab:
    """A folder of made-up tubes, and an archive beside it."""

    def __init__(self, folder):
        self.root, self.drive, self.archive = folder, folder / "drive", Archive(folder / "archive")
        self._made = 0

    def events(self, level=0.0, n=400, channels=5):
        """Raw values, whose stains are 10^level times the usual."""
        self._made += 1
        noise = np.random.default_rng(self._made).normal(0, 0.15, (n, channels))
        return (10 ** (noise + np.r_[4.8, 4.5, [3 + level] * (channels - 2)])).astype("f4")

    def tube(self, name, level=0.0, *, n=400, names=PANEL, values=None, keywords=None, **options):
        values = self.events(level, n, len(names)) if values is None else values
        return self.file(f"drive/{name}", floats(values, names, keywords, **options))

    def file(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def sheet(self, *lines):
        return self.file("sheet.csv", "\n".join(lines) + "\n")

    def rows(self, query, *parameters):
        table = self.archive.sql(query, parameters or None)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def one(self, query, *parameters):
        [row] = self.rows(query, *parameters)
        return row[0] if len(row) == 1 else row

    def values(self, sample_id, *names, view="events"):
        table = self.archive.sql(f"FROM {view} WHERE sample_id = ? ORDER BY event", [sample_id])
        return np.column_stack([table[name].to_numpy() for name in names])

    def contents(self):
        files = (path for path in self.archive.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.archive.path)): path.read_bytes() for path in files}

    def run(self, *arguments):
        command = [sys.executable, "-m", "cytoarchive", *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=self.root, stdin=subprocess.DEVNULL
        )


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Thirty cases along one line of brightness: the lower half `dim`, the upper `bright`."""
    lab = Lab(tmp_path_factory.mktemp("cohort"))
    for n in range(30):
        lab.tube(f"s{n:02}.fcs", n / 20)
    rows = (f"s{n:02}.fcs,{'dim' if n < 15 else 'bright'},{n}" for n in range(30))
    lab.archive.add(lab.drive, cases=lab.sheet("file,diagnosis,age", *rows))
    return lab
