"""The routes that change nothing."""

import io
import tempfile
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, File, Form, Query, Response, UploadFile
from pydantic import BaseModel, Field

from cytoarchive.errors import CytoarchiveError
from cytoarchive.formats.rows import write_csv
from cytoarchive.reports.matches import matches_as_dict
from cytoarchive.results import Found, Matches
from cytoarchive.store.query import bounded
from cytoarchive.store.sql import SCHEMA
from cytoarchive.web.service import CurrentCaller, answer, download
from cytoarchive.web.uploads import Uploads

router = APIRouter(prefix="/api")

MOST_NEIGHBORS = 1000
MOST_TUBES = 50
PAGE = 100  # cases
MEDIA = {
    "html": "text/html",
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Value = Text | bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | None


class Strict(BaseModel, extra="forbid"):
    """A misspelled field must not be passed over."""


class Sql(Strict):
    query: Text
    parameters: list[Value] | dict[Text, Value] | None = None
    format: Literal["json", "table", "csv"] = Field(
        "json", description="`json` is a list of objects; `table` has `columns` and `rows`."
    )


class ReportOrder(Strict):
    name: Text | None = None
    case: Text | None = None
    where: Text | None = None
    parameters: dict[Text, Value] = {}
    format: Literal["json", "html", "csv", "about.csv", "xlsx"] = "json"


@router.get("/info")
def info(caller: CurrentCaller) -> Response:
    """What the archive holds, and who is asking."""
    archive = caller.archive()
    populations = archive.sql("SELECT DISTINCT population FROM indexes ORDER BY 1")[0].to_pylist()
    about = {
        "archive": archive.path.name,
        "user": caller.user.name,
        "may_write": caller.user.may_write,
    }
    return answer(asdict(archive.info()) | about | {"populations": populations})


@router.post("/lookup", response_model=Matches)
def lookup(
    caller: CurrentCaller,
    files: Annotated[list[UploadFile], File(max_length=MOST_TUBES)],
    k: Annotated[int, Form(ge=1, le=MOST_NEIGHBORS)] = 10,
    where: Annotated[Text | None, Form()] = None,
    population: Annotated[Text, Form()] = "all",
    exact: Annotated[bool, Form()] = False,
    batch: Annotated[Text | None, Form()] = None,
    dots: Annotated[bool, Form()] = False,
) -> Response:
    """The nearest cases to the tubes of one new case. Nothing is stored."""
    options: dict[str, Any] = {"where": where, "population": population, "batch": batch}
    with closing(Uploads(caller.service.folder)) as uploads:
        try:
            paths = [*map(uploads.save, files)]
            found = caller.archive().lookup(paths, k=k, exact=exact, dots=dots, **options)
        except CytoarchiveError as error:
            raise type(error)(uploads.shown(str(error))) from None
    neighbors = [
        replace(n, tubes=[replace(tube, searched=uploads.shown(tube.searched)) for tube in n.tubes])
        for n in found.neighbors
    ]
    named = {uploads.shown(name): own for name, own in found.dots.items()}
    warnings = [*map(uploads.shown, found.warnings)]
    return answer(
        matches_as_dict(replace(found, neighbors=neighbors, warnings=warnings, dots=named))
    )


@router.get("/similar", response_model=Matches)
def similar(
    caller: CurrentCaller,
    id: Text,
    case: bool = False,
    k: Annotated[int, Query(ge=1, le=MOST_NEIGHBORS)] = 10,
    where: Text | None = None,
    population: Text = "all",
    exact: bool = False,
) -> Response:
    """The nearest cases to an archived sample or case."""
    options: dict[str, Any] = {"where": where or None, "population": population, "exact": exact}
    return answer(matches_as_dict(caller.archive().similar(id, case=case, k=k, **options)))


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
def sql(caller: CurrentCaller, asked: Sql) -> Response:
    """One query that only reads. A result past the limits is refused, never cut short."""
    archive = caller.archive()
    with archive.sql_rows(asked.query, asked.parameters) as (names, found):
        rows = bounded(found, caller.service.limits)
    if asked.format == "table":
        return answer({"columns": names, "rows": rows})
    if asked.format == "json":
        return answer([dict(zip(names, row, strict=True)) for row in rows])
    archive.record_download("csv", f"{asked.query} {asked.parameters or ''}".strip())
    write_csv(text := io.StringIO(), names, rows)
    return download(text.getvalue().encode(), "query.csv", MEDIA["csv"])


@router.get("/schema")
def schema(caller: CurrentCaller) -> Response:
    """Each view's columns and their types."""
    return answer(caller.archive().schema())


@router.get("/reports")
def reports(caller: CurrentCaller) -> Response:
    return answer(caller.archive().reports())


@router.post("/report")
def report(caller: CurrentCaller, order: ReportOrder) -> Response:
    """A cohort's report or a case's, as data or as a file."""
    asked: dict[str, Any] = order.model_dump(exclude={"format"}) | {"where": order.where or None}
    if order.format == "json":
        return answer(asdict(caller.archive().report(**asked, charts=True)))
    with tempfile.TemporaryDirectory() as folder:
        kind, name = order.format.removeprefix("about."), f"report.{order.format}"
        caller.archive().report(**asked, output=Path(folder, f"report.{kind}"))
        return download(Path(folder, name).read_bytes(), name, MEDIA[kind])


@router.get("/cases")
def cases(
    caller: CurrentCaller,
    text: Annotated[Text, Query(max_length=1000)] = "",
    page: Annotated[int, Query(ge=0, le=10**6)] = 0,
) -> Response:
    """A hundred at a time of the cases whose columns or samples' ids hold every word."""
    query = (SCHEMA / "case_list.sql").read_text(encoding="utf-8")
    asked = {"words": text.lower().split(), "rows": PAGE, "skipped": page * PAGE}
    with caller.archive().sql_rows(query, asked) as (names, found):
        rows = list(found)
    total = rows[0][0] if rows else 0
    return answer(
        {"total": total, "page_size": PAGE, "columns": names[1:], "rows": [r[1:] for r in rows]}
    )


@router.get("/dots")
def dots(caller: CurrentCaller, sample: Text, population: Text = "all") -> Response:
    """Some of a sample's events and populations, for plotting."""
    return answer(caller.archive().dots(sample, population=population).plain())


@router.get("/map")
def map_points(
    caller: CurrentCaller,
    color: Text = "diagnosis",
    population: Text = "all",
    where: Text | None = None,
) -> Response:
    """For each index, its markers and its samples' places."""
    indexes = caller.archive().map_points(color=color, population=population, where=where or None)
    names = "sample_id", "case_id", "x", "y", "value"
    return answer(
        [
            {"index_id": points[0]["index_id"], "markers": points[0]["markers"], "columns": names}
            | {"rows": [[point[name] for name in names] for point in points]}
            for points in indexes
        ]
    )
