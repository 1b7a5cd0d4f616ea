"""Find a report, run its queries on one state of the archive, and write the result."""

from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any, cast

from cytoarchive.derived.indexing import index_for_query
from cytoarchive.errors import InputError, listed, one_of, reading, unknown
from cytoarchive.formats.limits import read_whole
from cytoarchive.formats.rows import write_csv
from cytoarchive.progress import silent
from cytoarchive.reports.document import Document, Section, parameter_names, parse_report
from cytoarchive.reports.writing import WRITERS, provenance
from cytoarchive.result_rows import ModelVersionRow, ReportListingRow
from cytoarchive.store import audit
from cytoarchive.store.narrowing import Selected
from cytoarchive.store.query import bounded, run, selected
from cytoarchive.store.reporting import ArchiveState, archive_state, case_ids, model_versions
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.sql import SCHEMA, Db, literal
from cytoarchive.store.store import Limits, Store

SHIPPED_REPORTS = SCHEMA / "reports"
CASE_REPORT = SHIPPED_REPORTS / "case.sql"


@dataclass(frozen=True)
class ReportRequest:
    name: str | PathLike[str] | None = None  # A string is always a report's name, never a path.
    case: str | None = None
    where: str | None = None
    parameters: dict[str, object] = field(default_factory=dict)
    charts: bool = False  # Draw the charts even if the output is not HTML.
    neighbors: bool = True  # Search for the nearest cases, in a case's report.


def listing(store: Store) -> list[ReportListingRow]:
    """Return the name, title, note and parameters of each report."""
    rows: list[ReportListingRow] = []
    for name, path in _report_files(store).items():
        try:
            document = _read(path)
        except InputError as error:  # One broken file must not hide the other reports.
            document = Document(name, note=str(error), parameters={}, sections=[])
        rows.append(
            {
                "name": name,
                "title": document.title,
                "note": document.note,
                "parameters": document.parameters,
            }
        )
    return rows


def report(store: Store, request: ReportRequest, output: Path | None = None) -> Document:
    """Run a report. With `output`, also write it to that file, and log this."""
    file_type = output.suffix.lower().removeprefix(".") if output else ""
    if output and file_type not in WRITERS:
        extensions = listed(f".{extension}" for extension in WRITERS)
        raise InputError(f"{output}: the name of a report must end in one of {extensions}")
    path = _find(store, request)
    document = _run(store, _read(path), request)
    if path == CASE_REPORT:
        from cytoarchive.reports.case import complete_case_report

        document = complete_case_report(
            store, document, neighbors=request.neighbors, plots=file_type == "html"
        )
    if file_type == "html" or request.charts:
        document = replace(document, sections=[*map(_with_chart, document.sections)])
    if output:
        content = WRITERS[file_type](document)
        subject = f"{path.stem}.{file_type}"
        store.record_query("report", subject, request.where, document.parameters, request.case)
        _write(output, content, document)
    return document


def _report_files(store: Store) -> dict[str, Path]:
    """Map names to files. A report in the archive replaces a shipped one of the same name."""
    folders = SHIPPED_REPORTS, store.folder / "reports"
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.sql"))}


def _find(store: Store, request: ReportRequest) -> Path:
    if isinstance(request.name, PathLike):
        return Path(request.name)
    files = _report_files(store)
    default = "summary" if request.case is None else CASE_REPORT.stem
    return files[one_of("report", request.name or default, files)]


def _read(path: Path) -> Document:
    with reading(path):
        return parse_report(path.stem, read_whole(path).decode("utf-8-sig", errors="replace"))


