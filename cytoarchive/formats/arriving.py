"""Tell from outside whether a file that another program is writing may be complete."""

from pathlib import Path

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import FileBytes, is_fcs, parse_fcs
from cytoarchive.formats.sources import FCS_SUFFIXES, holds_events

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".dbf")
SCRATCH_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download")
SHORT, LONG = 1, 30  # seconds without a change
SHEET = 2, 8  # a sheet in text that ends with a whole line, and one that may not
BLANK_END = 512  # bytes


def is_scratch(path: Path) -> bool:
    return path.name.startswith("~") or path.suffix.lower() in SCRATCH_SUFFIXES


def settling_time(path: Path) -> float:
    """Short where a cut file would be refused, and tried again; long where it would pass."""
    try:
        if not path.is_file():
            return SHORT
        file = FileBytes(path)
        end = file[-BLANK_END:]
        if is_fcs(file):
            data_sets = parse_fcs(file)
            more = data_sets[-1].keywords.get("$NEXTDATA", "").strip("0 ")
            doubtful = more or any(own.repaired or not own.n_events for own in data_sets)
            return LONG if doubtful or not end.strip(b"\0") else SHORT  # copying may reserve space
        if path.suffix.lower() not in (".parquet", *FCS_SUFFIXES) and holds_events(path):
            return LONG
        return SHEET[not end.endswith(b"\n")] if path.suffix.lower() in (".csv", ".tsv") else SHORT
    except (InputError, OSError):
        return SHORT
