"""Decide how long to wait for a file that another program may still be writing."""

from pathlib import Path

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs import FileBytes, is_fcs, parse_fcs
from cytoarchive.formats.sources import FCS_SUFFIXES, holds_events

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods", ".dbf")
SCRATCH_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download")
SHORT, LONG = 1, 30  # seconds without a change
SHEET_WITH_LINE_END, SHEET_WITHOUT_LINE_END = 2, 8  # The second may be cut inside its last line.
BLANK_END = 512  # bytes


def is_scratch(path: Path) -> bool:
    return path.name.startswith("~") or path.suffix.lower() in SCRATCH_SUFFIXES


def settling_time(path: Path) -> float:
    """Return for how many seconds a file must stay unchanged before it is read.

    The wait is short if an incomplete file would be refused, because it is then tried again. It is
    long if an incomplete file could be taken for a complete one.
    """
    try:
        if not path.is_file():
            return SHORT
        file = FileBytes(path)
        end = file[-BLANK_END:]
        if is_fcs(file):
            data_sets = parse_fcs(file)
            announces_more = data_sets[-1].keywords.get("$NEXTDATA", "").strip("0 ")
            is_unfinished = any(
                data_set.repaired or not data_set.n_events for data_set in data_sets
            )
            ends_in_zeros = not end.strip(b"\0")  # A copying program may reserve the space first.
            return LONG if announces_more or is_unfinished or ends_in_zeros else SHORT
        if path.suffix.lower() not in (".parquet", *FCS_SUFFIXES) and holds_events(path):
            return LONG
        if path.suffix.lower() in (".csv", ".tsv"):
            return SHEET_WITH_LINE_END if end.endswith(b"\n") else SHEET_WITHOUT_LINE_END
        return SHORT
    except (InputError, OSError):
        return SHORT