def _run(store: Store, document: Document, request: ReportRequest) -> Document:
    """Return the document with the rows of each query, and the state of the archive."""
    with store.reading() as db:
        state, models = archive_state(db), model_versions(db)
        if request.case is not None and request.case not in (cases := case_ids(db)):
            raise unknown("case", request.case, cases)
    values = _parameter_values(document, request)
    script = "\n;".join(query for section in document.sections for query in section.queries)
    listed_rows = _listed_rows(store, request)
    index_for_query(store, script, values.values(), silent)
    with sandbox(store, script, listed_rows) as db:
        sections = [_filled(db, section, values, store.limits) for section in document.sections]
    document = replace(
        document,
        parameters=values,
        sections=sections,
        state=_describe_state(state, request.where),
        models=[cast(ModelVersionRow, asdict(model)) for model in models],
    )
    if not state.n_cases:
        return _explained(document, ["The archive has no cases."])
    if listed_rows == []:
        return _explained(document, [f"No case meets the condition {request.where}"])
    if not any(section.rows for section in sections):
        reasons = [section.why_empty for section in sections if section.why_empty]
        if request.where is not None:
            reasons.append(f"The report covers only the cases where {request.where}")
        return _explained(document, reasons)
    return document


def _filled(db: Db, section: Section, values: dict[str, Any], limits: Limits | None) -> Section:
    """Return the section with its rows, or with the reason why it has none."""

    def result(query: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        columns, rows = run(
            db, query, {name: values[name] for name in parameter_names(query)} or None
        )
        return columns, bounded(rows, limits)

    columns, rows = result(section.query)
    if rows:
        return replace(section, columns=columns, rows=rows)
    _, explanation = result(section.why_empty_query) if section.why_empty_query else ([], [])
    reason = " ".join(str(row[0]) for row in explanation if row[0] is not None)
    return replace(section, columns=columns, why_empty=reason or "No row matches the query.")


def _explained(document: Document, reasons: list[str]) -> Document:
    """Say once, in the warnings, why the whole report is empty."""
    sections = [replace(section, why_empty=None) for section in document.sections]
    return replace(document, sections=sections, warnings=list(dict.fromkeys(reasons)))


def _parameter_values(document: Document, request: ReportRequest) -> dict[str, Any]:
    values = dict(document.parameters)
    for name, value in request.parameters.items():
        values[one_of("parameter", name, document.parameters)] = value
    if request.case is not None:
        if "case" not in values:
            raise InputError(
                f"the report '{document.title}' is not about one case; select cases with --where"
            )
        values["case"] = request.case
    if missing := [name for name, value in values.items() if value is None]:
        raise InputError(
            f"the report '{document.title}' needs a value for {listed(missing)}; give each as "
            "NAME=VALUE"
        )
    return values


def _listed_rows(store: Store, request: ReportRequest) -> Selected | None:
    """Return the rows of `cohort` that the report is about, or None for all of them."""
    if request.where is None:
        return None
    rows = selected(store, request.where)
    if request.case is not None:
        # The condition selects the cases to compare with, so it must not hide the case's patient.
        patient = f"SELECT patient_id FROM cases WHERE case_id = {literal(request.case)}"
        rows += selected(store, f"patient_id = ({patient})")
    return rows


def _describe_state(state: ArchiveState, where: str | None) -> dict[str, Any]:
    return {
        "made (UTC)": audit.now(),
        "cytoarchive": version("cytoarchive"),
        "archive format": state.format,
        "cases": state.n_cases,
        "samples": state.n_samples,
        "changes logged": state.n_changes,
        "last change (UTC)": state.last_change,
        "selection": where,
    }


def _with_chart(section: Section) -> Section:
    if not section.chart or not section.rows:
        return section
    from cytoarchive.plots.charts import chart_figure, parse_chart
    from cytoarchive.plots.figures import as_data_url

    figure = chart_figure(parse_chart(section.chart, section.columns), section.records())
    return replace(section, picture=as_data_url(figure) if figure else None)


def _write(path: Path, content: bytes, document: Document) -> None:
    """Write the file. CSV cannot hold the queries and the archive's state, so they go beside it."""
    with reading(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        if path.suffix.lower() == ".csv":
            with path.with_suffix(".about.csv").open("w", encoding="utf-8", newline="") as file:
                write_csv(file, ("about", "value"), provenance(document))
