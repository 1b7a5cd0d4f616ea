"""Blank ids, which may mean either "the same as above" or "not known".

Many people type the case and the patient only on a case's first tube. Others leave the cell blank
because they do not know it. A wrong guess would split one person in two, or join two people.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.ids import as_id

Columns = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class BlankId:
    """Positions count the table's rows from 0."""

    position: int
    above: int  # the nearest row above that gives the id


def fill_patients_by_case(cases: list[str], patients: list[str]) -> list[str]:
    """Give a blank patient cell the one patient that other rows state for the same case."""
    if all(patients):
        return patients
    stated = defaultdict(set)
    for case, patient in zip(cases, patients, strict=True):
        if as_id(case) and as_id(patient):
            stated[case].add(patient)
    only = {case: found.pop() for case, found in stated.items() if len(found) == 1}
    pairs = zip(cases, patients, strict=True)
    return [patient or only.get(case, "") for case, patient in pairs]


def check_blank_ids(columns: Columns, row_numbers: Sequence[int]) -> None:
    """Raise InputError if a tube without a case or patient may belong to the one above it."""
    blanks_by_name = {"case_id": _unclear_cases(columns), "patient_id": _unclear_patients(columns)}
    ambiguous = {name: blanks for name, blanks in blanks_by_name.items() if blanks}
    if not ambiguous:
        return
    positions = sorted({blank.position for blanks in ambiguous.values() for blank in blanks})
    name, (first, *_) = next(iter(ambiguous.items()))
    raise InputError(
        f"{'row' if len(positions) == 1 else 'rows'} {listed(row_numbers[i] for i in positions)}: "
        f"a blank {' or '.join(ambiguous)} could mean the same as above "
        f"('{columns[name][first.above]}' in row {row_numbers[first.above]}) or not known; "
        'fill in the id, put the word "ditto" for the same, or put "-" for not known'
    )


def _unclear_cases(columns: Columns) -> list[BlankId]:
    """Return the tubes with a blank case_id that may belong to the case above.

    A tube that states another patient or diagnosis does not.
    """
    return [
        blank
        for blank in _tubes_without(columns, "case_id")
        if not _differs(columns, "patient_id", blank) and not _differs(columns, "diagnosis", blank)
    ]


def _unclear_patients(columns: Columns) -> list[BlankId]:
    """Return the tubes with a blank patient_id that may belong to the patient above.

    A row that states its case or its diagnosis is complete, and its patient is not known.
    """
    blanks = _tubes_without(columns, "patient_id")
    blanks = [blank for blank in blanks if not _cell(columns, "case_id", blank.position)]
    diagnosed = [blank for blank in blanks if _cell(columns, "diagnosis", blank.position)]
    # But if most patients are followed by blanks that only repeat their diagnosis, then the
    # diagnosis was typed for each tube and the patient only once.
    if diagnosed and not any(_differs(columns, "diagnosis", blank) for blank in diagnosed):
        n_patients = sum(bool(as_id(text)) for text in columns["patient_id"])
        if len({blank.above for blank in diagnosed}) > max(1, n_patients / 2):
            return blanks
    return [blank for blank in blanks if not _cell(columns, "diagnosis", blank.position)]


def _tubes_without(columns: Columns, name: str) -> list[BlankId]:
    """Return the rows that name a tube, and leave this id blank below a row that gives it."""
    cells = columns.get(name, ())
    if all(cells):
        return []
    blanks = []
    above = None
    for position, text in enumerate(cells):
        is_tube = _cell(columns, "file", position) or _cell(columns, "sample_id", position)
        if text:
            above = position if as_id(text) else None
        elif above is not None and is_tube:
            blanks.append(BlankId(position, above))
    return blanks


def _differs(columns: Columns, name: str, blank: BlankId) -> bool:
    """Return whether the row states another value than the row that gives the id."""
    text = _cell(columns, name, blank.position)
    return bool(text) and text.casefold() != _cell(columns, name, blank.above).casefold()


def _cell(columns: Columns, name: str, position: int) -> str:
    return columns[name][position] if name in columns else ""
