import json
from pathlib import Path

import pytest

from cytoarchive.cli.app import app


def test_the_demo(lab):
    done = lab.run("demo")
    assert done.returncode == 0, done.stderr
    assert "54 added" in done.stdout and "Hematogones" in done.stdout
    assert (lab.root / "cytoarchive-demo" / "map.png").read_bytes().startswith(b"\x89PNG")


def test_json_and_csv(cohort):
    found = json.loads(cohort.run("similar", "archive", "s00", "-k", 2, "--format", "json").stdout)
    assert {"rank", "sample_id", "case_id", "diagnosis", "divergence"} <= set(found["neighbors"][1])
    assert found["diagnoses"][0] == {"diagnosis": "dim", "probability": pytest.approx(1, abs=0.05)}
    assert found["warnings"] == []
    query = "SELECT '=1+1' AS a, 'nan'::DOUBLE AS b, DATE '2024-01-31' AS c, 1.5 AS d"
    assert json.loads(cohort.run("sql", "archive", query, "--format", "json").stdout) == [
        {"a": "=1+1", "b": None, "c": "2024-01-31", "d": 1.5}
    ]
    assert (
        cohort.run("sql", "archive", query, "--format", "csv").stdout
        == "a,b,c,d\n'=1+1,nan,2024-01-31,1.5\n"
    )


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["add", "archive", "bad.fcs"], "bad.fcs: not an FCS file"),
        (["add", "archive", "gone.fcs"], "gone.fcs: no such file"),
        (["lookup", "archive", "bad.fcs"], "bad.fcs: not an FCS file"),
        (["similar", "archive", "s3"], "no sample or case 's3'"),
        (["sql", "archive", "SELECT x FROM cases"], '"x" not found'),
        (["info", "nowhere"], "nowhere: not an archive"),
        (["map", "archive", "-o", "m.png", "--color", "agee"], "did you mean age?"),
    ],
)
def test_bad_input_gets_one_message(cohort, arguments, cause):
    cohort.file("bad.fcs", "Dear colleague")
    done = cohort.run(*arguments)
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("command", ["info", "markers"])
def test_tables(cohort, command):
    assert "CD45" in cohort.run(command, "archive").stdout


def test_every_command_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "commands.md").read_text(encoding="utf-8")
    for command in app.registered_commands:
        assert f"cytoarchive {command.callback.__name__}" in manual
    for group in app.registered_groups:
        for command in group.typer_instance.registered_commands:
            assert f"cytoarchive {group.name} {command.name or command.callback.__name__}" in manual
