"""Write a sample's events as FCS, Parquet or CSV, or several samples' as AnnData."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyarrow import csv

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import Keywords
from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.formats.rows import spreadsheet_safe
from cytoarchive.methods.cytometry.channels import Channel


@dataclass(frozen=True)
class ExportedSample:
    """A sample as it leaves the archive."""

    metadata: dict[str, Any]  # its row of the sheet
    channels: dict[str, Channel]  # by column
    keywords: Keywords
    n_events: int
    # It yields at least one table of `event`, the channels and the populations.
    tables: Callable[[], Iterator[pa.Table]]

    def matrices(self) -> Iterator[NDArray]:
        for table in self.tables():
            yield np.column_stack([table[name].to_numpy() for name in self.channels])


def to_fcs(path: Path, sample: ExportedSample) -> None:
    with path.open("wb") as file:
        channels = list(sample.channels.values())
        if not all(channel.range for channel in channels):  # `$PnR` is required
            tops = np.max([np.fmax.reduce(m, initial=1) for m in sample.matrices()], axis=0)
            pairs = zip(channels, tops.tolist(), strict=True)
            channels = [replace(channel, range=channel.range or top) for channel, top in pairs]
        write_fcs(file, channels, sample.n_events, sample.matrices(), sample.keywords)


def to_parquet(path: Path, sample: ExportedSample) -> None:
    tables = sample.tables()
    first = next(tables)
    described = {name: [c.name, c.label, c.range] for name, c in sample.channels.items()}
    description = json.dumps({"keywords": sample.keywords, "channels": described})
    schema = first.schema.with_metadata({"cytoarchive": description})
    with pq.ParquetWriter(path, schema, compression="zstd", use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def to_csv(path: Path, sample: ExportedSample) -> None:
    with path.open("wb") as file:
        for i, table in enumerate(sample.tables()):
            for at, column in enumerate(table.columns):
                if column.type == pa.string():
                    safe = pa.array(map(spreadsheet_safe, column.to_pylist()), pa.string())
                    table = table.set_column(at, table.column_names[at], safe)
            names = [spreadsheet_safe(name) for name in table.column_names]
            csv.write_csv(table.rename_columns(names), file, csv.WriteOptions(include_header=not i))


def to_anndata(path: Path, samples: Sequence[ExportedSample]) -> None:
    """Write a row for each event. A channel that a sample lacks is NaN."""
    try:
        import anndata
        import pandas as pd
    except ImportError:
        raise InputError("AnnData needs the `anndata` package; install that extra") from None
    names = list(dict.fromkeys(name for sample in samples for name in sample.channels))
    tables = [table for sample in samples for table in sample.tables()]
    events = pa.concat_tables(tables, promote_options="default")
    values = np.column_stack([events[name].to_numpy() for name in names])
    nullable = {pa.bool_(): pd.BooleanDtype()}
    obs = events.drop_columns(names).to_pandas(types_mapper=nullable.get)
    sample_of = np.repeat(range(len(samples)), [sample.n_events for sample in samples])
    for name, column in pd.DataFrame([sample.metadata for sample in samples]).items():
        if column.notna().any() and name != "file":
            numeric = column.dtype.kind in "biuf"
            values_of = column.to_numpy() if numeric else pd.Categorical(column.map(str, "ignore"))
            obs[str(name).replace("/", "_")] = values_of[sample_of]
    obs.index = obs.index.astype(str)
    with anndata.settings.override(allow_write_nullable_strings=True):
        anndata.AnnData(values, obs=obs, var=pd.DataFrame(index=names)).write_h5ad(path)
