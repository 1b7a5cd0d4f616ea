"""The Python interface raises the errors that it documents, serves, and imports little."""

import json
import re
import signal
import subprocess
import sys
from operator import attrgetter

import httpx
import pytest

import cytoarchive
from cytoarchive import Archive, InputError, QueryError, StoreError

BAD_SQL = {"where": "no_such_column"}
POLYGON = [(0, 0), (1, 0), (1, 1)]
MISTAKES = [
    (InputError, "markers", [], {"samples": "nobody"}),
    (QueryError, "markers", [], BAD_SQL),
    (InputError, "set_markers", [{"no label": "CD3"}], {}),
    (InputError, "correct", [], {"role": "beads"}),
    (QueryError, "correct", [], {"role": "beads"} | BAD_SQL),
    (InputError, "reindex", [], {"bandwidth": 11}),
    (InputError, "backup", ["drive"], {}),
    (InputError, "export", ["out"], {"columns": "nothing"}),
    (InputError, "export", ["out"], {"population": "nothing"}),
    (InputError, "remove", [], {"patients": "nobody"}),
    (InputError, "lookup", ["nothing.fcs"], {}),
    (QueryError, "lookup", ["drive/s01.fcs"], BAD_SQL),
    (InputError, "similar", ["s01"], {"population": "nothing"}),
    (QueryError, "similar", ["s01"], BAD_SQL),
    (InputError, "find", ["CD999+"], {}),
    (QueryError, "find", ["CD19+"], BAD_SQL),
    (InputError, "set_thresholds", [{"CD19": "high"}], {}),
    (InputError, "evaluate", ["nothing"], {}),
    (InputError, "map_points", [], {"color": "nothing"}),
    (InputError, "map", [], {"where": "false"}),
    (QueryError, "sql", ["delete from cases"], {}),
    (InputError, "report", ["summary"], {"parameters": {"nothing": 1}}),
    (QueryError, "report", [], BAD_SQL),
    (InputError, "dots", ["nobody"], {}),
    (InputError, "serve", [], {"max_rows": 0}),
    (InputError, "serve", [], {"tokens": "nothing.toml"}),
    (InputError, "gates.import_", ["nothing.csv"], {}),
    (InputError, "gates.define", ["CD19", "CD10 > 1"], {}),
    (InputError, "gates.define", ["a", "CD10 > 1"], {"parent": "nothing"}),
    (QueryError, "gates.define", ["a", "CD10 >"], {}),
    (InputError, "gates.draw", ["a", ("CD10", "CD19"), POLYGON[:2]], {}),
    (QueryError, "gates.draw", ["a", ("CD10", "CD999"), POLYGON], {}),
    (InputError, "gates.train", ["a"], {"labels": "nothing"}),
    (InputError, "gates.evaluate", [], {"labels": "nothing"}),
    (InputError, "gates.export", ["nothing", "a.json"], {}),
    (InputError, "gates.drop", ["nothing"], {}),
    (InputError, "gates.index", ["nothing"], {}),
    (InputError, "gates.set_limits", [], {"detection": 9, "quantification": 8}),
    (InputError, "classif1.train", ["a"], {"label": "diagnosis", "reference": "nothing"}),
    (QueryError, "classif1.train", ["a"], {"label": "diagnosis", "reference": "dim"} | BAD_SQL),
    (InputError, "classif1.show", ["nothing"], {}),
    (InputError, "classif1.plot", ["nothing"], {}),
    (InputError, "classif1.export", ["nothing", "a.json"], {}),
    (InputError, "classif1.import_", ["nothing.json"], {}),
    (InputError, "classif1.compare", ["nothing", "nothing.json"], {}),
    (InputError, "classif1.drop", ["nothing"], {}),
    (InputError, "batch.show", ["nothing"], {}),
    (InputError, "batch.correct", ["diagnosis"], {}),
    (QueryError, "batch.correct", ["age"], {"reference": "no_such_column"}),
]
IN_A_SCRIPT = "archive.serve(port=0, max_rows=1)"
IN_A_NOTEBOOK = f"""
async def cell():
    {IN_A_SCRIPT}
asyncio.new_event_loop().run_until_complete(cell())
"""


@pytest.mark.parametrize(("error", "name", "arguments", "options"), MISTAKES)
def test_a_mistake_raises_a_documented_error(cohort, monkeypatch, error, name, arguments, options):
    monkeypatch.chdir(cohort.root)
    method = attrgetter(name)(cohort.archive)
    with pytest.raises(error):
        method(*arguments, **options)
    assert re.search(rf"^ *{error.__name__}$", method.__doc__, re.M)


def test_a_missing_archive_is_refused_at_the_first_call(tmp_path):
    archive = Archive(tmp_path / "nothing")
    with pytest.raises(StoreError, match="no such folder"):
        archive.info()


@pytest.mark.skipif(sys.platform == "win32", reason="A process cannot be sent Ctrl-C there.")
@pytest.mark.parametrize("code", [IN_A_SCRIPT, IN_A_NOTEBOOK], ids=["script", "notebook"])
def test_serve_prints_its_addresses_and_stops_when_interrupted(cohort, code):
    start = (
        "import asyncio, signal, sys, cytoarchive\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "archive = cytoarchive.Archive(sys.argv[1])\n"
    )
    command = [sys.executable, "-c", start + code, cohort.archive.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, token = process.stdout.readline().strip().split("/?token=")
            assert process.stdout.readline().startswith("Read-only, for viewers: http")
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as http:
                assert http.get("/api/info").json()["samples"] == 30
                refusal = http.post("/api/sql", json={"query": "from samples"})
            assert "over the limit of 1 rows" in refusal.text
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        finally:
            process.kill()


def test_gate_index_builds_the_index_before_any_search(lab):
    lab.archive.add([lab.tube(f"{name}.fcs") for name in "abc"])
    lab.archive.gates.define("b_cells", "CD19 > 500")
    query = "select count(*) from indexes where population <> 'all'"
    assert lab.one(query) == 0
    done = lab.run("gate", "index", "archive", "b_cells", "--format", "json")
    assert done.returncode == 0 and len(json.loads(done.stdout)) == 3
    assert lab.one(query) == 1
    refused = lab.run("gate", "index", "archive", "b_cell")
    assert refused.returncode and "did you mean b_cells?" in refused.stderr


def test_names_are_imported_on_first_use():
    code = "import sys, cytoarchive; print(*sys.modules); cytoarchive.Archive; print(*sys.modules)"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    at_first, later = (set(line.split()) for line in lines)
    assert not at_first & {"numpy", "duckdb", "cytoarchive.archive"}
    assert not later & {"pandas", "matplotlib", "sklearn", "fastapi", "numba"}
    assert all(getattr(cytoarchive, name).__name__ == name for name in cytoarchive.__all__)
    assert set(cytoarchive.__all__) <= set(dir(cytoarchive))
