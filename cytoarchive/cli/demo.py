"""A tour on simulated data. Each step is a command that the user can type again."""

import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cytoarchive.cli import options as o
from cytoarchive.errors import InputError, reading

MARKER_FILE = ".cytoarchive-demo"
COHORT = """select diagnosis, count(*) as cases, round(median(age)) as median_age,
  round(median(svm_pct), 2) as median_blasts from case_cohort group by 1 order by 1"""
AGREEMENT = """select a.diagnosis, b.diagnosis as nearest_neighbour, count(*) as cases
  from neighbors n join cohort a using (sample_id) join cohort b on b.sample_id = n.neighbor_id
  where n.rank = 1 and n.population = 'all' group by all order by all"""


def demo(
    context: typer.Context,
    folder: Annotated[
        Path, o.argument("A new or empty folder.  [default: cytoarchive-demo]", "[DIR]")
    ] = Path("cytoarchive-demo"),
) -> None:
    """Simulate a study, archive it, search it and draw a map of its samples."""
    from cytoarchive.simulation.study import write_study

    with reading(folder):
        if any(folder.glob("*")) and not (folder / MARKER_FILE).exists():
            raise InputError("the folder holds other files; name a new or empty folder")
        print("Simulating the FINE paper's study: 31 B-ALL and 23 hematogone marrows.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MARKER_FILE).touch()
        study = write_study(folder)
    archive = folder / "archive"
    step = partial(_run_step, context)
    step("Add the files with their case sheet", "add", archive, study.tubes, "--cases", study.sheet)
    step("Import the blasts of the first cases", "gate", "import", archive, study.labels[0].parent)
    step(
        "Train a gate on them, and apply it to every case",
        "gate",
        "train",
        archive,
        "svm",
        "--labels",
        "blast",
    )
    training = shlex.split(
        "--label diagnosis --reference Hematogones --columns CD* --max-columns 7"
    )
    step("Train a CLASSIF1 classifier", "classif1", "train", archive, "pattern", *training)
    step(
        "Show the classifier", "classif1", "show", archive, "pattern", "-o", folder / "pattern.png"
    )
    step("Look up an unseen case, which is a B-ALL", "lookup", archive, study.unseen, "-k", 5)
    step("Search by phenotype", "find", archive, "CD19+ CD10- CD45low", "--min-percent", 20)
    step("Describe the cohort", "sql", archive, COHORT)
    step("Compare each case with its nearest neighbour", "sql", archive, AGREEMENT)
    step("Draw the map", "map", archive, "-o", folder / "map.png")
    step(
        "Write one case's report", "report", archive, "--case", "sim01", "-o", folder / "case.html"
    )
    serve = shlex.join([sys.executable, "-m", "cytoarchive", "serve", str(archive)])
    print(f"\n# For the web pages, run\n$ {serve}")


def _run_step(context: typer.Context, title: str, *arguments: object) -> None:
    words = [str(argument) for argument in arguments]
    shown = (f'"{word}"' if word.startswith("select") else shlex.quote(word) for word in words)
    print(f"\n# {title}\n$ cytoarchive {' '.join(shown)}", flush=True)
    if status := context.find_root().command.main(words, standalone_mode=False):
        raise SystemExit(status)
