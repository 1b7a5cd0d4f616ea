"""Write the planned rows of a sheet into the catalog, within a transaction."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cytoarchive.errors import InputError, listed, reading
from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.formats.sheet import KNOWN, Sheet
from cytoarchive.ingest.checks import Link
from cytoarchive.ingest.linking import RowLinker, SheetPlan
from cytoarchive.ingest.rows import SheetRows
from cytoarchive.store.metadata import CASES, TUBES, MetadataWriter
from cytoarchive.store.namespace import check_sheet_columns
from cytoarchive.store.regrouping import move_samples, rename_samples, sample_cases
from cytoarchive.store.sheet_rows import record_other_events, replace_recorded_rows
from cytoarchive.store.sql import Db, types

LinkGroups = Mapping[str, list[Link]]  # by case or by sample


def check_sheet(db: Db, rows: SheetRows) -> set[str]:
    """Refuse a sheet that contradicts itself. Returns the columns that describe single tubes."""
    sheet = rows.sheet
    with reading(sheet.path):
        check_sheet_columns(db, sheet.columns)
        of_cases = {name.lower() for name in types(db, CASES.name)} | set(KNOWN.values())
        of_tubes = {name.lower() for name in types(db, TUBES.name)}
        groups: LinkGroups = {}
        if len(set(sheet.ids["case_id"])) < len(sheet.rows):
            groups = _grouped((row.case_id, Link(row)) for row in rows.all if row.case_id)
            groups = {case: links for case, links in groups.items() if len(links) > 1}
        has_tubes = any(sheet.ids["file"]) or any(sheet.ids["sample_id"])
        tube_columns = {name for name in sheet.columns if name.lower() in of_tubes}
        for name in (name for name in sheet.columns if name not in tube_columns):
            try:
                _one_value_each(sheet, name, groups, "case {}")
            except InputError:
                if name.lower() in of_cases or not has_tubes:
                    raise
                tube_columns.add(name)
    return tube_columns


def write_plan(
    writer: MetadataWriter, linker: RowLinker, plan: SheetPlan, tube_columns: set[str]
) -> None:
    """Apply the plan's links, and remember its rows."""
    replace_recorded_rows(writer.db, linker.cells.changed_records(plan.records))
    record_other_events(writer.db, linker.matcher.earlier.new_other_events)
    sheet, links, removed = linker.rows.sheet, plan.links, linker.removed
    removed.forget(writer.db, (("patient", link.row.patient_id) for link in links))
    removed.forget(writer.db, (("case", link.case_id) for link in links))
    if not links:
        return
    with reading(sheet.path):
        moves = rename_samples(writer, _one_id_each(sheet, links, "sample_id"))
        moves |= _one_id_each(sheet, links, "case_id")
        case_of = sample_cases(writer.db) | moves
        cases = _grouped((link.case_id or case_of[link.key or ""], link) for link in links)
        case_columns = [name for name in sheet.columns if name not in tube_columns]
        columns = _columns(sheet, case_columns, cases, "case {}")
        move_samples(writer, moves, _stated_values(list(cases), columns, set(moves.values())))
        for case in writer.ensure_rows(CASES, list(cases)):
            writer.change.log("add case", case_id=case)
        writer.update(CASES, list(cases), columns)
        if tube_columns:
            _write_tubes(writer, sheet, links, tube_columns, case_of)


def _write_tubes(
    writer: MetadataWriter,
    sheet: Sheet,
    links: Sequence[Link],
    names: set[str],
    case_of: Mapping[str, str],
) -> None:
    keys_of: dict[str | None, list[str]] = {}
    for key, case in case_of.items():
        keys_of.setdefault(case, []).append(key)
    tubes = _grouped(
        (key, link)
        for link in links
        for key in ([link.key] if link.key else keys_of.get(link.case_id, []))
    )
    stored = {name.lower() for name in types(writer.db, TUBES.name)}
    if new := sorted(name for name in names if name.lower() not in stored):
        writer.warnings.append(
            f"{listed(new)}: the tubes of a case have different values, so the column goes to "
            "`samples`, not `cases`"
        )
    in_order = [name for name in sheet.columns if name in names]
    writer.update(TUBES, list(tubes), _columns(sheet, in_order, tubes, "one sample"))


def _stated_values(
    cases: list[str], columns: Mapping[str, Column], joined: set[str]
) -> dict[str, dict[str, Any]]:
    """Return every case, with the sheet's values for those that samples join."""
    return {
        case: {
            name.lower(): column.values[i]
            for name, column in (columns.items() if case in joined else ())
            if _is_stated(column, i)
        }
        for i, case in enumerate(cases)
    }


def _grouped(pairs: Iterable[tuple[str, Link]]) -> LinkGroups:
    groups: dict[str, list[Link]] = {}
    for name, link in pairs:
        groups.setdefault(name, []).append(link)
    return groups


def _columns(sheet: Sheet, names: list[str], groups: LinkGroups, whom: str) -> dict[str, Column]:
    """Return the named columns, with one value for each group."""
    links = [link for group in groups.values() for link in group]
    is_whole = [link.row.position for link in links] == [*range(len(sheet.rows))]
    if is_whole and len(links) == len(groups) and not any(link.left_out for link in links):
        return {name: sheet.columns[name] for name in names}
    return {name: _one_value_each(sheet, name, groups, whom) for name in names}


def _one_value_each(sheet: Sheet, name: str, groups: LinkGroups, whom: str) -> Column:
    """Return a column with one value for each group. Its rows' cells must agree, or be empty."""
    column, chosen = sheet.columns[name], Column(sheet.columns[name].type, [], [])
    values, texts = column.values, column.texts
    for group, links in groups.items():
        rows = [link.row.position for link in links if name not in link.left_out]
        rows = [row for row in rows if _is_stated(column, row)]
        for other in rows[1:]:
            if str(values[other]).casefold() != str(values[rows[0]]).casefold():
                raise InputError(
                    f"rows {sheet.rows[rows[0]]} and {sheet.rows[other]} give {whom.format(group)} "
                    f"two values of {name}: '{texts[rows[0]]}' and '{texts[other]}'; correct one "
                    "of the rows"
                )
        chosen.values.append(values[rows[0]] if rows else None)
        chosen.texts.append(texts[rows[0]] if rows else "")
    return chosen


def _is_stated(column: Column, row: int) -> bool:
    return column.values[row] is not None or column.texts[row] == CLEAR


def _one_id_each(sheet: Sheet, links: Sequence[Link], name: str) -> dict[str, str]:
    """Return the new sample ids or case ids, by the samples' keys."""
    first: dict[str, Link] = {}
    for link in links:
        if link.key and getattr(link, name):
            other = first.setdefault(link.key, link)
            if getattr(other, name) != getattr(link, name):
                numbers = (sheet.rows[one.row.position] for one in (other, link))
                raise InputError(
                    f"rows {' and '.join(map(str, numbers))} are the same sample, but give two "
                    f"values of {name}; correct one of the rows"
                )
    return {key: getattr(link, name) for key, link in first.items()}
