"""Read FCS 1.0 to 3.2: the chain of data sets, each a HEADER, a TEXT and a DATA segment."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from numpy.typing import NDArray

from cytoarchive.errors import InputError, reading
from cytoarchive.formats import fcs_data
from cytoarchive.formats.dataset import DataSet, Keywords, check_size, whole_number
from cytoarchive.formats.fcs_offsets import HEADER_BYTES, StatedOffsets, delimited_span, locate
from cytoarchive.formats.fcs_start import choose_start
from cytoarchive.formats.fcs_text import MAX_TEXT_BYTES, parse_supplemental_text, parse_text

MAGIC = re.compile(rb"FCS ?(\d\.\d)")
MAGIC_BYTES = 7
MAX_DATA_SETS = 2_000  # a 1,536-well plate fits
JOINED_WITHIN = 32  # bytes of a data set's end, which allows for a checksum
BIT_ORDER_EVIDENCE = 1 << 16  # bytes


@dataclass(frozen=True)
class FileBytes:
    """A file that slices as `bytes` does, so that only the part in use is in memory."""

    path: Path

    def __len__(self) -> int:
        return self.path.stat().st_size

    def __getitem__(self, part: slice) -> bytes:
        start, stop, _ = part.indices(len(self))
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(max(stop - start, 0))


Bytes = bytes | FileBytes


def read_fcs(path: str | PathLike[str]) -> list[DataSet]:
    """Read every data set in an FCS or LMD file.

    Parameters
    ----------
    path : path
        The file.

    Returns
    -------
    list of DataSet
        Each data set's values as they are stored, with its channels and keywords. Most files
        have one.

    Raises
    ------
    InputError
        If the file cannot be read, or is not a valid FCS file.

    Examples
    --------
    >>> [tube] = cytoarchive.read_fcs("new.fcs")
    >>> tube.values.shape == (tube.n_events, len(tube.channels))
    True
    """
    with reading(path):
        data_sets = parse_fcs(FileBytes(Path(path)))
        for data_set in data_sets:
            data_set.values  # noqa: B018 - read now, while the file is as it was parsed
    return data_sets


def is_fcs(file: Bytes, offset: int = 0) -> bool:
    return bool(MAGIC.match(file[offset : offset + MAGIC_BYTES]))


def parse_fcs(file: Bytes) -> list[DataSet]:
    """Return the data sets, checked against the file's size. Their events are not read yet."""
    if not is_fcs(file):
        raise InputError(
            "not an FCS file: " + ("it has no FCS header" if len(file) else "it is empty")
        )
    data_sets: list[DataSet] = []
    offset: int | None = 0
    text_budget = MAX_TEXT_BYTES * 4  # for all data sets together
    while offset is not None:
        if len(data_sets) == MAX_DATA_SETS or text_budget < 0:
            raise InputError(
                f"it has over {MAX_DATA_SETS:,} data sets, or too much TEXT in them; export each "
                "data set as a separate file"
            )
        try:
            data_set, offset = _data_set(file, offset)
        except InputError as error:
            where = f"data set {len(data_sets) + 1}: " if data_sets else ""
            raise InputError(f"{where}{error}") from None
        text_budget -= sum(len(key) + len(value) + 2 for key, value in data_set.keywords.items())
        data_sets.append(data_set)
    return data_sets


