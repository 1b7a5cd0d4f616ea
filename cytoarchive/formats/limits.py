"""The largest table that is read."""

from cytoarchive.errors import InputError

MAX_BYTES = 400_000_000  # For a workbook, this is its size once unpacked.
MAX_CELLS = 50_000_000


def check_cell_count(count: int) -> None:
    if count > MAX_CELLS:
        raise InputError(f"it is over the limit of {MAX_CELLS:,} cells")
