"""Give the samples that arrive their ids and cases, and recognise those that are already here."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

from cytoarchive.errors import InputError, printable
from cytoarchive.formats.sheet import Sheet
from cytoarchive.ingest.annotate import Link, numbered
from cytoarchive.ingest.taking import Part, ReadFile
from cytoarchive.results import Outcome, Status
from cytoarchive.store.audit import now
from cytoarchive.store.derived import DerivedSample as Derived
from cytoarchive.store.sql import Db, records

STORED_CASES = "SELECT case_id, patient_id, diagnosis FROM stored.cases"
SETTLED = ("case_id", "patient_id", "diagnosis")  # that a copy of a file may not overturn


@dataclass
class Known:
    sample_id: str
    case_id: str
    patient_id: str | None
    diagnosis: str | None
    path: str  # the digest of the path that it first came from


@dataclass
class Batch:
    """What the next transaction stores."""

    samples: list[dict[str, Any]] = field(default_factory=list)
    sources: list[dict[str, Any]] = field(default_factory=list)
    derived: list[Derived] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)
    groups: dict[str, str] = field(default_factory=dict)  # archived samples' new cases, by key


class Register:
    def __init__(self, db: Db, sheet: Sheet | None) -> None:
        self.sheet = sheet
        rows = records(
            db,
            """SELECT key, sample_id, case_id, patient_id, diagnosis, names[1] AS path
            FROM stored.samples JOIN stored.cases USING (case_id) JOIN stored.sources USING (key)
            WHERE is_first""",
        )
        self.samples = {row.pop("key"): Known(**row) for row in rows}
        sources = db.execute(
            "SELECT original, position, key, names[1] FROM stored.sources"
        ).fetchall()
        self._sources = set(sources)
        self.exported = dict(db.execute("SELECT fingerprint, key FROM stored.derived").fetchall())
        self.originals: dict[str, list[tuple[int, str]]] = {}
        for original, position, key in sorted({source[:3] for source in sources}):
            self.originals.setdefault(original, []).append((position, key))
        self._ids = {known.sample_id for known in self.samples.values()}
        self._cases = {known.case_id for known in self.samples.values()}
        self._stored = {row["case_id"]: row for row in records(db, STORED_CASES)}
        self._promised: set[str | None] = set()
        if sheet:
            self._cases |= {
                c for c, f in zip(sheet.ids["case_id"], sheet.ids["file"], strict=True) if c and f
            }
            self._promised = {
                s for s, f in zip(sheet.ids["sample_id"], sheet.ids["file"], strict=True) if f
            }

    def enter(
        self, taken: ReadFile, names: list[str], rows: list[int], batch: Batch
    ) -> list[Outcome]:
        """Put a file's samples in the batch, all or none. `rows` are its rows of the sheet."""
        given = {what: self._given(rows, what) for what in ("sample_id", *SETTLED)}
        ids = [numbered(given["sample_id"], p.position, len(taken.parts)) for p in taken.parts]
        for part, sample_id in zip(taken.parts, ids, strict=True):
            self._check(self.samples.get(part.key), sample_id, given, names[0])
            if part.key not in self.samples:
                default = sample_id or _text(taken.found.path.stem)
                case_id = given["case_id"] or part.group
                self._check_case(case_id or (None if default in self._cases else default), given)
        outcomes = []
        for part, sample_id in zip(taken.parts, ids, strict=True):
            known, status = self.samples.get(part.key), self._status(part, taken, names[0])
            if known is None:
                known = self._new(taken, part, sample_id, given, names[0], batch)
            elif part.group and not given["case_id"] and known.case_id == known.sample_id:
                batch.groups[part.key] = part.group
            source = taken.original, part.position, part.key, names[0]
            if source not in self._sources:
                self._sources.add(source)
                batch.sources.append(
                    {"key": part.key, "original": taken.original, "position": part.position}
                    | {"suffix": _suffix(taken), "is_first": status == "added", "names": names}
                )
            renamed = sample_id if known.path == names[0] else None
            batch.links += [
                Link(row, part.key, self._cell(row, "case_id"), renamed) for row in rows
            ]
            detail = f"the same events as {known.sample_id}" if status == "duplicate" else None
            outcomes.append(
                Outcome(_text(taken.found.path), status, renamed or known.sample_id, detail)
            )
        return outcomes

    def _status(self, part: Part, taken: ReadFile, path: str) -> Status:
        if part.key not in self.samples:
            return "added"
        archived = (
            taken.copy is None or (taken.original, part.position, part.key, path) in self._sources
        )
        return "present" if archived else "duplicate"

    def _check(
        self, known: Known | None, sample_id: str | None, given: dict[str, str | None], path: str
    ) -> None:
        if known is None and sample_id in self._ids:
            raise InputError(f"sample_id '{sample_id}' belongs to a sample with other events")
        if known is None or known.path == path:
            return
        for what in SETTLED:
            value = getattr(known, what)
            default = what == "case_id" and value == known.sample_id
            if given[what] and value and not default and value != given[what]:
                raise InputError(
                    f"it has the same events as sample {known.sample_id}, whose {what} is "
                    f"'{value}', not '{given[what]}'; if that is wrong, change it with `annotate`"
                )

    def _check_case(self, case_id: str | None, given: dict[str, str | None]) -> None:
        """A new tube may join a case, but not give it to another patient or diagnosis."""
        for what, value in self._stored.get(case_id, {}).items():
            if value and given[what] and value.casefold() != (given[what] or "").casefold():
                raise InputError(
                    f"its case {case_id} has {what} '{value}', not '{given[what]}'; "
                    "if that is wrong, change it with `annotate` first"
                )

    def _new(
        self,
        taken: ReadFile,
        part: Part,
        sample_id: str | None,
        given: dict[str, str | None],
        path: str,
        batch: Batch,
    ) -> Known:
        case_id, file_name = given["case_id"] or part.group, None
        if sample_id is None:
            file_name = _text(taken.found.path.name)
            stem = numbered(_text(taken.found.path.stem), part.position, len(taken.parts)) or ""
            # By default it names a case too, and must not join another patient's.
            clash = (
                stem in self._ids or stem in self._promised or (not case_id and stem in self._cases)
            )
            sample_id = f"{stem}-{part.key[:8]}" if clash else stem
        known = Known(
            sample_id, case_id or sample_id, given["patient_id"], given["diagnosis"], path
        )
        self.samples[part.key] = known
        self._ids.add(sample_id)
        self._cases.add(known.case_id)
        batch.samples.append(
            {"key": part.key, "sample_id": sample_id, "case_id": known.case_id}
            | {"file_name": file_name, "added_at": now()}
        )
        batch.derived += [part.derived] if part.derived else []
        return known

    def _given(self, rows: list[int], what: str) -> str | None:
        return next(filter(None, (self._cell(row, what) for row in rows)), None)

    def _cell(self, row: int, what: str) -> str | None:
        assert self.sheet
        if what in self.sheet.ids:
            return self.sheet.ids[what][row]
        return self.sheet.columns[what].values[row] if what in self.sheet.columns else None


def _suffix(taken: ReadFile) -> str:
    """A suffix is kept for export, unless it is long enough to be part of a name."""
    suffix = taken.found.path.suffix
    return suffix if suffix[1:].isalnum() and (len(suffix) <= 4 or suffix == ".parquet") else ""


def _text(path: object) -> str:
    return unicodedata.normalize("NFC", printable(path))
