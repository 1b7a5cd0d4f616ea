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
        raise StoreError(
            f"the column '{lost.pop()}' would get the same Parquet field id as another column; "
            "rename it"
        )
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
    sources: frozenset[str]  # what made it in the samples, such as `rule`, `SQL` or `SVM`
    # Some events' files have it: from a cleanup rule, or because they are older than format 3.
    is_in_events_files: bool

    @property
    def is_trained(self) -> bool:
        return "SVM" in self.sources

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
        if self.sources == {"rule"}:
            return []
        columns = [f"{self.name}_{name}" for name in self.classes] or [self.name]
        if self._may_be_unknown:
            columns.append(unknown_column(self.name))
        return columns + (decision_columns(self.name) if self.is_trained else [])

    def expressions(self) -> dict[str, str]:
        """Return SQL for its columns in `events`, from an event `e` and its memberships `m`.

        Every query has to bind this SQL, so it has no more parts than the gate needs.
        """
        if not self.bit_columns:
            return {}
        if self.classes:
            cases = (
                f"WHEN {_bit(f'{self.name}_{name}')} THEN {literal(name)}" for name in self.classes
            )
            member = f"CASE {' '.join(cases)} END"
        else:
            member = _bit(self.name)
        expressions = {self.name: member}
        if self.is_trained:
            expressions[f"{self.name}_decision"] = _decision(self.name)
        if self.is_in_events_files:
            expressions = {n: f"coalesce({sql}, e.{quoted(n)})" for n, sql in expressions.items()}
        if self._may_be_unknown:
            unknown = _bit(unknown_column(self.name))
            expressions[self.name] = (
                f"CASE WHEN {unknown} THEN NULL ELSE {expressions[self.name]} END"
            )
        return expressions

    @property
    def _may_be_unknown(self) -> bool:
        """Tell whether an event's membership can be NULL.

        A SQL condition decides every event, and an event of unknown class is in no class.
        """
        return not self.classes and self.sources != {"SQL"}


def select_list(expressions: Mapping[str, str]) -> str:
    """Return more columns for the end of a SELECT's list, from their names and SQL."""
    return "".join(f", {text} AS {quoted(name)}" for name, text in expressions.items())


def _bit(column: str) -> str:
    return f"get_bit(m.{quoted(column)}, e.event::INTEGER)::BOOLEAN"


def _decision(gate: str) -> str:
    """Return SQL that puts a float together from its 32 bits, the highest first."""
    bits = [
        f"get_bit(m.{quoted(column)}, e.event::INTEGER * 8 + {bit})"
        for column in decision_columns(gate)
        for bit in range(8)
    ]
    number = " + ".join(f"{bit} * {2 ** (31 - place)}::BIGINT" for place, bit in enumerate(bits))
    # The exponent's two highest bits are both set in NaN, and in no number below 2^65.
    is_missing = f"{bits[1]} + {bits[2]} = 2"
    return f"CASE WHEN {is_missing} THEN NULL ELSE ({number})::UINTEGER::BIT::FLOAT END"
