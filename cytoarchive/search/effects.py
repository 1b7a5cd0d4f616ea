"""Measure how much instrument, site and date determine the nearest neighbours."""

import re
from collections.abc import Sequence
from typing import Any, cast

from cytoarchive.errors import one_of
from cytoarchive.result_rows import BatchEffectRow
from cytoarchive.store.batches import batch_of
from cytoarchive.store.query import columns, rows
from cytoarchive.store.sql import SCHEMA, quoted
from cytoarchive.store.store import Store

# The columns that often name a batch. The diagnosis is among them for comparison.
DEFAULT_COLUMNS = re.compile(
    r"fcs_instrument|fcs_serial|fcs_date|collected|diagnosis|(\w+[_ ])?"
    r"(site|hospital|lab|laboratory|cent(re|er)|institution|instrument|cytometer|batch|lot|operator)",
    re.IGNORECASE,
)


def batch_effects(store: Store, names: Sequence[str], population: str) -> list[BatchEffectRow]:
    """Return a row for each named column, the strongest effect first.

    Without names, use the default columns that have more than one value.
    """
    types = columns(store, "cohort")
    named = [one_of("column", name, types) for name in names]
    template = (SCHEMA / "batch_effect.sql").read_text(encoding="utf-8")
    effects = []
    for name in named or filter(DEFAULT_COLUMNS.fullmatch, types):
        query = template.format(batch=batch_of(name, types[name]), column=quoted(name))
        with rows(store, query, {"population": population}) as (headers, found):
            effect: dict[str, Any] = {"column": name} | dict(zip(headers, next(found), strict=True))
        if named or effect["n_values"] > 1:
            effects.append(cast(BatchEffectRow, effect))
    return sorted(effects, key=lambda effect: -(effect["strength"] or 0))
