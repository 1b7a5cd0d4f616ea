"""Gates' results are kept beside the events, and every reader gives them exactly."""

import os
import shutil
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest

from cytoarchive import Archive, QueryError, StoreError
from cytoarchive.preprocess import raw
from cytoarchive.store.memberships import MembershipFile
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.store import Store
from tests.conftest import Lab

QUICK = {"gammas": [0.2], "costs": [4]}
FIXTURES = Path(__file__).parents[1] / "fixtures"
N_EVENTS = 1003  # It fills neither the last byte of a string of bits nor the last chunk.


def import_labels(lab, sample_id, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [",".join("" if cell is None else str(cell) for cell in row) for row in rows]
    text = "\n".join([",".join(["event", *columns]), *(f"{n},{x}" for n, x in enumerate(lines))])
    lab.archive.gates.import_(lab.file(f"labels/{sample_id}.csv", text))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(raw, "CHUNK_VALUES", 1500)
        return add_gated_samples(Lab(tmp_path_factory.mktemp("gated")))


@pytest.fixture
def gated(original, lab):
    shutil.copytree(original.archive.path, lab.archive.path)
    lab.expected = original.expected
    return lab


def add_gated_samples(lab):
    """Samples `a` and `b` have labels, `c` has none, and `t` has another panel."""
    lab.expected, labels = {}, {}
    for number, name in enumerate("abc"):
        rng, values = np.random.default_rng(number), lab.events(-0.7, N_EVENTS)
        values[:, 2:4] = values[:, 2:4].clip(130, 300)  # So the SVM makes no error.
        blast = rng.random(N_EVENTS) < 0.3
        values[blast, 2:4] *= 60
        lab.tube(f"{name}.fcs", values=values)
        labels[name] = {
            "blast": [None if rng.random() < 0.1 else int(inside) for inside in blast],
            "kind": rng.choice(np.array(["T cell", "B's", None]), N_EVENTS).tolist(),
        }
        lab.expected[name] = {
            "bright": (values[:, 4] > 200).tolist(),
            "svm": (blast & (values[:, 4] > 200)).tolist(),
        } | (labels[name] if name != "c" else dict.fromkeys(labels[name], [None] * N_EVENTS))
    lab.tube("t.fcs", names=["FSC-A", "SSC-A", "PE-A=CD3"], n=50)
    lab.expected["t"] = dict.fromkeys(lab.expected["a"], [None] * 50)
    lab.archive.add(lab.drive)
    for name in "ab":
        import_labels(lab, name, **labels[name])
    lab.archive.gates.define("bright", "CD45 > 200")
    lab.archive.gates.train(
        "svm", labels="blast", parent="bright", channels=["CD19", "CD10"], **QUICK
    )
    return lab


def stored_files(lab, kind):
    paths = lab.archive.path.glob(f"{kind}/*/*")
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


def stored_file(lab, sample_id, kind):
    query = """SELECT events_file, file FROM stored.samples JOIN stored.derived USING (key)
        LEFT JOIN stored.memberships USING (key) WHERE sample_id = ?"""
    return lab.archive.path / lab.one(query, sample_id)[kind == "memberships"]


def test_every_view_gives_each_gate_exactly(gated):
    assert pq.ParquetFile(stored_file(gated, "a", "events")).num_row_groups > 2
    for name, expected in gated.expected.items():
        for source in ("events", "scaled_events", f"sample_events('{name}')"):
            rows = f"FROM {source} WHERE sample_id = '{name}' ORDER BY event"
            assert gated.archive.sql(rows).select(list(expected)).to_pydict() == expected
            if name == "a":
                for column, values in expected.items():
                    assert gated.archive.sql(f"SELECT {column} {rows}")[0].to_pylist() == values


def test_decision_values_keep_every_bit(gated):
    stored = MembershipFile(stored_file(gated, "c", "memberships"), N_EVENTS).result("svm").decision
    for view in ("events", "scaled_events"):
        np.testing.assert_array_equal(gated.values("c", "svm_decision", view=view)[:, 0], stored)
    assert np.isfinite(stored).tolist() == gated.expected["c"]["bright"]
    assert (stored > 0).tolist() == gated.expected["c"]["svm"]
    assert gated.one("SELECT count(*) FROM events WHERE isnan(svm_decision)") == 0


def test_find_plots_and_exports_give_the_same_events(gated):
    expected, values = gated.expected["a"], gated.values("a", "CD19")[:, 0]
    blast, svm = (np.array(expected[name]) == 1 for name in ("blast", "svm"))
    t_cell = np.array(expected["kind"]) == "T cell"
    for phenotype, of, inside, total in (
        ("blast", None, blast, N_EVENTS),
        ("svm CD19>12000", None, svm & (values > 12000), N_EVENTS),
        ("blast-", "kind_T cell", ~blast & t_cell, t_cell.sum()),
    ):
        hits = {hit.sample_id: hit for hit in gated.archive.find(phenotype, of=of).hits}
        assert (hits["a"].count, hits["a"].denominator_count) == (inside.sum(), total)

    dots = gated.archive.dots("a")
    for population, inside in {"blast": blast, "svm": svm, "kind_T cell": t_cell}.items():
        np.testing.assert_array_equal(dots.populations[population], dots.values[:, inside])

    gated.archive.export(gated.root / "out", format="parquet", samples=["a"], identified=True)
    [file] = (gated.root / "out").rglob("*.parquet")
    exported = pq.read_table(file)
    assert exported.select(list(expected)).to_pydict() == expected
    decisions = gated.values("a", "svm_decision")[:, 0]
    np.testing.assert_array_equal(exported["svm_decision"].to_numpy(), decisions)


def test_only_what_is_stale_is_built_again(gated):
    events, sketches = stored_files(gated, "events"), stored_files(gated, "sketches")
    memberships = stored_files(gated, "memberships")
    report = gated.archive.gates.define("dim", "CD45 < 200", samples=["c"])
    assert [outcome.sample_id for outcome in report.outcomes] == ["c"]
    assert len(stored_files(gated, "memberships").items() - memberships.items()) == 1
    assert gated.archive.gates.define("bright", "CD45 > 200").outcomes == []
    assert len(gated.archive.gates.drop("kind").outcomes) == 2
    assert (stored_files(gated, "events"), stored_files(gated, "sketches")) == (events, sketches)

    report = gated.archive.set_markers({"CD3": "CD5"})
    assert [outcome.sample_id for outcome in report.outcomes] == ["t"]
    assert len(stored_files(gated, "events").items() - events.items()) == 1
    assert gated.one("SELECT version FROM gates") == 1


def test_an_experts_debris_replaces_the_rules_until_it_is_dropped(lab):
    values = lab.events(n=2000)
    values[:300, :2] /= 30
    lab.archive.add(lab.tube("a.fcs", values=values), lab.tube("b.fcs", values=values[::-1]))
    lab.archive.gates.define("cells", "NOT debris")
    query = "SELECT debris, cells FROM events ORDER BY sample_id, event"
    by_rule = lab.rows(query)
    assert 250 < sum(debris for debris, _ in by_rule[:2000]) < 350

    import_labels(lab, "a", debris=[None, 1] + [0] * 1998)
    by_expert = [(None, False), (True, False)] + [(False, True)] * 1998
    assert lab.rows(query) == by_expert + by_rule[2000:]
    assert lab.rows("SELECT debris, cells FROM sample_events('a')") == by_expert
    assert lab.archive.find("debris CD19>0", min_percent=0).hits[-1].count == 1
    assert lab.archive.dots("a").populations["debris"].shape[1] == 1
    lab.archive.gates.drop("debris")
    assert lab.rows(query) == by_rule and lab.archive.verify().faults == []


def test_a_sample_without_events_has_gates_without_events(gated):
    gated.archive.add(gated.tube("empty.fcs", values=np.empty((0, 5), "f4")))
    assert gated.one("SELECT count(bright), count(svm) FROM sample_events('empty')") == (0, 0)
    assert gated.one("SELECT bright_pct FROM cohort WHERE sample_id = 'empty'") is None
    assert gated.one("SELECT count(bright) FROM events") == 3 * N_EVENTS
    assert gated.archive.verify().faults == []


@pytest.mark.parametrize("format", [1, 2])
def test_an_older_archive_keeps_its_columns_through_changes(lab, format):
    shutil.unpack_archive(FIXTURES / f"format-{format}.tar.xz", lab.archive.path, filter="data")
    columns = "event, CD45, blast, svm, svm_decision"
    files = str(lab.archive.path / "events/*/*.parquet")
    with duckdb.connect() as db:
        written = db.execute(f"SELECT {columns} FROM read_parquet(?) ORDER BY ALL", [files])
        expected = [pytest.approx(row, abs=1e-3) for row in written.fetchall()]
    query, gates = f"SELECT {columns} FROM events ORDER BY ALL", lab.archive.gates
    assert lab.rows(query) == expected
    gates.define("dim", "CD45 <= 10000", samples=["s1"])
    assert lab.rows(query) == expected
    assert lab.one("SELECT count(dim), count_if(dim = bright) FROM events") == (200, 0)
    in_svm = dict(lab.rows("SELECT sample_id, count FROM populations WHERE population = 'svm'"))
    assert {h.sample_id: h.count for h in lab.archive.find("svm", min_percent=0).hits} == in_svm
    gates.drop("bright")
    assert lab.rows(query) == expected
    assert "bright" not in lab.archive.sql("FROM sample_events('s2')").column_names
    gates.define("bright", "CD45 > 0", samples=["s1"])
    assert lab.one("SELECT count(bright) FROM events") == 200
    assert lab.archive.verify().faults == []


def test_a_query_opens_only_the_files_that_it_needs(gated):
    for kind in ("memberships", "events"):
        stored_file(gated, "b", kind).write_bytes(b"not Parquet")
        for source in ("events", "scaled_events", "sample_events('c')"):
            query = f"SELECT count_if(svm) FROM {source} WHERE sample_id = 'c'"
            assert gated.one(query) == sum(gated.expected["c"]["svm"])
        if kind == "memberships":
            assert gated.one("SELECT count(CD45) FROM events") == 3 * N_EVENTS
        query = "SELECT count(CD45) FROM events JOIN samples USING (sample_id) WHERE case_id = 'c'"
        assert gated.one(query) == N_EVENTS
        for source in ("events", "scaled_events"):
            query = f"""SELECT count(*) FROM {source} JOIN cohort c USING (sample_id)
                WHERE svm AND c.case_id LIKE 'c%'"""
            assert gated.one(query) == sum(gated.expected["c"]["svm"])
        with pytest.raises(QueryError):
            gated.one("SELECT count_if(svm) FROM events")


@pytest.mark.parametrize(
    "rest",
    [
        "events JOIN cohort USING (sample_id) WHERE case_id IN ('a', 't') AND bright",
        "samples s JOIN events e USING (sample_id) WHERE s.n_events > 50 AND e.sample_id <> 'a'",
        "events JOIN cohort USING (sample_id) WHERE case_id = 'a' OR bright",
        "events JOIN cohort USING (sample_id) WHERE case_id = 'nobody'",
        "events JOIN cohort USING (sample_id) WHERE diagnosis IS NULL",
        "events JOIN cohort bright USING (sample_id) WHERE bright IS NULL",
        "events LEFT JOIN cohort USING (sample_id) WHERE case_id IS NULL",
        "events JOIN cohort USING (sample_id) WHERE case_id = 'a' AND (SELECT count(*) FROM events"
        f" WHERE bright IS NOT NULL) > {N_EVENTS}",
        "events JOIN cohort USING (sample_id) WHERE case_id = 'a'"
        " UNION ALL SELECT count(*), count(bright) FROM events",
    ],
)
def test_selecting_the_joined_samples_first_changes_no_result(original, rest):
    query = f"SELECT count(*), count(bright) FROM {rest}"
    assert original.rows(query) == original.rows(f"FROM ({query})")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(e['bri' || 'ght']) FROM events e",
        "SELECT count(events['bri' || 'ght']) FROM main.Events",
        "SELECT count(e.struct_extract('bri' || 'ght')) FROM scaled_events e",
        "SELECT count(COLUMNS('^bri')) FROM events",
        "SELECT count(#10) FROM events",
        "SELECT count(j) FROM events t(a, b, c, d, e, f, g, h, i, j)",
        "SELECT count(BRIGHT.hash()) FILTER (BRIGHT.hash() <> hash(NULL)) FROM events",
        "SELECT count(*) FROM events JOIN (VALUES (true), (false)) t(bright) USING (bright)",
    ],
)
def test_a_gate_is_read_however_a_query_reaches_it(original, query):
    assert original.one(query) == 3 * N_EVENTS


