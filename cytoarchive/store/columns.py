"""The columns of the Parquet files, and the SQL that reads gates' results from theirs."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from cytoarchive.errors import StoreError
from cytoarchive.store.sql import literal, quoted


def field_id(name: str) -> int:
    """A column's Parquet field id. It is the same in every file, with nothing to look up."""
    return zlib.crc32(name.lower().encode()) >> 1


def unknown_column(gate: str) -> str:
    return f"{gate}:unknown"


def decision_columns(gate: str) -> list[str]:
    return [f"{gate}:decision {byte}" for byte in range(4)]


def parquet_schema(types: Mapping[str, str]) -> str:
    """The `schema` argument of `read_parquet`, which gives NULL for a column that a file lacks."""
    names = {field_id(name): name for name in types}
    if lost := set(types) - set(names.values()):
        raise StoreError(f"the column '{lost.pop()}' has another's Parquet field id; rename it")
    entries = (
        f"{id}: {{name: {literal(name)}, type: '{types[name]}', default_value: NULL}}"
        for id, name in names.items()
    )
    return f"map {{{', '.join(entries)}}}"


@dataclass(frozen=True)
class GateColumns:
    """A gate or a cleanup rule, as SQL sees it."""

    name: str
    classes: tuple[str, ...]  # Without any, each event is in or out.
    is_trained: bool
    is_rule: bool  # Every sample has it from the cleanup rule, so it is in the events' files.

    @property
    def types(self) -> dict[str, str]:
        """Its columns in `events`."""
        types = {self.name: "VARCHAR" if self.classes else "BOOLEAN"}
        if self.is_trained:
            types[f"{self.name}_decision"] = "FLOAT"
        return types

    @property
    def bit_columns(self) -> list[str]:
        """Its columns in the membership files."""
        if self.is_rule:
            return []
        classes = [f"{self.name}_{name}" for name in self.classes]
        decisions = decision_columns(self.name) if self.is_trained else []
        return (classes or [self.name, unknown_column(self.name)]) + decisions

    def expressions(self) -> dict[str, str]:
        """SQL for its columns in `events`, from an event `e` and its sample's memberships `m`.

        Where `m` lacks the gate, the events' file may have it: as the result of a cleanup rule,
        or because the file was written before format 3.
        """
        if self.is_rule:
            return {}
        inside = f"e.{quoted(self.name)}"
        if self.classes:
            cases = (
                f"WHEN {_bit(f'{self.name}_{name}')} = 1 THEN {literal(name)}"
                for name in self.classes
            )
            expressions = {self.name: f"CASE {' '.join(cases)} ELSE {inside} END"}
        else:
            expressions = {
                self.name: f"CASE WHEN {_bit(unknown_column(self.name))} = 1 THEN NULL "
                f"ELSE coalesce({_bit(self.name)} = 1, {inside}) END"
            }
        if self.is_trained:
            decision = f"{self.name}_decision"
            expressions[decision] = f"coalesce({_decision(self.name)}, e.{quoted(decision)})"
        return expressions


def _bit(column: str) -> str:
    return f"get_bit(m.{quoted(column)}, e.event::INTEGER)"


def _decision(gate: str) -> str:
    """SQL that puts a float together from its 32 bits, the highest first."""
    bits = [
        f"get_bit(m.{quoted(column)}, e.event::INTEGER * 8 + {bit})"
        for column in decision_columns(gate)
        for bit in range(8)
    ]
    number = " + ".join(f"{bit} * {2 ** (31 - place)}::BIGINT" for place, bit in enumerate(bits))
    return f"nullif(({number})::UINTEGER::BIT::FLOAT, 'nan'::FLOAT)"
