"""The largest file and the largest table that are read."""

from pathlib import Path

from cytoarchive.errors import InputError

MAX_BYTES = 400_000_000  # For a workbook, this is its size once unpacked.
MAX_CELLS = 50_000_000


def read_whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"it is over the limit of {MAX_BYTES:,} bytes; split it into smaller files"
        )
    return path.read_bytes()


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(
            f"it is over the limit of {MAX_CELLS:,} cells; split it into smaller files"
        )