def test_the_first_rows_need_only_the_first_samples(gated):
    for rest, n_rows in {
        "LIMIT 1500": 1500,
        "LIMIT 9999": 3 * N_EVENTS + 50,
        "LIMIT 500 OFFSET 2000": 500,
        "LIMIT 100%": 3 * N_EVENTS + 50,
        "WHERE sample_id = 't' LIMIT 5": 5,
        "WHERE svm LIMIT 300": 300,
    }.items():
        assert len(gated.archive.sql(f"FROM events {rest}")) == n_rows
    for query in ("DISTINCT sample_id FROM events", "sample_id FROM events GROUP BY ALL"):
        assert len(gated.archive.sql(f"SELECT {query} LIMIT 5")) == 4
    [first] = {row[0] for row in gated.rows("FROM events LIMIT 5")}
    for other in {"a", "b", "c"} - {first}:
        stored_file(gated, other, "memberships").unlink()
    assert len(gated.rows("FROM scaled_events LIMIT 5")) == 5


def test_a_query_on_events_copies_no_large_table(gated):
    with sandbox(Store(gated.archive.path), "FROM scaled_events") as db:
        assert db.sql("SELECT count(*) FROM stored.members").fetchall() == [(0,)]


def test_a_name_with_brackets_is_no_pattern(gated):
    bracketed = Archive(shutil.copytree(gated.archive.path, gated.root / "lab[2]"))
    decoy = shutil.copytree(gated.archive.path, gated.root / "lab2")
    for file in decoy.rglob("*.parquet"):
        file.write_bytes(b"not Parquet")
    for source in ("events", "scaled_events", "sample_events('a')"):
        query = f"FROM {source} ORDER BY sample_id, event"
        assert bracketed.sql(query) == gated.archive.sql(query)
    for phenotype in ("CD19+", "svm CD19+"):
        assert bracketed.find(phenotype).hits == gated.archive.find(phenotype).hits != []
    assert bracketed.dots("a").counts == gated.archive.dots("a").counts
    assert len(bracketed.export(gated.root / "out").outcomes) == 4
    bracketed.backup(gated.root / "copy[1]")
    assert Archive(gated.root / "copy[1]").verify().faults == bracketed.verify().faults == []


