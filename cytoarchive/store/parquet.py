"""A sample's events as a Parquet file."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership
from cytoarchive.store.columns import field_id
from cytoarchive.store.memberships import GateResult, MembershipFile

LEVEL = -1  # a fifth quicker than zstd's default, for files 2% larger
Chunk = Mapping[str, NDArray | Membership]  # a run of events, column by column


def write_events(path: Path, chunks: Iterable[Chunk]) -> None:
    """Write one or more chunks, each as a row group. Values that are not finite become NULL."""
    tables = map(as_table, chunks)
    first = next(tables)
    floats = [field.name for field in first.schema if field.type == pa.float32()]
    encodings = dict.fromkeys(floats, "BYTE_STREAM_SPLIT") | {"event": "DELTA_BINARY_PACKED"}
    texts = [field.name for field in first.schema if field.type == pa.string()]
    options = {"use_dictionary": texts, "write_statistics": False, "column_encoding": encodings}
    with (
        path.open("wb") as file,
        pq.ParquetWriter(
            file, first.schema, compression="zstd", compression_level=LEVEL, **options
        ) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table)


def read_events(path: Path, memberships: Path | None = None) -> Iterator[pa.Table]:
    """A sample's events, a row group at a time, with the columns of the gates in `memberships`."""
    with path.open("rb") as handle, pq.ParquetFile(handle) as file:
        stored, start = MembershipFile(memberships, file.metadata.num_rows), 0
        results = {gate: stored.result(gate) for gate in stored.gates}
        for group in range(file.num_row_groups):
            table = file.read_row_group(group)
            rows = slice(start, start := start + len(table))
            gated = as_table(gate_chunk({gate: result[rows] for gate, result in results.items()}))
            # An expert's debris replaces that of the cleanup rule.
            replaced = {name.lower() for name in gated.column_names}
            table = table.drop_columns([n for n in table.column_names if n.lower() in replaced])
            for field, values in zip(gated.schema, gated.columns, strict=True):
                table = table.append_column(field, values)
            yield table


def gate_chunk(results: Mapping[str, GateResult]) -> Chunk:
    """The columns that some gates have in `events`."""
    columns: dict[str, NDArray | Membership] = {}
    for gate, result in results.items():
        if result.decision is not None:
            columns[f"{gate}_decision"] = result.decision
        columns[gate] = result.members
    return columns


def as_table(chunk: Chunk) -> pa.Table:
    arrays = [_array(values) for values in chunk.values()]
    fields = (
        pa.field(name, array.type, metadata={"PARQUET:field_id": str(field_id(name))})
        for name, array in zip(chunk, arrays, strict=True)
    )
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _array(values: NDArray | Membership) -> pa.Array:
    if isinstance(values, Membership):
        unknown = values.codes == UNKNOWN
        if values.classes is None:
            return pa.array(values.codes == 1, mask=unknown if unknown.any() else None)
        return pa.array(values.classes, pa.string()).take(pa.array(values.codes, mask=unknown))
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        return pa.array(values, mask=~finite)
    return pa.array(values)
