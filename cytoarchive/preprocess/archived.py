"""Open archived samples again from their originals."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.errors import StoreError
from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.store.files import intact
from cytoarchive.store.sample_options import load_originals
from cytoarchive.store.sql import Db


@dataclass(frozen=True)
class ArchivedSample:
    key: str
    sample_id: str
    case_id: str
    patient_id: str | None  # None where no patient is stated
    patient: str  # the stated patient, or else a default that equals no other patient
    n_events: int
    original: str
    position: int  # among the samples of the original file
    options: SampleOptions

    def scan(self, folder: Path) -> RawSample:
        """Read the sample from its original in the archive's folder, and check its identity."""
        raw = scan(open_samples(intact(folder, self.original))[self.position])
        if raw.key != self.key:
            raise StoreError(
                f"{folder / self.original}: it does not hold the events of {self.sample_id}; run "
                "`verify`, and restore the file from a backup"
            )
        return raw


def load_archived(db: Db, keys: Iterable[str]) -> list[ArchivedSample]:
    """Return the samples with these keys, in the order of their ids."""
    return [
        ArchivedSample(
            key=record.key,
            sample_id=record.sample_id,
            case_id=record.case_id,
            patient_id=record.stated_patient,
            patient=record.patient,
            n_events=record.n_events,
            original=record.original,
            position=record.position,
            options=SampleOptions.from_json(record.options_json),
        )
        for record in load_originals(db, keys)
    ]
