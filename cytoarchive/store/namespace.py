"""One namespace: DuckDB ignores case, so a column of `cohort` would hide another in silence."""

from collections.abc import Iterable

from cytoarchive.cytometry.cleanup import POPULATIONS
from cytoarchive.errors import InputError
from cytoarchive.store.metadata import CASES, TUBES
from cytoarchive.store.sql import Db, types


def check_sheet_columns(db: Db, names: Iterable[str]) -> None:
    from_sheets = {*types(db, CASES.name), *types(db, TUBES.name)} - {TUBES.id}
    own = {*types(db, "cohort"), *types(db, "case_cohort"), *types(db, "stored.derived")}
    own |= {f"{population}_pct" for population in POPULATIONS}
    taken = {name.lower() for name in own - from_sheets}
    for name in names:
        if name.lower() in taken:
            raise InputError(f"the archive has its own column '{name.lower()}'; rename '{name}'")
