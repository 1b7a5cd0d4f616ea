"""Open archived samples again from their originals."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cytoarchive.errors import StoreError
from cytoarchive.formats.sources import open_samples
from cytoarchive.preprocess.options import Recipe
from cytoarchive.preprocess.raw import Survey, survey
from cytoarchive.store.files import intact
from cytoarchive.store.sql import Db, among, records


@dataclass(frozen=True)
class Archived:
    key: str
    sample_id: str
    case_id: str
    patient_id: str | None  # None where it is only the default
    n_events: int
    original: str
    position: int
    recipe: Recipe

    @property
    def patient(self) -> str:
        return self.patient_id or self.case_id

    def survey(self, folder: Path) -> Survey:
        seen = survey(open_samples(intact(folder, self.original))[self.position])
        if seen.key != self.key:
            raise StoreError(
                f"{folder / self.original}: it does not hold the events of {self.sample_id}"
            )
        return seen


def load_archived(db: Db, keys: Iterable[str]) -> list[Archived]:
    rows = records(
        db,
        f"""SELECT key, sample_id, case_id, patient_id, n_events, original, position, recipe
        FROM stored.samples JOIN stored.derived USING (key) JOIN stored.sources USING (key)
        JOIN (SELECT case_id, patient_id FROM stored.cases) USING (case_id)
        WHERE is_first AND key IN {among(set(keys))} ORDER BY sample_id""",
    )
    return [Archived(recipe=Recipe.from_json(row.pop("recipe")), **row) for row in rows]
