"""Open any file of events, whatever its name, as the samples that it holds."""

from pathlib import Path

from cytoarchive.errors import InputError
from cytoarchive.formats import lmd
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.event_table import looks_like_events, read_event_table
from cytoarchive.formats.fcs import FileBytes, is_fcs, parse_fcs

FCS_SUFFIXES = (".fcs", ".lmd")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".parquet")


def open_samples(path: Path) -> list[DataSet]:
    """Return the samples. FCS events are read on demand, so the file must not change meanwhile."""
    if not path.is_file():
        raise InputError("it is not a file" if path.exists() else "no such file")
    file = FileBytes(path)
    if is_fcs(file) or path.suffix.lower() in FCS_SUFFIXES:
        return lmd.samples(parse_fcs(file))
    return [read_event_table(path)]


def holds_events(path: Path) -> bool:
    """Return whether a file in a folder is meant to hold events, even if it cannot be read."""
    suffix = path.suffix.lower()
    if not path.is_file():  # a broken link, or a pipe that would never end
        return suffix in FCS_SUFFIXES
    if suffix in FCS_SUFFIXES or is_fcs(FileBytes(path)):
        return True
    return suffix in TABLE_SUFFIXES and looks_like_events(path)
