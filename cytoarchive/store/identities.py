"""Whose each archived sample is, and which files it came from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cytoarchive.store.audit import now
from cytoarchive.store.sql import Db, insert, sql_list

Keys = tuple[str, ...]  # of the samples in one file


class KnownSample(NamedTuple):
    key: str
    sample_id: str
    case_id: str
    file_name: str | None  # None if its id was stated, and does not come from its file
    path: str  # a digest of the path that it first came from

    @property
    def has_default_case(self) -> bool:
        return self.case_id == self.sample_id


class KnownCase(NamedTuple):
    patient_id: str | None = None  # None if none is stated
    diagnosis: str | None = None


class Source(NamedTuple):
    """Where a sample came from: its place in an original file, and that file's names."""

    key: str
    original: str
    position: int
    suffix: str
    is_first: bool
    names: list[str]  # from `NameDigests.of_file`


@dataclass
class Identities:
    """The archive's samples and cases. `add` also enters the samples that it is about to store."""

    cases: dict[str, KnownCase]
    samples: dict[str, KnownSample] = field(default_factory=dict)  # by key
    by_id: dict[str, KnownSample] = field(default_factory=dict)
    by_case: dict[str, list[KnownSample]] = field(default_factory=dict)

    @classmethod
    def load(cls, db: Db) -> "Identities":
        cases = db.execute("SELECT case_id, patient_id, diagnosis FROM stored.cases").fetchall()
        identities = cls(
            {case: KnownCase(patient, diagnosis) for case, patient, diagnosis in cases}
        )
        query = """SELECT key, sample_id, case_id, file_name, names[1]
            FROM stored.samples JOIN stored.sources USING (key) WHERE is_first ORDER BY sample_id"""
        for row in db.execute(query).fetchall():
            identities.enter(KnownSample(*row))
        return identities

    def enter(self, sample: KnownSample) -> None:
        self.samples[sample.key] = self.by_id[sample.sample_id] = sample
        self.by_case.setdefault(sample.case_id, []).append(sample)

    def case(self, case_id: str | None) -> KnownCase:
        return self.cases.get(case_id or "", NO_CASE)

    def is_named_after_file(self, case_id: str) -> bool:
        """Tell whether a case has its id only because its one sample's file had that name."""
        sample = self.by_id.get(case_id)
        return bool(sample and sample.file_name and self.by_case.get(case_id) == [sample])

    def is_unclaimed(self, sample: KnownSample) -> bool:
        """Tell whether no sheet has given a sample a case, a patient or a diagnosis."""
        return sample.has_default_case and not any(self.case(sample.case_id))

    def by_file_stem(self) -> dict[str, list[KnownSample]]:
        """Return the samples without a stated id, by the id that their file gave, in lower case."""
        samples: dict[str, list[KnownSample]] = {}
        for sample in self.samples.values():
            if sample.file_name:
                stem = sample.sample_id.removesuffix(distinct_suffix(sample.key))
                samples.setdefault(stem.casefold(), []).append(sample)
        return samples

    def cases_by_patient(self) -> dict[str, list[str]]:
        cases: dict[str, list[str]] = {}
        for case_id, case in self.cases.items():
            if case.patient_id:
                cases.setdefault(case.patient_id, []).append(case_id)
        return cases


NO_CASE = KnownCase()


def distinct_suffix(key: str) -> str:
    """Return what tells a sample's id from that of another whose file had the same name."""
    return f"-{key[:8]}"


def files_by_name(db: Db, digests: Iterable[str]) -> dict[str, list[Keys]]:
    """Return the archived files that have each of these digests among their names."""
    query = f"""
        SELECT name, list(DISTINCT keys) FROM (
            SELECT name, list(key ORDER BY position) AS keys
            FROM (
                SELECT *, names[1] AS path, unnest(list_distinct(names)) AS name FROM stored.sources
            )
            WHERE name IN {sql_list(set(digests))} GROUP BY name, original, path
        ) GROUP BY name"""
    return {name: sorted(map(tuple, files)) for name, files in db.execute(query).fetchall()}


def archived_originals(db: Db, names: Iterable[str] | None = None) -> dict[str, dict[int, str]]:
    """Return the key at each position of some originals, or of all."""
    wanted = "true" if names is None else f"original IN {sql_list(set(names))}"
    query = f"SELECT DISTINCT original, position, key FROM stored.sources WHERE {wanted} ORDER BY 2"
    originals: dict[str, dict[int, str]] = {}
    for original, position, key in db.execute(query).fetchall():
        originals.setdefault(original, {})[position] = key
    return originals


def known_sources(db: Db) -> set[tuple[str, int, str]]:
    """Return each source's original, position, and the digest of its path."""
    return set(db.execute("SELECT original, position, names[1] FROM stored.sources").fetchall())


def keys_by_fingerprint(db: Db) -> dict[str, str]:
    """Return the samples by the fingerprints that their exports have."""
    query = "SELECT fingerprint, key FROM stored.derived WHERE fingerprint IS NOT NULL"
    return dict(db.execute(query).fetchall())


def insert_samples(db: Db, samples: Iterable[KnownSample], sources: Iterable[Source]) -> None:
    added_at, names = now(), ("key", "sample_id", "case_id", "file_name")
    rows = [{name: getattr(s, name) for name in names} | {"added_at": added_at} for s in samples]
    insert(db, "stored.samples", rows)
    insert(db, "stored.sources", [source._asdict() for source in sources])
