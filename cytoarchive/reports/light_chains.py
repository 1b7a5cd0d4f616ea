"""Count the cells with kappa and with lambda light chains, for a case's report."""

from collections.abc import Iterator
from typing import Any

from cytoarchive.results import Hit
from cytoarchive.search.find import Phenotype, find
from cytoarchive.store.reporting import ReportedTube
from cytoarchive.store.store import Store

# Each pair of chains is counted within one lineage: that of the first marker that the tube has.
LINEAGES = {
    ("Kappa", "Lambda"): {"CD19": "CD19+", "CD20": "CD20+", "CD38": "CD38bright"},
    ("cyKappa", "cyLambda"): {"CD138": "CD138+", "CD38": "CD38bright", "CD19": "CD19+"},
}
MIN_EVENTS_FOR_RATIO = 20


def light_chain_rows(store: Store, case_id: str, tube: ReportedTube) -> Iterator[dict[str, Any]]:
    """Yield the counts and their ratio within the lineage, and within each of the populations."""

    def count(phenotype: str, lineage: str | None, population: str | None) -> Hit | None:
        wanted = Phenotype(
            phenotype,
            of=lineage,
            population=population,
            markers_only=True,
            min_percent=0,
            case_id=case_id,
        )
        hits = find(store, wanted).hits
        return next((hit for hit in hits if hit.sample_id == tube.sample_id), None)

    for (kappa, lambda_), lineages in LINEAGES.items():
        if kappa not in tube.markers or lambda_ not in tube.markers:
            continue
        lineage = next((lineages[marker] for marker in lineages if marker in tube.markers), None)
        for of, population in [(lineage, None), *((None, name) for name in tube.populations)]:
            kappa_only = count(f"{kappa}+ {lambda_}-", of, population)
            lambda_only = count(f"{lambda_}+ {kappa}-", of, population)
            if kappa_only and lambda_only:
                n_kappa, n_lambda = kappa_only.count or 0, lambda_only.count or 0
                yield {
                    "sample_id": tube.sample_id,
                    "chains": f"{kappa}/{lambda_}",
                    "within": population or of or "all events",
                    "events": kappa_only.denominator_count or 0,
                    "kappa": n_kappa,
                    "lambda": n_lambda,
                    "ratio": _ratio(n_kappa, n_lambda),
                }


def _ratio(n_kappa: int, n_lambda: int) -> str:
    if n_kappa + n_lambda < MIN_EVENTS_FOR_RATIO:
        return "too few events"
    return f"{n_kappa / n_lambda:.3g}" if n_lambda else f"over {n_kappa}"
