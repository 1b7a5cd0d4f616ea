"""Write FCS 3.1."""

from collections.abc import Iterable
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from cytoarchive.formats.dataset import Keywords
from cytoarchive.formats.fcs_offsets import CHECKSUM_BYTES, HEADER_BYTES, TOO_LARGE
from cytoarchive.formats.keywords import STATE
from cytoarchive.methods.cytometry.channels import Channel

DELIMITER = "\f"  # No name contains it, so no escape is needed, which some readers mishandle.
OFFSET_DIGITS = 14  # fixed, so that TEXT's length does not depend on the offsets in it
UNUSED_SEGMENTS = ("$BEGINANALYSIS", "$ENDANALYSIS", "$BEGINSTEXT", "$ENDSTEXT", "$NEXTDATA")


def write_fcs(
    file: BinaryIO,
    channels: list[Channel],
    n_events: int,
    chunks: Iterable[NDArray],
    keywords: Keywords,
) -> None:
    """Write one data set of float32, from chunks of events by channels."""
    file.write(_header_and_text(channels, n_events, keywords))
    for chunk in chunks:
        file.write(np.ascontiguousarray(chunk, "<f4").data)
    file.write(b"0" * CHECKSUM_BYTES)


def blank_data_set(length: int, last: bool) -> bytes:
    """Return an empty data set to overwrite another, so that the later ones keep their offsets."""
    text = f"|$PAR|1|$TOT|0|$DATATYPE|I|$P1B|8|$NEXTDATA|{0 if last else length}|".encode()
    text += f"{STATE}|removed|".encode()
    return (_header(len(text), 0, 0) + text).ljust(length)


def _header_and_text(channels: list[Channel], n_events: int, extra: Keywords) -> bytes:
    keywords = dict.fromkeys(UNUSED_SEGMENTS, "0")
    keywords |= {"$BYTEORD": "1,2,3,4", "$DATATYPE": "F", "$MODE": "L"}
    keywords |= {"$PAR": str(len(channels)), "$TOT": str(n_events)}
    for n, channel in enumerate(channels, 1):
        keywords |= {f"$P{n}N": channel.name.replace(",", " "), f"$P{n}S": channel.label}
        keywords |= {f"$P{n}B": "32", f"$P{n}E": "0,0"}
        keywords[f"$P{n}R"] = str(max(int(np.ceil(channel.range or 0)), 1))
        keywords[f"$P{n}V"] = f"{channel.voltage:g}" if channel.voltage else ""

    def text(start: int, end: int) -> bytes:
        where = {"$BEGINDATA": f"{start:0{OFFSET_DIGITS}}", "$ENDDATA": f"{end:0{OFFSET_DIGITS}}"}
        pairs = [pair for pair in (where | keywords | extra).items() if pair[1]]
        words = (word.replace(DELIMITER, DELIMITER * 2) for pair in pairs for word in pair)
        return DELIMITER.join(["", *words, ""]).encode()

    length = len(text(0, 0))
    start = HEADER_BYTES + length
    span = (start, start + 4 * n_events * len(channels) - 1)  # Empty DATA ends before its start.
    return _header(length, *(span if span[1] < TOO_LARGE else (0, 0))) + text(*span)


def _header(text_length: int, data_start: int, data_end: int) -> bytes:
    offsets = (HEADER_BYTES, HEADER_BYTES + text_length - 1, data_start, data_end, 0, 0)
    return ("FCS3.1    " + "".join(f"{offset:8}" for offset in offsets)).encode()
