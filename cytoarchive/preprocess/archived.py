"""Open archived samples again from their originals."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.errors import StoreError
from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.store.files import intact
from cytoarchive.store.sql import Db, records, sql_list


@dataclass(frozen=True)
class ArchivedSample:
    key: str
    sample_id: str
    case_id: str
    patient_id: str | None  # None where it is only the default
    n_events: int
    original: str
    position: int
    options: SampleOptions

    @property
    def patient(self) -> str:
        return self.patient_id or self.case_id

    def scan(self, folder: Path) -> RawSample:
        raw = scan(open_samples(intact(folder, self.original))[self.position])
        if raw.key != self.key:
            raise StoreError(
                f"{folder / self.original}: it does not hold the events of {self.sample_id}"
            )
        return raw


def load_archived(db: Db, keys: Iterable[str]) -> list[ArchivedSample]:
    rows = records(
        db,
        f"""SELECT key, sample_id, case_id, patient_id, n_events, original, position, recipe
        FROM stored.samples JOIN stored.derived USING (key) JOIN stored.sources USING (key)
        JOIN (SELECT case_id, patient_id FROM stored.cases) USING (case_id)
        WHERE is_first AND key IN {sql_list(set(keys))} ORDER BY sample_id""",
    )
    return [
        ArchivedSample(options=SampleOptions.from_json(row.pop("recipe")), **row) for row in rows
    ]
