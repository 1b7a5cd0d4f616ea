"""What a report needs from the catalog, apart from its own queries."""

from dataclasses import dataclass
from datetime import datetime

from cytoarchive.store import audit
from cytoarchive.store.sql import Db, column, literal, records, sql_list


@dataclass(frozen=True)
class ArchiveState:
    format: int
    n_cases: int
    n_samples: int
    n_changes: int
    last_change: datetime | None


@dataclass(frozen=True)
class ModelVersion:
    kind: str  # This is `gate`, `classifier` or `index`.
    name: str
    version: str


@dataclass(frozen=True)
class ReportedTube:
    sample_id: str
    markers: list[str]
    populations: list[str]  # Those that the archive's rules make, such as debris, are left out.


def archive_state(db: Db) -> ArchiveState:
    """Count what the archive holds and the changes in its log. An export is not a change."""
    query = f"""
        SELECT
            (SELECT max(version) FROM stored.migrations) AS format,
            (SELECT count(*) FROM stored.cases) AS n_cases,
            (SELECT count(*) FROM stored.samples) AS n_samples,
            count(*) AS n_changes,
            max(logged_at) AS last_change
        FROM stored.audit WHERE action NOT IN {sql_list(audit.EXPORTS)}
    """
    return ArchiveState(**records(db, query)[0])


def model_versions(db: Db) -> list[ModelVersion]:
    """List the version of each trained gate, classifier and search index."""
    query = """
        SELECT 'gate' AS kind, name, version::VARCHAR AS version FROM stored.gates
        UNION ALL SELECT 'classifier', name, version::VARCHAR FROM stored.classifiers
        UNION ALL SELECT 'index', index_id, version FROM stored.indexes
        ORDER BY kind, name
    """
    return [ModelVersion(**row) for row in records(db, query)]


def case_ids(db: Db) -> list[str]:
    return column(db, "SELECT case_id FROM stored.cases")


def tubes_of_case(db: Db, case_id: str) -> list[ReportedTube]:
    query = f"""
        SELECT sample_id, markers,
            coalesce(list(population ORDER BY population) FILTER (source <> 'rule'), [])
                AS populations
        FROM stored.samples JOIN stored.derived USING (key)
        LEFT JOIN stored.populations USING (key)
        WHERE case_id = {literal(case_id)} GROUP BY sample_id, markers ORDER BY sample_id
    """
    return [ReportedTube(**row) for row in records(db, query)]
