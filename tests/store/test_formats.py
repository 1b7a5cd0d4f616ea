"""Archives of every format open whole. `tests/fixtures/make.py` simulated them."""

import shutil
from pathlib import Path

import duckdb
import pytest

from cytoarchive import StoreError
from cytoarchive.store import catalog

FIXTURES = Path(__file__).parents[1] / "fixtures"
RESULTS = "SELECT sample_id, diagnosis, age, COLUMNS('_pct$'), pattern FROM cohort ORDER BY 1"


def unpacked(lab, number):
    shutil.unpack_archive(FIXTURES / f"format-{number}.tar.xz", lab.archive.path, filter="data")
    return str(lab.archive.path / "catalog.duckdb")


@pytest.mark.parametrize("number", range(1, catalog.FORMAT + 1))
def test_each_format_opens_whole(lab, number):
    with duckdb.connect(unpacked(lab, number), read_only=True) as db:
        before = db.execute(RESULTS).fetchall()
    assert lab.rows(RESULTS) == before and len(before) == 20
    assert lab.archive.info().format == catalog.FORMAT and lab.archive.verify().faults == []
    assert lab.one("SELECT count(*) FROM events") == 4000
    assert lab.archive.similar("s1").neighbors[0].diagnosis == "Hematogones"
    lab.archive.reindex()
    assert lab.rows(RESULTS) == before and lab.archive.verify().faults == []


def test_a_failed_migration_leaves_the_old_format(lab, monkeypatch):
    path = unpacked(lab, 1)
    broken = lab.file("002.sql", catalog.MIGRATIONS[1].read_text() + "SELECT error('cut off');")
    with monkeypatch.context() as patched, pytest.raises(duckdb.Error, match="cut off"):
        patched.setattr(catalog, "MIGRATIONS", [catalog.MIGRATIONS[0], broken])
        lab.archive.info()
    with duckdb.connect(path, read_only=True) as db:
        assert db.execute("SELECT version FROM stored.migrations").fetchall() == [(1,)]
    assert lab.archive.verify().faults == []


def test_a_newer_format_is_refused_by_name(lab):
    with duckdb.connect(unpacked(lab, catalog.FORMAT)) as db:
        db.execute("INSERT INTO stored.migrations VALUES (99, 'future')")
    with pytest.raises(StoreError, match="it has format 99"):
        lab.archive.info()
