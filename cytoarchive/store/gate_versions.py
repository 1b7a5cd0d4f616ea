"""The versions of each gate. A version keeps only the definitions that it changed."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from cytoarchive.store.audit import now
from cytoarchive.store.definitions import (
    BySample,
    Definition,
    Definitions,
    TrainedGate,
    definition_from_json,
    definition_to_json,
)
from cytoarchive.store.sql import Db, insert, literal, records, sql_list


@dataclass(frozen=True)
class GateVersion:
    name: str
    version: int
    position: int  # The versions that one command made have the same.
    action: str  # `create`, `change`, `rename` or `drop`
    former_name: str | None = None
    logged_at: datetime | None = None
    author: str | None = None


def load_versions(db: Db) -> list[GateVersion]:
    """Return every version of every gate, the oldest first."""
    rows = records(db, "FROM stored.gate_versions ORDER BY position, name, version")
    return [GateVersion(**row) for row in rows]


def next_version(db: Db, definitions: Definitions, name: str) -> int:
    """Return the number that a trained gate of this name gets when it changes."""
    query = "SELECT coalesce(max(version), 0) FROM stored.gate_versions WHERE name = ?"
    [(logged,)] = db.execute(query, [name]).fetchall()
    return max(logged, definitions.gates[name].version if name in definitions.gates else 0) + 1


def load_version(db: Db, name: str, version: int) -> BySample:
    """Return a gate's definitions as they were at one version."""
    rows = db.execute(f"""
        SELECT key, kind, definition FROM stored.gate_changes
        WHERE name = {literal(name)} AND version <= {int(version)}
        QUALIFY row_number() OVER (PARTITION BY key ORDER BY version DESC) = 1
    """).fetchall()
    return {key: definition_from_json(kind, text) for key, kind, text in rows if kind}


def record_versions(
    db: Db, old: Definitions, new: Definitions, renamed: Mapping[str, str], author: str | None
) -> None:
    """Log a version for each gate that differs. `renamed` has former names by the new ones."""
    earlier = load_versions(db)
    latest = {version.name: version.version for version in earlier}
    position = earlier[-1].position + 1 if earlier else 1
    versions, changes = [], []
    for name in sorted({*old.by_name, *new.by_name} - set(renamed.values())):
        former = renamed.get(name, name)
        before, after = old.by_name.get(former, {}), new.by_name.get(name, {})
        if before == after:
            continue
        number = latest.get(former, 0)
        # A dropped gate may have had the new name. Its versions stay before those of this one.
        offset = latest.get(name, 0) if former != name else 0
        if before and not number:  # It is from a format that logged no versions.
            number = _trained_version(before) or 1
            versions.append(GateVersion(name, number + offset, position=0, action="create"))
            changes += _changes(versions[-1], {}, before)
        action = "change" if before and after else "create" if after else "drop"
        if former != name:
            action = "rename"
            _move_versions(db, former, name, offset)
        version = GateVersion(
            name=name,
            version=max(number + offset + 1, _trained_version(after)),
            position=position,
            action=action,
            former_name=renamed.get(name),
            logged_at=now(),
            author=author,
        )
        versions.append(version)
        changes += _changes(version, before, after)
    insert(db, "stored.gate_versions", [asdict(version) for version in versions])
    insert(db, "stored.gate_changes", changes)


def erase_versions(db: Db, keys: Collection[str]) -> None:
    """Delete these samples' adjustments, and the models that were trained on them."""
    db.execute(f"""
        DELETE FROM stored.gate_changes WHERE rowid IN (
            SELECT row FROM (SELECT rowid AS row, unnest(made_from) AS key FROM stored.gate_changes)
            WHERE key IN {sql_list(keys)}
        );
        DELETE FROM stored.gate_versions v WHERE NOT EXISTS (
            FROM stored.gate_changes c WHERE c.name = v.name AND c.version = v.version
        )""")


def _move_versions(db: Db, former: str, name: str, offset: int) -> None:
    for table in ("gate_versions", "gate_changes"):
        query = f"UPDATE stored.{table} SET name = ?, version = version + ? WHERE name = ?"
        db.execute(query, [name, offset, former])


def _trained_version(definitions: BySample) -> int:
    gate = definitions.get(None)
    return gate.version if isinstance(gate, TrainedGate) else 0


def _changes(version: GateVersion, before: BySample, after: BySample) -> list[dict[str, Any]]:
    rows = []
    for key in {**before, **after}:
        if before.get(key) != (definition := after.get(key)):
            kind, text = definition_to_json(definition) if definition else (None, None)
            rows.append(
                {
                    "name": version.name,
                    "version": version.version,
                    "key": key,
                    "kind": kind,
                    "definition": text,
                    "made_from": [key] if key else _training_keys(definition or before[key]),
                }
            )
    return rows


def _training_keys(definition: Definition) -> list[str]:
    if isinstance(definition, TrainedGate) and definition.training:
        return list(definition.training.keys)
    return []