def _data_set(file: Bytes, offset: int) -> tuple[DataSet, int | None]:
    """Return the data set whose HEADER is at `offset`, and the offset of the next one."""

    def read(start: int, stop: int) -> bytes:
        return file[offset + start : offset + stop]

    header = read(0, HEADER_BYTES)
    magic = MAGIC.match(header)
    if not magic or len(header) < HEADER_BYTES:
        raise InputError("HEADER is cut short: the file is truncated; copy it again")
    version = magic[1].decode()
    if not "1.0" <= version <= "3.2":
        raise InputError(
            f"FCS {version} is not a version that can be read (1.0 to 3.2); export it as FCS 3.1"
        )
    first, last, *data = (
        whole_number(header[i : i + 8].decode("latin-1")) for i in range(10, 42, 8)
    )
    if not first or not last or last <= first:
        raise InputError(
            "HEADER does not say where TEXT is; export the file again from the program that wrote "
            "it"
        )
    notes: list[str] = []
    keywords = _keywords(read, first, last, len(file) - offset, notes)
    following = _next_offset(file, offset, keywords, notes)
    length = (following if following and following < len(file) else len(file)) - offset
    in_text = whole_number(keywords.get("$BEGINDATA")), whole_number(keywords.get("$ENDDATA"))
    offsets = StatedOffsets(((data[0], data[1]), in_text), (first, last), length, read)
    last_byte = max([last, *offsets.ends])
    if not following and (joined := MAGIC.search(read(last_byte, last_byte + JOINED_WITHIN))):
        following = offset + last_byte + joined.start()  # files joined end to end
        offsets = replace(offsets, length=following - offset)
    n_events, read_events, repaired = _events(offsets, keywords, version)
    if following and not is_fcs(file, following):
        raise InputError(
            f"it ends before its next data set, which should start at byte {following:,}: "
            "the file is truncated; copy it again"
        )
    if repaired:
        notes.append("the offsets of DATA were wrong or missing, and were worked out from its size")
    data_set = DataSet(
        keywords,
        n_events,
        read_events,
        version,
        notes=tuple(notes),
        repaired=repaired,
        offset=offset,
    )
    return data_set, following


def _keywords(
    read: Callable[[int, int], bytes], first: int, last: int, length: int, notes: list[str]
) -> Keywords:
    """Return the keywords of TEXT, and of the supplemental TEXT if that can be read."""
    if last - first > MAX_TEXT_BYTES:
        raise InputError(
            f"TEXT is over the limit of {MAX_TEXT_BYTES:,} bytes; export the file again from the "
            "program that wrote it"
        )
    if last > length:
        raise InputError(
            f"TEXT ends {last + 1 - length:,} bytes early: the file is truncated; copy it again"
        )
    text = read(first, last + 1)
    keywords = parse_text(text)
    start, end = (whole_number(keywords.get(key)) for key in ("$BEGINSTEXT", "$ENDSTEXT"))
    if not start or not end or end <= start or first <= start <= last:
        return keywords
    is_readable = end <= length and end - start <= MAX_TEXT_BYTES
    more = parse_supplemental_text(read(start, end + 1), text[:1]) if is_readable else None
    if more is None:
        notes.append("its supplemental TEXT holds no keywords, and was ignored")
    return (more or {}) | keywords


def _next_offset(file: Bytes, offset: int, keywords: Keywords, notes: list[str]) -> int | None:
    """`$NEXTDATA` should count from its HEADER, but some writers count from the file's start."""
    step = whole_number(keywords.get("$NEXTDATA"))
    if not step:
        return None
    for following in (offset + step, step):
        if following > offset and is_fcs(file, following):
            return following
    if offset + step + MAGIC_BYTES > len(file):
        return offset + step
    notes.append("$NEXTDATA points to no data set, and was ignored")
    return None


def _events(
    offsets: StatedOffsets, keywords: Keywords, version: str
) -> tuple[int, Callable[[int, int], NDArray], bool]:
    """Return the number of events, a reader of them, and whether the offsets were corrected."""
    layouts = fcs_data.layouts(keywords, version)
    stated = whole_number(keywords.get("$TOT"))
    check_size(stated or 0, 0)
    if not layouts[0].row_bits:
        data = offsets.read(*delimited_span(offsets))
        values = fcs_data.decode_delimited(data, len(layouts[0].fields))
        if stated not in (None, len(values)):
            raise InputError(
                f"$TOT says {stated:,} events, but DATA holds {len(values):,}; export the file "
                "again from the program that wrote it"
            )
        return len(values), lambda start, stop: values[start:stop], False
    location = choose_start(locate(offsets, layouts, stated), offsets, keywords)
    layout = location.layout
    if layout.packed:
        evidence = min(layout.size(location.n_events), BIT_ORDER_EVIDENCE)
        layout = fcs_data.with_bit_order(
            layout, offsets.read(location.start, location.start + evidence)
        )

    def read(start: int, stop: int) -> NDArray:
        first_byte, first_bit = divmod(start * layout.row_bits, 8)
        data = offsets.read(location.start + first_byte, location.start + layout.size(stop))
        if len(data) < layout.size(stop) - first_byte:
            raise InputError("it changed while it was being read; try again")
        return fcs_data.decode(data, layout, stop - start, first_bit)

    return location.n_events, read, location.repaired
