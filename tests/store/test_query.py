import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from cytoarchive import Archive, QueryError, StoreError
from cytoarchive.store.locks import locked


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{file}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "COPY (PIVOT cases ON diagnosis) TO '{file}'",
        "WITH a AS (COPY (SELECT 1) TO '{file}') FROM a",
        "FROM json_execute_serialized_sql(json_serialize_sql('SELECT 1'))",
        "SELECT 1; COPY (SELECT 1) TO '{file}'",
        "DELETE FROM stored.samples",
        "SET enable_external_access = true",
        "FROM read_csv('{root}/sheet.csv')",
        "FROM read_blob('{root}/archive/originals/*/*')",
        "SELECT nothing FROM cases",
        "SELEC 1",
        "",
    ],
)
def test_sql_neither_writes_nor_reads_outside(cohort, query):
    before = cohort.contents()
    file = next(cohort.archive.path.glob("events/*/*.parquet"))
    with pytest.raises(QueryError):
        cohort.archive.sql(query.format(file=file, root=cohort.root))
    assert cohort.contents() == before


def test_ordinary_queries(cohort):
    assert cohort.rows(
        "PIVOT cases ON diagnosis IN ('dim') USING count(*) GROUP BY specimen; -- é;"
    ) == [(None, 15)]
    assert cohort.one("SELECT 'copy; delete' AS copy") == "copy; delete"
    assert cohort.one("SELECT count(*), max(event) FROM sample_events('s03')") == (400, 399)
    assert cohort.one("SELECT count(*) FROM case_cohort WHERE age < ?", 4) == 4
    assert cohort.rows("EXPLAIN FROM events")


def test_a_copy_reads_its_own_files_and_plain_duckdb_opens_it(cohort, tmp_path):
    copy = shutil.copytree(cohort.archive.path, tmp_path / "it's [a] copy=1")
    assert Archive(copy).sql("SELECT count(*) n FROM events")["n"][0].as_py() == 12_000
    with duckdb.connect(copy / "catalog.duckdb", read_only=True) as db:
        assert db.sql("SELECT count(*) FROM cohort").fetchall() == [(30,)]
        db.execute("SET VARIABLE event_files = event_files(?)", [str(copy)])
        assert db.sql("SELECT count(CD19) FROM scaled_events").fetchall() == [(12_000,)]
    next(copy.glob("events/*/*.parquet")).unlink()
    with pytest.raises(QueryError, match="copy=1"):
        Archive(copy).sql("SELECT sum(CD19) FROM events")


def test_a_column_that_only_some_samples_have_is_kept(lab):
    lab.tube("a.fcs")
    lab.tube("b.fcs", names=["FSC-A", "SSC-A", "PE-A=CD3"])
    lab.archive.add(lab.drive)
    assert lab.one("SELECT count(*), count(CD3), count(CD19) FROM events") == (800, 400, 400)


def test_a_newer_format_is_refused_by_name(lab):
    lab.archive.annotate(lab.sheet("case_id", "a"))
    assert lab.rows("FROM events") == []
    with duckdb.connect(lab.archive.path / "catalog.duckdb") as db:
        db.execute("INSERT INTO stored.migrations VALUES (99, 'later')")
    with pytest.raises(StoreError, match="format 99"):
        lab.archive.info()


def test_a_folder_of_other_things_is_left_alone(lab):
    with pytest.raises(StoreError, match="holds something else"):
        Archive(lab.drive).add(lab.tube("a.fcs"))
    assert [path.name for path in lab.drive.iterdir()] == ["a.fcs"]


def test_a_wait_is_bounded(tmp_path):
    with (
        locked(tmp_path / "lock", exclusive=False, wait=1),
        pytest.raises(StoreError, match="busy"),
        locked(tmp_path / "lock", exclusive=True, wait=0.1),
    ):
        pass


def test_readers_and_writers_take_turns(lab):
    lab.archive.add(lab.tube("first.fcs"))
    tubes, counts, done = [lab.tube(f"{n}.fcs") for n in range(4)], [], threading.Event()

    def read():
        while not done.is_set():
            counts.append(lab.one("SELECT count(*), (SELECT count(*) FROM samples) FROM events"))

    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(read) for _ in range(3)]
        try:
            list(pool.map(lab.archive.add, tubes))
        finally:
            done.set()
        assert [reader.result() for reader in readers] == [None] * 3
    assert all(events == 400 * samples for events, samples in counts)
    assert lab.archive.info().samples == 5
