"""One namespace: DuckDB ignores case, so a column of `cohort` would hide another in silence."""

from collections.abc import Iterable

from cytoarchive.errors import InputError
from cytoarchive.methods.cytometry.cleanup import POPULATIONS
from cytoarchive.methods.cytometry.markers import RESERVED
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.cytometry.vocabulary import parse_marker
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.indexes import ALL
from cytoarchive.store.metadata import CASES, TUBES
from cytoarchive.store.sql import Db, column, types
from cytoarchive.store.views import call_columns

LONGEST = 200


def check_sheet_columns(db: Db, names: Iterable[str]) -> None:
    from_sheets = {*types(db, CASES.name), *types(db, TUBES.name)} - {TUBES.id}
    own = {*types(db, "cohort"), *types(db, "case_cohort"), *types(db, "stored.derived")}
    own |= {f"{population}_pct" for population in POPULATIONS}
    taken = {name.lower() for name in own - from_sheets}
    for name in names:
        if name.lower() in taken:
            raise InputError(f"the archive has its own column '{name.lower()}'; rename '{name}'")


def check_populations(
    db: Db, definitions: Definitions, name: str, kind: str, classes: tuple[str, ...] | None
) -> None:
    """Refuse a name that is, or would make, another column. `kind` is as in `Setup.kinds`."""
    if not name.strip() or len(name) > LONGEST:
        raise InputError(f"a population's name needs 1 to {LONGEST} characters")
    marker = parse_marker(name)
    channels = column(db, "SELECT DISTINCT name FROM stored.channels")
    taken = dict.fromkeys([*map(str.lower, channels), *RESERVED, ALL], "a column of `events`")
    if marker and marker.known and marker.name.lower() == name.lower():
        taken[name.lower()] = "a marker"
    if kind == "labels" and classes is None:  # an expert's debris replaces the rule's
        taken = {own: what for own, what in taken.items() if own not in POPULATIONS}
    for header in (*types(db, CASES.name), *types(db, TUBES.name)):
        if header.lower().endswith(("_pct", "_warning")):
            taken[header.lower().rpartition("_")[0]] = f"the sheets' column {header}"
    for other, (its_kind, its_classes) in definitions.kinds.items():
        same = kind == its_kind and (kind == "gate" or (classes is None) == (its_classes is None))
        if other.lower() != name.lower() or not same:
            taken |= dict.fromkeys(_claimed(other, its_classes), f"the {its_kind} {other}")
    for own in _claimed(name, classes):
        if own in taken:
            raise InputError(f"'{name}' would be confused with {taken[own]}; choose another name")


def check_classifier(db: Db, name: str) -> None:
    if not name.strip() or len(name) > LONGEST or name.lower().endswith(("_pct", "_warning")):
        raise InputError(
            f"a name needs 1 to {LONGEST} characters, and cannot end as a gate's columns do"
        )
    taken = {own.lower() for table in ("cohort", "case_cohort") for own in types(db, table)}
    if name.lower() in column(db, "SELECT lower(name) FROM stored.classifiers"):
        return
    if clash := [own for own in call_columns(name) if own.lower() in taken]:
        raise InputError(f"`cohort` has a column '{clash[0]}' already; choose another name")


def _claimed(name: str, classes: tuple[str, ...] | None) -> list[str]:
    return [own.lower() for own in (name, f"{name}_decision", *population_names(name, classes))]
