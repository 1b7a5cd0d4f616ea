"""Refuse a name that would give a view two columns with one name.

DuckDB ignores capitals in names, and one such column would hide the other without any error.
"""

from collections.abc import Iterable, Mapping

from cytoarchive.errors import InputError
from cytoarchive.methods.cytometry.cleanup import POPULATIONS
from cytoarchive.methods.cytometry.markers import RESERVED
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.cytometry.vocabulary import parse_marker
from cytoarchive.store.definitions import GateKind
from cytoarchive.store.indexes import ALL
from cytoarchive.store.metadata import CASES, TUBES
from cytoarchive.store.sql import Db, column, types
from cytoarchive.store.views import call_columns

LONGEST = 200  # characters in a name


def check_sheet_columns(db: Db, names: Iterable[str]) -> None:
    """Refuse a sheet's column that has the name of a column that the archive computes."""
    from_sheets = {*types(db, CASES.name), *types(db, TUBES.name)} - {TUBES.id}
    existing = {*types(db, "cohort"), *types(db, "case_cohort"), *types(db, "stored.derived")}
    existing |= {f"{population}_pct" for population in POPULATIONS}
    in_use = {name.lower() for name in existing - from_sheets}
    for name in names:
        if name.lower() in in_use:
            raise InputError(
                f"the archive already has a built-in column '{name.lower()}'; rename '{name}'"
            )


def check_populations(
    db: Db, gates: Mapping[str, GateKind], name: str, kind: GateKind, *, is_imported: bool = False
) -> None:
    """Refuse a gate whose columns would have the names of the other `gates`, or of any columns."""
    if not name.strip() or len(name) > LONGEST:
        raise InputError(f"a population's name needs 1 to {LONGEST} characters")
    marker = parse_marker(name)
    channels = column(db, "SELECT DISTINCT name FROM stored.channels")
    in_use = dict.fromkeys([*map(str.lower, channels), *RESERVED, ALL], "a column of `events`")
    if marker and marker.known and marker.name.lower() == name.lower():
        in_use[name.lower()] = "a marker"
    if is_imported and kind.classes is None:  # An expert's population may replace a built-in one.
        in_use = {used: what for used, what in in_use.items() if used not in POPULATIONS}
    for header in (*types(db, CASES.name), *types(db, TUBES.name)):
        if header.lower().endswith(("_pct", "_warning")):
            in_use[header.lower().rpartition("_")[0]] = f"the sheets' column {header}"
    for other, other_kind in gates.items():
        if other.lower() != name.lower() or not _can_replace(kind, other_kind):
            used_by = f"the {other_kind.made_by} {other}"
            in_use |= dict.fromkeys(_names_used(other, other_kind.classes), used_by)
    for used in _names_used(name, kind.classes):
        if used in in_use:
            raise InputError(f"'{name}' would be confused with {in_use[used]}; choose another name")


def _can_replace(new: GateKind, old: GateKind) -> bool:
    """Tell whether a new gate may replace an old one of the same name.

    Labels with classes and labels without are not mixed, as other samples keep the old labels.
    """
    is_alike = new.made_by == "gate" or (new.classes is None) == (old.classes is None)
    kinds = {new.made_by, old.made_by}
    return is_alike and (len(kinds) == 1 or ("shape" in kinds and "gate" not in kinds))


def check_classifier(db: Db, name: str) -> None:
    """Refuse a new classifier whose columns in `cohort` would have the names of others."""
    if not name.strip() or len(name) > LONGEST:
        raise InputError(f"a classifier's name needs 1 to {LONGEST} characters")
    if name.lower().endswith(("_pct", "_warning")):
        raise InputError(f"a classifier's name cannot end in _pct or _warning; rename '{name}'")
    in_use = {used.lower() for table in ("cohort", "case_cohort") for used in types(db, table)}
    if name.lower() in column(db, "SELECT lower(name) FROM stored.classifiers"):
        return
    if clash := [used for used in call_columns(name) if used.lower() in in_use]:
        raise InputError(f"`cohort` has a column '{clash[0]}' already; choose another name")


def _names_used(name: str, classes: tuple[str, ...] | None) -> list[str]:
    """Return the names, in lower case, that a population takes up."""
    return [used.lower() for used in (name, f"{name}_decision", *population_names(name, classes))]
