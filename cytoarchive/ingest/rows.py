"""A sheet's rows, with the digests by which the archive knows a row again."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cytoarchive.formats.columns import CLEAR
from cytoarchive.formats.ids import id_key
from cytoarchive.formats.sheet import Sheet
from cytoarchive.results import Outcome, Status
from cytoarchive.store.identities import Keys
from cytoarchive.store.names import NameDigests, normal_path
from cytoarchive.store.sheet_rows import Cells, RecordedRow
from cytoarchive.store.sql import Db
from cytoarchive.store.uploads import is_upload


@dataclass(frozen=True)
class SheetOptions:
    only_changes: bool = True  # A cell that is the same as the last time is not applied again.
    unattended: bool = False  # Nobody reads the warnings, so nothing is regrouped or guessed.
    reassign: bool = False  # Samples and cases may move from one patient to another.
    restore_erased: bool = False  # An erased patient may be stored again.
    record_only: bool = False  # The rows were applied before, and are only to be remembered.
    dry_run: bool = False


class SheetRow(NamedTuple):
    position: int  # in the sheet's columns, from 0
    file: str | None
    sample_id: str | None
    case_id: str | None
    patient_id: str | None

    @property
    def name(self) -> str:
        """The file or the sample that it names."""
        return self.file or self.sample_id or ""

    @property
    def stated_sample_id(self) -> str | None:
        """With a file, `sample_id` gives the sample its id. Without, it only finds the sample."""
        return self.sample_id if self.file else None

    def as_sample_row(self) -> "SheetRow":
        """Return the row as it reads if its case id is only the name of a sample's file."""
        return self if self.name else self._replace(sample_id=self.case_id, case_id=None)


class SheetRows:
    def __init__(self, sheet: Sheet, names: NameDigests, is_upload: bool) -> None:
        self.sheet, self.names, self.is_upload = sheet, names, is_upload
        ids = (sheet.ids[name] for name in SheetRow._fields[1:])
        self.all = [*map(SheetRow, range(len(sheet.rows)), *ids)]
        # All uploads count as one folder, in which names recur.
        folder = "upload" if is_upload else normal_path(str(sheet.path.resolve().parent))
        self.folder_digest = names.digest(f"folder:{folder}")
        self.sheet_digest = names.digest(f"sheet:{folder}/{normal_path(sheet.path.name)}")
        salt = zlib.crc32(names.secret.encode())
        self._column_sums = {
            name: zlib.crc32(name.lower().encode(errors="replace"), salt)
            for name in ("sample_id", "case_id", *sheet.columns)
        }

    @classmethod
    def load(cls, db: Db, archive: Path, sheet: Sheet) -> "SheetRows":
        return cls(sheet, NameDigests.load(db), is_upload(archive, sheet.path))

    def number(self, row: SheetRow) -> int:
        """Return the row's number as the user sees it."""
        return self.sheet.rows[row.position]

    def outcome(self, row: SheetRow, status: Status, cause: str) -> Outcome:
        detail = f"row {self.number(row)}: {cause}"
        return Outcome(str(self.sheet.path), status, detail=detail)

    def stated(self, row: SheetRow) -> dict[str, tuple[str, str]]:
        """Return each filled cell by its column, as its value for the log and its text."""
        ids = {"sample_id": row.stated_sample_id, "case_id": row.case_id}
        cells = {name: (id, id) for name, id in ids.items() if id}
        for name, column in self.sheet.columns.items():
            value, text = column.values[row.position], column.texts[row.position]
            if value is not None or text == CLEAR:
                cells[name] = str(value), text
        return cells

    def cells(self, row: SheetRow) -> Cells:
        cells = {}
        for name, (value, text) in self.stated(row).items():
            column = self._column_sums[name]
            cells[column] = (
                _checksum(value.lower().removesuffix(".0"), column),
                _checksum(text, column),
            )
        return cells

    def column_sum(self, name: str) -> int:
        return self._column_sums[name]

    def name_digest(self, row: SheetRow) -> str:
        """Return a digest of the file or the sample that a row names."""
        if row.file:
            return self.names.digest(f"file:{normal_path(row.file)}")
        return self.names.digest(f"sample:{(row.sample_id or '').casefold()}")

    def pair_digest(self, row: SheetRow, keys: Keys) -> str:
        return self.names.digest(f"{self.name_digest(row)}:{keys}")

    def diagnosis(self, row: SheetRow) -> str | None:
        column = self.sheet.columns.get("diagnosis")
        return column.values[row.position] if column else None

    def id_digest(self, kind: str, id: str | None) -> str | None:
        return id and self.names.digest(f"{kind}:{id_key(id)}")

    def record(
        self, row: SheetRow, keys: Keys = (), path: str | None = None, case: str | None = None
    ) -> RecordedRow:
        """Describe a row that is about some samples, or else about a `case`."""
        cells = self.cells(row)
        return RecordedRow(
            name=self.id_digest("case", case) or self.name_digest(row),
            folder=self.folder_digest,
            sheet=self.sheet_digest,
            path=path,
            keys=keys,
            sample_id=self.id_digest("sample", row.stated_sample_id),
            case_id=self.id_digest("case", row.case_id),
            patient_id=self.id_digest("patient", row.patient_id),
            content=self.names.digest(repr(sorted(value for value, _ in cells.values()))),
            cells=cells,
        )


def is_same_cell(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Saving a sheet again may change how a value is written, or which type a text is read as."""
    return first[0] == second[0] or first[1] == second[1]


def _checksum(text: str, start: int) -> int:
    return zlib.crc32(text.encode(errors="replace"), start)
