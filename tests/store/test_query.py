import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from cytoarchive import Archive, QueryError, StoreError
from cytoarchive.store.locks import locked
from cytoarchive.store.query import statements
from cytoarchive.store.references import references
from cytoarchive.store.store import Store


@pytest.mark.parametrize(
    "query",
    [
        "COPY (SELECT 1) TO '{file}'",
        "EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'",
        "COPY (PIVOT cases ON diagnosis) TO '{file}'",
        "WITH a AS (COPY (SELECT 1) TO '{file}') FROM a",
        "FROM json_execute_serialized_sql(json_serialize_sql('SELECT 1'))",
        "FROM query('SELECT 1')",
        "FROM system.main.\"QUERY\" /* a */ ('SELECT 1')",
        "PIVOT (FROM query -- a\n('SELECT 1 AS x')) ON x",
        "PIVOT (FROM query\u200b('SELECT 1 AS x')) ON x",
        "WITH a AS (COPY (SELECT 1) TO '{file}') PIVOT cases ON diagnosis",
        "FROM (WITH a AS (COPY (SELECT 1) TO '{file}') FROM a)",
        "WITH a AS (DELETE FROM stored.samples RETURNING *) FROM a",
        "/* a */ EXPLAIN ANALYZE WITH a AS (COPY (SELECT 1) TO '{file}') FROM a",
        "FROM enable_logging(storage = 'file', storage_path = '{root}/archive/events/log')",
        "SELECT 1; SELECT 2",
        "PIVOT cases ON diagnosis; SELECT 2",
        "EXPLAIN",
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


@pytest.mark.parametrize(
    "query, answer",
    [
        ("-- my query (v2)\nselect 1", 1),
        ("SELECT 'query(x) serialized_sql' AS query -- the end", "query(x) serialized_sql"),
        ("-- my query (v2)\nPIVOT (SELECT 'n' AS x FROM cases) ON x;", 30),
        ("SELECT count(*) FROM 'cases'", 30),
        ('SELECT count(*) FROM memory."STORED".Samples', 30),
        ("SELECT sum(count) FROM histogram(cases, age)", 30),
        ("SELECT sum(count) FROM histogram('stored.cases', age)", 30),
        ("SELECT sum(count) FROM histogram('ca' || 'ses', age)", 30),
        ("SELECT sum(count) FROM histogram(col_name := age, source := cases)", 30),
        ("SELECT max(count) FROM (SUMMARIZE cases)", 30),
        ("SELECT count(*) > 5 FROM (SHOW events)", True),
        ("WITH RECURSIVE t(n) AS (SELECT 1 UNION SELECT n FROM t) SELECT count(*) FROM t", 1),
        ("SELECT " + " + ".join(["1"] * 400) + " + count(*) FROM cases", 430),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_query_is_read_as_duckdb_reads_it(cohort, query, answer):
    assert cohort.one(query) == answer


def test_a_query_on_the_command_line_may_start_with_a_comment(cohort):
    query = "-- my query (v2)\nselect 7 as n where 1 = 1"
    shown = cohort.run("sql", cohort.archive.path, query, "--format", "csv")
    assert shown.stdout.split() == ["n", "7"]


def references_in(cohort, query):
    with Store(cohort.archive.path).reading() as db:
        return references(db, query)


def test_references_follow_views_and_ignore_comments_and_aliases(cohort):
    query = "SELECT 1 AS events FROM Cohort WHERE age = 'it''s' -- neighbors 'x'"
    found = references_in(cohort, query)
    assert {"cohort", "samples"} <= found.views and not {"events", "neighbors"} & found.views
    assert {"cases", "samples"} <= found.tables and "members" not in found.tables
    assert found.strings == {"it's"} and not found.reads_events
    assert references_in(cohort, "-- why\nEXPLAIN FROM sample_events('s01')").reads_events
    assert references_in(cohort, "SELECT 'cases'").tables == set()


def test_references_of_a_statement_without_a_syntax_tree(cohort):
    query = "PIVOT (FROM neighbors WHERE population IN ('it''s', $$B cells$$, E'\\x41')) ON rank"
    found = references_in(cohort, query)
    assert "neighbors" in found.views and found.strings == {"it's", "B cells", "A"}


def test_a_script_is_split_at_semicolons_outside_strings_and_comments():
    script = "-- é; a\nSELECT ';é' -- b\n;; /* c */ FROM t; -- d"
    assert statements(script) == ["-- é; a\nSELECT ';é'", "/* c */ FROM t"]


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
    with pytest.raises(StoreError, match="holds something other than"):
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
