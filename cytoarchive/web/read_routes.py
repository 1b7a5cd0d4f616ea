"""The routes that change nothing."""

import io
import tempfile
from collections import Counter
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from cytoarchive.errors import CytoarchiveError
from cytoarchive.formats.rows import write_csv
from cytoarchive.reports.matches import matches_as_dict
from cytoarchive.results import Found, Matches
from cytoarchive.store.query import bounded
from cytoarchive.store.sql import SCHEMA
from cytoarchive.web.display import map_display, matches_display
from cytoarchive.web.service import CurrentCaller, answer, download
from cytoarchive.web.uploads import Uploads

router = APIRouter(prefix="/api")

MAX_NEIGHBORS = 1000
MAX_TUBES = 50
CASES_PER_PAGE = 100
MEDIA_TYPES = {
    "html": "text/html",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
SEARCHABLE_POPULATIONS = """
    SELECT population::VARCHAR FROM populations WHERE source <> 'rule' AND count > 0
    UNION SELECT population::VARCHAR FROM indexes ORDER BY 1
"""
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Value = Text | bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | None


class Strict(BaseModel, extra="forbid"):
    """A request's body. An unknown field is refused, since it may be a misspelling."""


class SqlBody(Strict):
    query: Text
    parameters: list[Value] | dict[Text, Value] | None = None
    format: Literal["json", "table", "csv"] = Field(
        "json", description="`json` is a list of objects; `table` has `columns` and `rows`."
    )


class ReportBody(Strict):
    name: Text | None = None
    case: Text | None = None
    where: Text | None = None
    parameters: dict[Text, Value] = {}
    neighbors: bool = Field(True, description="Whether a case's report lists its nearest cases.")
    format: Literal["json", "html", "csv", "about.csv", "xlsx"] = "json"


@dataclass(frozen=True)
class MatchesAnswer(Matches):
    """A search's result. `display` is what the pages need to draw it, and is sent on request."""

    figure: SkipJsonSchema[None] = None
    display: dict[str, Any] | None = None


@router.get("/info")
def info(caller: CurrentCaller) -> Response:
    """What the archive holds, and the user who sent the request."""
    archive = caller.archive()
    populations = archive.sql(SEARCHABLE_POPULATIONS)[0].to_pylist()
    about = {
        "archive": archive.path.name,
        "user": caller.user.name,
        "may_write": caller.user.may_write,
    }
    return answer(asdict(archive.info()) | about | {"populations": populations})


@router.post("/lookup", response_model=MatchesAnswer)
def lookup(
    caller: CurrentCaller,
    files: Annotated[list[UploadFile], File(max_length=MAX_TUBES)],
    k: Annotated[int, Form(ge=1, le=MAX_NEIGHBORS)] = 10,
    where: Annotated[Text | None, Form()] = None,
    population: Annotated[Text, Form()] = "all",
    exact: Annotated[bool, Form()] = False,
    batch: Annotated[Text | None, Form()] = None,
    transform: Annotated[Text | None, Form()] = None,
    dots: Annotated[bool, Form()] = False,
    display: Annotated[bool, Form()] = False,
) -> Response:
    """The nearest cases to the tubes of one new case. Nothing is stored."""
    options: dict[str, Any] = {"where": where, "population": population, "batch": batch}
    options["transform"] = transform
    with closing(Uploads(caller.service.folder)) as uploads:
        try:
            paths = [*map(uploads.save, files)]
            found = caller.archive().lookup(paths, k=k, exact=exact, dots=dots, **options)
        except CytoarchiveError as error:
            raise type(error)(uploads.shown(str(error))) from None
    return _answer_matches(_with_uploaded_names(found, uploads), display)


@router.get("/similar", response_model=MatchesAnswer)
def similar(
    caller: CurrentCaller,
    id: Text,
    case: bool = False,
    k: Annotated[int, Query(ge=1, le=MAX_NEIGHBORS)] = 10,
    where: Text | None = None,
    population: Text = "all",
    exact: bool = False,
    display: bool = False,
) -> Response:
    """The nearest cases to an archived sample or case."""
    options: dict[str, Any] = {"where": where or None, "population": population, "exact": exact}
    return _answer_matches(caller.archive().similar(id, case=case, k=k, **options), display)


@router.get("/find", response_model=Found)
def find(
    caller: CurrentCaller,
    phenotype: Text,
    min_percent: Annotated[float, Query(ge=0, le=100)] = 1,
    of: Text | None = None,
    where: Text | None = None,
) -> Response:
    """The samples with a population of some phenotype."""
    found = caller.archive().find(phenotype, min_percent=min_percent, of=of, where=where or None)
    return answer(asdict(found))


@router.post("/sql")
def sql(caller: CurrentCaller, body: SqlBody) -> Response:
    """Run one query that only reads. A result over the limits is refused, never shortened."""
    archive = caller.archive()
    with archive.sql_rows(body.query, body.parameters) as (names, found):
        rows = bounded(found, caller.service.limits)
    if body.format == "table":
        return answer({"columns": names, "rows": rows})
    if body.format == "json":
        return answer([dict(zip(names, row, strict=True)) for row in rows])
    archive.record_download("csv", f"{body.query} {body.parameters or ''}".strip())
    write_csv(text := io.StringIO(), names, rows)
    return download(text.getvalue().encode(), "query.csv", MEDIA_TYPES["csv"])


@router.get("/schema")
def schema(caller: CurrentCaller) -> Response:
    """Each view's columns and their types."""
    return answer(caller.archive().schema())


@router.get("/reports")
def reports(caller: CurrentCaller) -> Response:
    """The name, title, note and parameters of each report."""
    return answer(caller.archive().reports())


@router.post("/report")
def report(caller: CurrentCaller, body: ReportBody) -> Response:
    """A cohort's report or a case's, as data or as a file."""
    arguments: dict[str, Any] = body.model_dump(exclude={"format"}) | {"where": body.where or None}
    if body.format == "json":
        return answer(asdict(caller.archive().report(**arguments, charts=True)))
    with tempfile.TemporaryDirectory() as folder:
        kind, name = body.format.removeprefix("about."), f"report.{body.format}"
        caller.archive().report(**arguments, output=Path(folder, f"report.{kind}"))
        return download(Path(folder, name).read_bytes(), name, MEDIA_TYPES[kind])


@router.get("/cases")
def cases(
    caller: CurrentCaller,
    text: Annotated[Text, Query(max_length=1000)] = "",
    page: Annotated[int, Query(ge=0, le=10**6)] = 0,
) -> Response:
    """A page of the cases whose columns or sample ids contain every word of `text`."""
    query = (SCHEMA / "case_list.sql").read_text(encoding="utf-8")
    arguments = {
        "words": text.lower().split(),
        "rows": CASES_PER_PAGE,
        "skipped": page * CASES_PER_PAGE,
    }
    with caller.archive().sql_rows(query, arguments) as (names, found):
        rows = list(found)
    total = rows[0][0] if rows else 0
    return answer(
        {
            "total": total,
            "page_size": CASES_PER_PAGE,
            "columns": names[1:],
            "rows": [r[1:] for r in rows],
        }
    )


@router.get("/dots")
def dots(caller: CurrentCaller, sample: Text, population: Text = "all") -> Response:
    """Some of a sample's events and populations, for plotting."""
    return answer(caller.archive().dots(sample, population=population).plain())


@router.get("/gates")
def gate_tree(caller: CurrentCaller) -> Response:
    """The gates, each followed by its children."""
    return answer(caller.archive().gates.tree())


@router.get("/gate")
def gate(caller: CurrentCaller, name: Text, sample: Text | None = None) -> Response:
    """One gate's definition: for its panel, or as it is adjusted for a sample."""
    return answer(caller.archive().gates.show(name, sample=sample))


@router.get("/diagnoses")
def diagnoses(caller: CurrentCaller) -> Response:
    """What each typed diagnosis counts as, the stated values' states, and the whole vocabulary."""
    archive = caller.archive()
    return answer(
        {
            "diagnoses": archive.diagnoses().to_pylist(),
            "states": archive.states(),
            "vocabulary": archive.vocabulary(),
        }
    )


@router.get("/map")
def map_points(
    caller: CurrentCaller,
    color: Text = "diagnosis",
    population: Text = "all",
    where: Text | None = None,
) -> Response:
    """For each index, its markers, its samples' coordinates and symbols, and the legend."""
    indexes = caller.archive().map_points(color=color, population=population, where=where or None)
    return answer([map_display(points, color) for points in indexes])


def _answer_matches(matches: Matches, display: bool) -> Response:
    fields = matches_as_dict(matches)
    if display:
        fields["display"] = matches_display(matches)
    return answer(fields)


def _with_uploaded_names(matches: Matches, uploads: Uploads) -> Matches:
    """Replace the paths of the uploaded files with the names that their sender knows.

    A repeated name gets a number, because the name says which tube's events are plotted.
    """
    searched = [tube.searched for neighbor in matches.neighbors for tube in neighbor.tubes]
    names, seen = {}, Counter[str]()
    for path in dict.fromkeys([*matches.dots, *searched]):
        name = uploads.shown(path)
        seen[name] += 1
        names[path] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    neighbors = [
        replace(
            neighbor,
            tubes=[replace(tube, searched=names[tube.searched]) for tube in neighbor.tubes],
        )
        for neighbor in matches.neighbors
    ]
    return replace(
        matches,
        neighbors=neighbors,
        warnings=[uploads.shown(warning) for warning in matches.warnings],
        dots={names[path]: dots for path, dots in matches.dots.items()},
    )