def test_backup_verify_and_reindex_cover_the_memberships(gated):
    query, file = "FROM events ORDER BY sample_id, event", stored_file(gated, "a", "memberships")
    before = gated.archive.sql(query)
    gated.archive.backup(gated.root / "copy")
    assert Archive(gated.root / "copy").sql(query) == before
    file.write_bytes(file.read_bytes()[::-1])
    [fault] = gated.archive.verify().faults
    assert file.name in str(fault)
    gated.archive.reindex()
    assert gated.archive.verify().faults == [] and gated.archive.sql(query) == before
    gated.archive.remove(samples=["a"])
    assert not file.exists()


def test_a_read_only_archive_is_exported_and_backed_up_unchanged(gated, monkeypatch):
    def access(path, mode):
        return not (mode == os.W_OK and Path(path).is_relative_to(gated.archive.path))

    monkeypatch.setattr(os, "access", access)  # No permission stops an administrator.
    before = gated.contents()
    assert len(gated.archive.export(gated.root / "out").outcomes) == 4
    gated.archive.gates.export("svm", gated.root / "svm.json")
    gated.archive.backup(gated.root / "copy")
    with pytest.raises(StoreError, match="svm has no search index yet, and .* is read-only"):
        gated.archive.similar("a", population="svm")
    assert gated.contents() == before
    assert Archive(gated.root / "copy").verify().faults == []
