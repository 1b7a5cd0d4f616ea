"""The real data, which is kept outside the repository."""

import csv
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="../shared/data is absent")


def rows(name):
    if not DATA.is_dir():
        return []
    with (DATA / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
