"""A sample's events as a Parquet file."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.membership import UNKNOWN, Membership
from cytoarchive.store.views import field_id

LEVEL = -1  # a fifth quicker than zstd's default, for files 2% larger
Chunk = Mapping[str, NDArray | Membership]  # a run of events, column by column


def write_events(path: Path, chunks: Iterable[Chunk]) -> None:
    """One row group a chunk, of which there must be one. Values that are not finite become NULL."""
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


def read_events(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group)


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
