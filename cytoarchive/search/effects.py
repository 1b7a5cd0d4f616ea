"""How much instrument, site and date drive the neighbours."""

import re
from collections.abc import Sequence
from typing import Any

from cytoarchive.errors import one_of
from cytoarchive.index.batches import batch_of
from cytoarchive.store.query import columns, rows
from cytoarchive.store.sql import SCHEMA, quoted
from cytoarchive.store.store import Store

SUSPECTS = re.compile(
    r"fcs_instrument|fcs_serial|fcs_date|collected|diagnosis|(\w+[_ ])?"
    r"(site|hospital|lab|laboratory|cent(re|er)|institution|instrument|cytometer|batch|lot|operator)",
    re.IGNORECASE,
)


def batch_effects(store: Store, names: Sequence[str], population: str) -> list[dict[str, Any]]:
    """Without names: the usual suspects that vary, with the diagnosis for comparison."""
    kinds = columns(store, "cohort")
    asked = [one_of("column", name, kinds) for name in names]
    template, effects = (SCHEMA / "batch_effect.sql").read_text(encoding="utf-8"), []
    for name in asked or filter(SUSPECTS.fullmatch, kinds):
        query = template.format(batch=batch_of(name, kinds[name]), column=quoted(name))
        with rows(store, query, {"population": population}) as (headers, found):
            effect: dict[str, Any] = {"column": name} | dict(zip(headers, next(found), strict=True))
        effects += [effect] if asked or effect["n_values"] > 1 else []
    return sorted(effects, key=lambda effect: -(effect["strength"] or 0))
