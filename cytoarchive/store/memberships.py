"""The results of a sample's gates, in a small Parquet file beside that of its events.

The file has one row. Each population is a column that holds a string of bits, one for each event.
So SQL joins one row to a sample, and not one to each event. A gate may have more such columns:
`NAME:unknown` marks the events without a label, and `NAME:decision 0` to `3` hold the four bytes of
each event's decision value. DuckDB numbers bits with 32-bit integers, so one would be too long.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership
from cytoarchive.store.columns import decision_columns, field_id, unknown_column


@dataclass(frozen=True)
class GateResult:
    """What one gate gives for some events, or for all of a sample's."""

    members: Membership
    decision: NDArray | None = None  # of a trained gate; NaN outside its parent

    def __getitem__(self, events: NDArray | slice) -> "GateResult":
        members = Membership(self.members.codes[events], self.members.classes)
        return GateResult(members, None if self.decision is None else self.decision[events])

    @classmethod
    def joined(cls, parts: list["GateResult"]) -> "GateResult":
        codes = np.concatenate([part.members.codes for part in parts])
        decisions = [part.decision for part in parts if part.decision is not None]
        members = Membership(codes, parts[0].members.classes)
        return cls(members, np.concatenate(decisions) if decisions else None)


class MembershipFile:
    """The columns of one sample's file, by gate. Without a path it is empty."""

    def __init__(self, path: Path | None, n_events: int) -> None:
        self._n_events = n_events
        self._columns: dict[str, dict[str, pa.Array]] = {}
        if path:
            with path.open("rb") as file:
                table = pq.ParquetFile(file).read(use_threads=False)
            for field, values in zip(table.schema, table.columns, strict=True):
                self._columns.setdefault(field.metadata[b"gate"].decode(), {})[field.name] = values

    @property
    def gates(self) -> list[str]:
        return list(self._columns)

    def result(self, gate: str) -> GateResult:
        columns = {name: values[0].as_buffer() for name, values in self._columns[gate].items()}
        planes = [columns.pop(name) for name in decision_columns(gate) if name in columns]
        decision = None
        if planes:
            as_bytes = np.column_stack([np.frombuffer(plane, np.uint8) for plane in planes])
            decision = as_bytes[: self._n_events].view(">f4")[:, 0].astype(np.float32)
        if gate in columns:
            codes = self._mask(columns[gate]).astype(np.int8)
            if unknown_column(gate) in columns:
                codes[self._mask(columns[unknown_column(gate)])] = UNKNOWN
            return GateResult(Membership(codes), decision)
        codes = np.full(self._n_events, UNKNOWN, np.int16)
        for code, bits in enumerate(columns.values()):
            codes[self._mask(bits)] = code
        classes = tuple(name.removeprefix(f"{gate}_") for name in columns)
        return GateResult(Membership(codes, classes), decision)

    def write(self, path: Path, kept: Collection[str], new: Mapping[str, GateResult]) -> None:
        """Write a file with some of this one's gates, which are not decoded, and new ones."""
        by_gate = {gate: self._columns[gate] for gate in kept if gate in self._columns}
        by_gate |= {gate: _encoded(gate, result) for gate, result in new.items()}
        fields, arrays = [], []
        for gate, columns in sorted(by_gate.items()):
            for name, values in columns.items():
                metadata = {"PARQUET:field_id": str(field_id(name)), "gate": gate}
                fields.append(pa.field(name, pa.binary(), metadata=metadata))
                arrays.append(values)
        table = pa.Table.from_arrays(arrays, schema=pa.schema(fields))
        with path.open("wb") as file:
            pq.write_table(
                table, file, compression="zstd", use_dictionary=False, write_statistics=False
            )

    def _mask(self, bits: pa.Buffer) -> NDArray:
        return np.unpackbits(np.frombuffer(bits, np.uint8), count=self._n_events).view(bool)


def _encoded(gate: str, result: GateResult) -> dict[str, pa.Array]:
    members = result.members
    masks = members.masks(gate)
    if members.classes is None and (unknown := members.codes == UNKNOWN).any():
        masks[unknown_column(gate)] = unknown
    columns = {name: np.packbits(mask) for name, mask in masks.items()}
    if result.decision is not None:
        values = np.where(np.isfinite(result.decision), result.decision, np.nan).astype(">f4")
        planes = values.view(np.uint8).reshape(-1, 4).T
        columns |= zip(decision_columns(gate), planes, strict=True)
    # DuckDB has no empty string of bits, so a sample without events needs the byte at the end.
    return {name: pa.array([data.tobytes() + b"\0"], pa.binary()) for name, data in columns.items()}
