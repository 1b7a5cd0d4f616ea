"""Run a report's queries on one state of the archive."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, listed, one_of, reading, unknown
from cytoarchive.formats.cells import read_whole
from cytoarchive.formats.rows import write_csv
from cytoarchive.reports.document import Document, Section, parse_report
from cytoarchive.reports.writing import WRITERS, provenance
from cytoarchive.store import audit
from cytoarchive.store.query import bounded, run, selected
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.sql import SCHEMA, column, literal, records, sql_list
from cytoarchive.store.store import Store

DEFAULT, OF_A_CASE = "summary", "case"
STATE = f"""
    SELECT
        (SELECT max(version) FROM stored.migrations) AS "archive format",
        (SELECT count(*) FROM stored.cases) AS cases,
        (SELECT count(*) FROM stored.samples) AS samples,
        count(*) AS "changes logged",
        max(logged_at) AS "last change (UTC)"
    FROM stored.audit WHERE action NOT IN {sql_list(audit.EXPORTS)}
"""
MODELS = """
    SELECT 'gate' AS kind, name, version::VARCHAR AS version FROM stored.gates
    UNION ALL SELECT 'classifier', name, version::VARCHAR FROM stored.classifiers
    UNION ALL SELECT 'index', index_id, version FROM stored.indexes ORDER BY 1, 2
"""


@dataclass(frozen=True)
class Order:
    name: str | PathLike[str] | None  # only a path is ever read as one
    case: str | None
    where: str | None
    parameters: dict[str, object]
    charts: bool  # even if it is not written as HTML


def listing(store: Store) -> list[dict[str, Any]]:
    rows = []
    for name, path in _files(store).items():
        try:
            plan = _read(path)
        except InputError as error:  # one broken file must not hide the others
            plan = Document(name, str(error), {}, [])
        rows.append(
            {"name": name, "title": plan.title, "note": plan.note, "parameters": plan.parameters}
        )
    return rows


def report(store: Store, order: Order, output: Path | None) -> Document:
    kind = output.suffix.lower()[1:] if output else None
    if output and kind not in WRITERS:
        raise InputError(f"{output}: a report is written as {listed(f'.{k}' for k in WRITERS)}")
    if isinstance(order.name, PathLike):
        path = Path(order.name)
    else:
        files, name = _files(store), order.name or (DEFAULT if order.case is None else OF_A_CASE)
        path = files[one_of("report", name, files)]
    document = _filled(store, _read(path), order)
    if path == SCHEMA / "reports" / f"{OF_A_CASE}.sql":
        from cytoarchive.reports.case import with_events

        document = with_events(store, document, plotted=kind == "html")
    if kind == "html" or order.charts:
        document = replace(document, sections=[*map(_charted, document.sections)])
    if output and kind:
        content, given = WRITERS[kind](document), {"where": order.where, **document.parameters}
        store.record("report", path.stem, f"{kind} {given}", order.case)
        _write(output, content, document)
    return document


def _files(store: Store) -> dict[str, Path]:
    folders = SCHEMA / "reports", store.folder / "reports"
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.sql"))}


def _read(path: Path) -> Document:
    with reading(path):
        return parse_report(path.stem, read_whole(path).decode("utf-8-sig", errors="replace"))


def _filled(store: Store, plan: Document, order: Order) -> Document:
    given = {one_of("parameter", n, plan.parameters): v for n, v in order.parameters.items()}
    only = None if order.where is None else selected(store, order.where)
    with store.reading() as db:
        state, models = records(db, STATE)[0], records(db, MODELS)
        cases = [] if order.case is None else column(db, "SELECT case_id FROM stored.cases")
    if order.case is not None:
        if order.case not in cases:
            raise unknown("case", order.case, cases)
        if "case" not in plan.parameters:
            raise InputError(f"the report '{plan.title}' is not about one case; use --where")
        given["case"] = order.case
        if only is not None:  # the condition is for the cases that it is compared with
            only = [*only, *selected(store, f"case_id = {literal(order.case)}")]
    values = plan.parameters | given
    if missing := [name for name, value in values.items() if value is None]:
        raise InputError(f"the report '{plan.title}' needs a value for {listed(missing)}")
    sections = []
    with sandbox(store, " ".join(section.query for section in plan.sections), only) as db:
        for section in plan.sections:
            names, found = run(
                db, section.query, {n: values[n] for n in section.parameters} or None
            )
            sections.append(replace(section, columns=names, rows=bounded(found, store.limits)))
    made = {"made (UTC)": audit.now(), "cytoarchive": version("cytoarchive")}
    state = made | state | {"selection": order.where}
    return replace(plan, parameters=values, sections=sections, state=state, models=models)


def _charted(section: Section) -> Section:
    if not section.chart or not section.rows:
        return section
    from cytoarchive.plots.charts import chart_of

    return replace(section, picture=chart_of(section))


def _write(path: Path, content: bytes, document: Document) -> None:
    """CSV has no room for the query and the archive's state, so they go beside it."""
    with reading(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.suffix.lower() == ".csv":
            with path.with_suffix(".about.csv").open("w", encoding="utf-8", newline="") as file:
                write_csv(file, ("about", "value"), provenance(document))
