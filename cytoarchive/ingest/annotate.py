"""Apply a case sheet to the samples and cases that its rows name."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from cytoarchive.derived.update import apply_edit
from cytoarchive.errors import InputError, listed, reading
from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.formats.sheet import KNOWN, Sheet
from cytoarchive.index.batches import follow_batches
from cytoarchive.ingest.discover import Names, ambiguous
from cytoarchive.ingest.regroup import regroup, rename
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.change import Change
from cytoarchive.store.edit import Edit
from cytoarchive.store.files import original_name, sha256
from cytoarchive.store.metadata import CASES, TUBES, ensure_rows, update
from cytoarchive.store.namespace import check_sheet_columns
from cytoarchive.store.sql import Db, setting, types
from cytoarchive.store.store import Store

Groups = dict[str, list[int]]  # a case or sample -> its rows


@dataclass(frozen=True)
class Link:
    """A row of the sheet, and one sample or case that it describes."""

    row: int
    key: str | None = None
    case_id: str | None = None  # None: the sample's present case
    sample_id: str | None = None  # None: the sample's present id


Veto = Callable[[Db, Sheet, list[Link]], dict[int, Outcome]]  # the rows to refuse as well


def annotate(store: Store, sheet: Sheet, progress: Progress, veto: Veto | None = None) -> Report:
    with store.writing() as change:
        with store.reading() as db:
            tube_columns = check_sheet(db, sheet)
            links, outcomes = _link(db, sheet)
            vetoed = veto(db, sheet, links) if veto else {}
        links, outcomes = [k for k in links if k.row not in vetoed], [*outcomes, *vetoed.values()]
        edit = Edit(write=lambda db: apply_sheet(change, db, sheet, links, tube_columns))
        warnings = apply_edit(store, change, edit, progress).warnings
        warnings += follow_batches(store, change, progress)
    done = [
        Outcome(f"row {sheet.rows[row]}", "annotated") for row in sorted({k.row for k in links})
    ]
    return Report(done + outcomes, sheet.warnings + warnings)


def check_sheet(db: Db, sheet: Sheet) -> set[str]:
    """Refuse a sheet that contradicts itself. Returns the columns that describe tubes."""
    with reading(sheet.path):
        check_sheet_columns(db, sheet.columns)
        of_cases = {name.lower() for name in types(db, CASES.name)} | set(KNOWN.values())
        of_tubes = {name.lower() for name in types(db, TUBES.name)}
        groups = _groups((case, row) for row, case in enumerate(sheet.ids["case_id"]) if case)
        groups = {case: rows for case, rows in groups.items() if len(rows) > 1}
        has_tubes = any(sheet.ids["file"]) or any(sheet.ids["sample_id"])
        found = set()
        for name in sheet.columns:
            try:
                if name.lower() not in of_tubes:
                    _one_value_each(sheet, name, groups, "case {}")
                    continue
            except InputError:
                if name.lower() in of_cases or not has_tubes:
                    raise
            found.add(name)
    return found


def apply_sheet(
    change: Change, db: Db, sheet: Sheet, links: list[Link], tube_columns: set[str]
) -> list[str]:
    """Within a transaction. Returns any warnings."""
    with reading(sheet.path):
        moves = rename(change, db, _one_id_each(sheet, links, "sample_id"))
        moves |= _one_id_each(sheet, links, "case_id")
        case_of = dict(db.execute("SELECT key, case_id FROM stored.samples").fetchall()) | moves
        cases = _groups((link.case_id or case_of[link.key], link.row) for link in links)
        of_cases = {
            name: _one_value_each(sheet, name, cases, "case {}")
            for name in sheet.columns
            if name not in tube_columns
        }
        moved_to = set(moves.values())
        settled = {
            case: {
                name.lower() for name in of_cases if case in moved_to and of_cases[name].texts[i]
            }
            for i, case in enumerate(cases)
        }
        warnings = regroup(change, db, moves, settled)
        for case in ensure_rows(db, CASES, list(cases)):
            change.log("add case", case_id=case)
        warnings += update(change, db, CASES, list(cases), of_cases)
        return warnings + _update_tubes(change, db, sheet, links, tube_columns, case_of)


def numbered(sample_id: str | None, position: int, count: int) -> str | None:
    """The id of one of a file's several data sets."""
    return sample_id and (sample_id if count == 1 else f"{sample_id}-{position + 1}")


def case_links(db: Db, sheet: Sheet, rows: Iterable[int]) -> tuple[list[Link], list[Outcome]]:
    """For rows that name no file: by sample, else by case, else by patient."""
    keys = dict(db.execute("SELECT sample_id, key FROM stored.samples").fetchall())
    cases_of = dict(db.execute("SELECT patient_id, list(case_id) FROM cases GROUP BY 1").fetchall())
    cases = {case for own in cases_of.values() for case in own}
    # Where there are samples, an id that is none of them is a mistake, not a case without events.
    about_samples = bool(keys) or any(sheet.ids["file"])
    links, outcomes = [], []
    for row in rows:
        sample, case, patient = (
            sheet.ids[f"{what}_id"][row] for what in ("sample", "case", "patient")
        )
        if sample in keys:
            links.append(Link(row, keys[sample], case))
        elif sample and about_samples and sample not in cases:
            outcomes.append(refused_row(sheet, row, f"there is no sample '{sample}'"))
        elif case or sample:
            links.append(Link(row, None, case or sample))
        else:
            links += [Link(row, None, case) for case in cases_of.get(patient, [patient])]
    return links, outcomes


