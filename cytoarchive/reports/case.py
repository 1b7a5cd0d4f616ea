"""What a case's report needs beyond SQL: light chains, nearest cases and plots."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from cytoarchive.errors import InputError
from cytoarchive.reports.document import Document, Section
from cytoarchive.search.find import Phenotype, find
from cytoarchive.search.nearest import Options, similar
from cytoarchive.store.sql import literal, records
from cytoarchive.store.store import Store

# The cells whose light chains are counted, by the first of these markers that a tube has.
LIGHT_CHAINS = {
    ("Kappa", "Lambda"): ("CD19+", "CD20+", "CD38bright"),
    ("cyKappa", "cyLambda"): ("CD138+", "CD38bright", "CD19+"),
}
LEAST_FOR_A_RATIO = 20  # events
MOST_PLOTTED = 12  # tubes


def with_events(store: Store, document: Document, plotted: bool) -> Document:
    case_id = str(document.parameters["case"])
    with store.reading() as db:
        tubes = records(
            db,
            f"""SELECT sample_id, markers,
                list(population) FILTER (source <> 'rule') AS populations
            FROM stored.samples JOIN stored.derived USING (key)
            LEFT JOIN stored.populations USING (key)
            WHERE case_id = {literal(case_id)} GROUP BY sample_id, markers ORDER BY sample_id""",
        )
    note = "Events that have one light chain and not the other, by the panel's thresholds."
    added = [_section("Kappa and lambda", note, [*_light_chains(store, case_id, tubes)])]
    try:
        matches = similar(
            store, case_id, Options(where=document.state["selection"]), case=True
        ).matches
    except InputError as error:  # it has no events
        warnings = [str(error)]
    else:
        warnings, shown = matches.warnings, ("rank", "case_id", "diagnosis", "divergence")
        neighbors = [
            {name: getattr(neighbor, name) for name in (*shown, "same_patient")}
            | {"reasons": " ".join(tube.reasons.text for tube in neighbor.tubes if tube.reasons)}
            for neighbor in matches.neighbors
        ]
        likely = [vars(own) for own in matches.diagnoses if own.probability >= 0.005]
        added += [_section("Probable diagnoses", "From other patients only.", likely)]
        added += [_section("Nearest cases", "", neighbors)]
    plots = [_plots(store, tube) for tube in tubes[:MOST_PLOTTED]] if plotted else []
    first, rest = document.sections[:2], document.sections[2:] + added
    sections = first + plots + [section for section in rest if section.rows]
    return replace(document, title=f"Case {case_id}", sections=sections, warnings=warnings)


def _section(title: str, note: str, rows: list[dict[str, Any]]) -> Section:
    names = [*rows[0]] if rows else []
    return Section(title, note, "", columns=names, rows=[(*row.values(),) for row in rows])


def _light_chains(
    store: Store, case_id: str, tubes: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    def counts(text: str, within: str | None, sample_id: str) -> tuple[int, int] | None:
        hits = find(store, Phenotype(text, within, 0, case_id=case_id)).hits
        own = next((hit for hit in hits if hit.sample_id == sample_id), None)
        return (own.count or 0, own.denominator_count or 0) if own else None

    for tube in tubes:
        for (kappa, lambda_), cells in LIGHT_CHAINS.items():
            if {kappa, lambda_} <= set(tube["markers"]):
                lineage = [
                    c for c in cells if c.removesuffix("bright").strip("+") in tube["markers"]
                ]
                for within in (next(iter(lineage), None), *sorted(tube["populations"] or ())):
                    k = counts(f"{kappa}+ {lambda_}-", within, tube["sample_id"])
                    l = counts(f"{lambda_}+ {kappa}-", within, tube["sample_id"])  # noqa: E741
                    if k and l:
                        enough = k[0] + l[0] >= LEAST_FOR_A_RATIO
                        ratio = f"{k[0] / l[0]:.3g}" if l[0] else f"over {k[0]}"
                        yield (
                            {"sample_id": tube["sample_id"], "chains": f"{kappa}/{lambda_}"}
                            | {"within": within or "all events", "events": k[1]}
                            | {"kappa": k[0], "lambda": l[0]}
                            | {"ratio": ratio if enough else "too few events"}
                        )


def _plots(store: Store, tube: dict[str, Any]) -> Section:
    from cytoarchive.plots.overlay import backgated
    from cytoarchive.search.dots import dots_of_sample

    dots, names = dots_of_sample(store, tube["sample_id"]), sorted(tube["populations"] or ())
    picture = backgated(dots, tube["markers"], names) if tube["markers"] else None
    return Section(f"Tube {tube['sample_id']}", "", "", picture=picture)
