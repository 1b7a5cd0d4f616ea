"""The parts of a case's report that SQL cannot give: light chains, nearest cases and plots."""

from dataclasses import asdict, replace
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.reports.document import Document, Section
from cytoarchive.reports.light_chains import light_chain_rows
from cytoarchive.reports.matches import likely_diagnoses, neighbor_reasons
from cytoarchive.results import Matches
from cytoarchive.search.nearest import SearchOptions, similar
from cytoarchive.store.reporting import ReportedTube, tubes_of_case
from cytoarchive.store.store import Store

MAX_PLOTTED_TUBES = 12
N_OPENING_SECTIONS = 2  # "Details" and "Tubes" come before the plots, and stay even if empty.


def complete_case_report(
    store: Store, document: Document, *, neighbors: bool, plots: bool
) -> Document:
    """Add light chains and, if asked, neighbours and plots. Leave out the empty tables."""
    case_id = str(document.parameters["case"])
    with store.reading() as db:
        tubes = tubes_of_case(db, case_id)
    sections = document.sections[:N_OPENING_SECTIONS]
    if plots:
        sections += [_plot_section(store, tube) for tube in tubes[:MAX_PLOTTED_TUBES]]
    tables = [*document.sections[N_OPENING_SECTIONS:], _light_chain_section(store, case_id, tubes)]
    warnings = []
    if neighbors:
        options = SearchOptions(where=document.state["selection"])
        try:
            matches = similar(store, case_id, options, case=True).matches
        except InputError as error:  # A case without indexed events still gets its report.
            warnings = [str(error)]
        else:
            tables += _search_sections(matches)
            warnings = matches.warnings
    sections += [table for table in tables if table.rows]
    return replace(document, title=f"Case {case_id}", sections=sections, warnings=warnings)


def _light_chain_section(store: Store, case_id: str, tubes: list[ReportedTube]) -> Section:
    rows = [row for tube in tubes for row in light_chain_rows(store, case_id, tube)]
    note = "Events that have one light chain and not the other, by the panel's thresholds."
    return _table_section("Kappa and lambda", rows, note=note)


def _search_sections(matches: Matches) -> list[Section]:
    diagnoses = [asdict(diagnosis) for diagnosis in likely_diagnoses(matches)]
    neighbors = [
        {
            "rank": neighbor.rank,
            "case_id": neighbor.case_id,
            "diagnosis": neighbor.diagnosis,
            "divergence": neighbor.divergence,
            "same_patient": neighbor.same_patient,
            "reasons": neighbor_reasons(neighbor),
        }
        for neighbor in matches.neighbors
    ]
    return [
        _table_section("Probable diagnoses", diagnoses, note="From other patients only."),
        _table_section("Nearest cases", neighbors),
    ]


def _table_section(title: str, records: list[dict[str, Any]], note: str = "") -> Section:
    columns = list(records[0]) if records else []
    rows = [tuple(record.values()) for record in records]
    return Section(title, note, query="", columns=columns, rows=rows)


def _plot_section(store: Store, tube: ReportedTube) -> Section:
    from cytoarchive.plots.figures import as_data_url
    from cytoarchive.plots.overlay import backgating_figure
    from cytoarchive.search.dots import dots_of_sample

    picture = None
    if tube.markers:
        picture = as_data_url(backgating_figure(dots_of_sample(store, tube.sample_id)))
    return Section(f"Tube {tube.sample_id}", note="", query="", picture=picture)