def refused_row(sheet: Sheet, row: int, cause: str) -> Outcome:
    return Outcome(str(sheet.path), "refused", detail=f"row {sheet.rows[row]}: {cause}")


def _link(db: Db, sheet: Sheet) -> tuple[list[Link], list[Outcome]]:
    sources = db.execute("""
        SELECT names, list(key ORDER BY position), list(sample_id ORDER BY position), original
        FROM stored.sources JOIN stored.samples USING (key) GROUP BY original, names ORDER BY 3
    """).fetchall()
    names, digest = Names(setting(db, "secret") or ""), cache(sha256)

    def same(file: str, named: Path) -> bool:
        digests, _, _, original = sources[int(file)]
        return names.stamp(named) in digests or original == original_name(digest(named))

    matches = names.match(sheet, {str(i): source[0] for i, source in enumerate(sources)}, same)
    links, outcomes = case_links(db, sheet, (r for r in range(len(sheet.rows)) if r not in matches))
    for row, files in matches.items():
        options = {tuple(sources[int(i)][1]): sources[int(i)][2] for i in files}
        sample_id = sheet.ids["sample_id"][row]
        options = {keys: ids for keys, ids in options.items() if ids == [sample_id]} or options
        if len(options) > 1:
            raise ambiguous(sheet, row, (f"sample {ids[0]}" for ids in options.values()))
        if not options:
            cause = f"'{sheet.ids['file'][row]}' is not in the archive; `add` it first"
            outcomes.append(refused_row(sheet, row, cause))
        for keys in options:
            links += [
                Link(row, key, sheet.ids["case_id"][row], numbered(sample_id, i, len(keys)))
                for i, key in enumerate(keys)
            ]
    return links, outcomes


def _update_tubes(
    change: Change,
    db: Db,
    sheet: Sheet,
    links: list[Link],
    names: set[str],
    case_of: dict[str, str],
) -> list[str]:
    if not names:
        return []
    keys_of: dict[str | None, list[str]] = {}
    for key, case in case_of.items():
        keys_of.setdefault(case, []).append(key)
    tubes = _groups(
        (key, link.row)
        for link in links
        for key in ([link.key] if link.key else keys_of.get(link.case_id, []))
    )
    stored = {name.lower() for name in types(db, TUBES.name)}
    new = sorted(name for name in names if name.lower() not in stored)
    columns = {
        n: _one_value_each(sheet, n, tubes, "one sample") for n in sheet.columns if n in names
    }
    note = (
        f"{listed(new)}: the tubes of a case differ in this, so it goes to `samples`, not `cases`"
    )
    return update(change, db, TUBES, list(tubes), columns) + ([note] if new else [])


def _groups(pairs: Iterable[tuple[str, int]]) -> Groups:
    groups: Groups = {}
    for name, row in pairs:
        groups.setdefault(name, []).append(row)
    return groups


def _one_value_each(sheet: Sheet, name: str, groups: Mapping[str, list[int]], whom: str) -> Column:
    """A column with one value for each group of rows, which must agree where they are not empty."""
    column = sheet.columns[name]
    values, texts = column.values, column.texts
    if len(groups) == len(values) and [*groups.values()] == _each_alone(len(values)):
        return column
    chosen = []
    for group, rows in groups.items():
        if len(rows) > 1:
            rows = [row for row in rows if values[row] is not None or texts[row] == CLEAR] or rows
            for other in rows[1:]:
                if str(values[other]).casefold() != str(values[rows[0]]).casefold():
                    raise InputError(
                        f"rows {sheet.rows[rows[0]]} and {sheet.rows[other]} give "
                        f"{whom.format(group)} two values of {name}: "
                        f"'{texts[rows[0]]}' and '{texts[other]}'"
                    )
        chosen.append(rows[0])
    return Column(column.type, [values[row] for row in chosen], [texts[row] for row in chosen])


@lru_cache(maxsize=1)
def _each_alone(n_rows: int) -> list[list[int]]:
    return [[row] for row in range(n_rows)]


def _one_id_each(sheet: Sheet, links: list[Link], field: str) -> dict[str, str]:
    first: dict[str, Link] = {}
    for link in links:
        if link.key and getattr(link, field):
            other = first.setdefault(link.key, link)
            if getattr(other, field) != getattr(link, field):
                raise InputError(
                    f"rows {sheet.rows[other.row]} and {sheet.rows[link.row]} are the same sample, "
                    f"but give two values of {field}"
                )
    return {key: getattr(link, field) for key, link in first.items()}
