"""Read the few FCS keywords that the archive uses. All others stay in the original file."""

import re
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from numpy.typing import NDArray

from cytoarchive.formats.dataset import DataSet, Keywords, number
from cytoarchive.formats.dates import readings
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.cytometry.vocabulary import parse_marker

STATE = "CYTOARCHIVE_VALUES"  # in files that we write: `final`, `compensated` and so on
TUBE_NAMES = ("TUBE NAME", "$FIL", "$SRC", "$SMNO", "TBNM", "TUBENAME", "GROUPNAME", "@SAMPLEID1")
MAX_TEXT = 200
MAX_DECADES = 12


@dataclass(frozen=True)
class Acquisition:
    instrument: str | None
    serial: str | None
    date: date | None  # None where day and month cannot be told apart


def acquisition(keywords: Keywords) -> Acquisition:
    written = keywords.get("$DATE") or keywords.get("$BEGINDATETIME", "")[:10]
    days = {moment.date() for moment in readings(written).values()}
    serial = keywords.get("$CYTSN") or keywords.get("CYTNUM", "")
    return Acquisition(
        keywords.get("$CYT", "")[:MAX_TEXT] or None,
        serial[:MAX_TEXT] or None,
        days.pop() if len(days) == 1 else None,
    )


def tube_names(keywords: Keywords) -> list[str]:
    """Return the names that tell controls from specimens.

    They can identify a patient, so they are never stored.
    """
    return [re.split(r"[\\/]", keywords[key])[-1] for key in TUBE_NAMES if key in keywords]


def channels_of(data_set: DataSet, stored: NDArray) -> list[Channel]:
    """Describe each channel. `stored` is a subsample of the values, as channels by events."""
    rows = zip(data_set.channels, stored, strict=True)
    return [_channel(data_set.keywords, n, name, row) for n, (name, row) in enumerate(rows, 1)]


def _channel(keywords: Keywords, n: int, name: str, stored: NDArray) -> Channel:
    def positive(key: str) -> float | None:
        value = number(keywords.get(key))
        return value if value and 1e-12 < value < 1e20 else None

    channel = Channel(
        name[:MAX_TEXT],
        _label(keywords, n)[:MAX_TEXT],
        stated_type=keywords.get(f"$P{n}TYPE", ""),
        stated_feature=keywords.get(f"$P{n}FEATURE", ""),
    )
    if "time" in (channel.detector.kind, parse_detector(channel.label).kind):
        return replace(channel, gain=1 / (positive("$TIMESTEP") or 1))
    # flowCore keeps `$PnR` as it was before it linearised the values.
    top = positive(f"FLOWCORE_$P{n}RMAX") or positive(f"$P{n}R")
    decades, at_zero = _amplifier(keywords.get(f"$P{n}E", ""))
    if decades and (keywords.get(f"$P{n}DATATYPE") or keywords.get("$DATATYPE")) in ("F", "D"):
        # The standard gives floats no log scale. Floats that state one may be logarithms, values
        # that were made linear already, or channel numbers as in a file of integers.
        finite = stored[np.isfinite(stored)]
        if finite.size and finite.max() <= decades * 1.01:
            top = decades
        elif (finite != finite.round()).any() or finite.max(initial=0) > (top or 0):
            decades, top = 0, max(top or 0, at_zero * 10**decades)
    return replace(
        channel,
        range=top,
        decades=decades if top else 0,
        at_zero=at_zero,
        gain=1 if decades else positive(f"$P{n}G") or 1,
        voltage=positive(f"$P{n}V"),
    )


def _label(keywords: Keywords, n: int) -> str:
    """Return `$PnS` if it names a known marker, and otherwise FCS 3.2's `$PnANALYTE` if given."""
    label, analyte = keywords.get(f"$P{n}S", ""), keywords.get(f"$P{n}ANALYTE", "")
    if not analyte or not parse_marker(analyte):
        return label
    marker = parse_marker(label)
    return label if marker and marker.known else analyte


def _amplifier(text: str) -> tuple[float, float]:
    """Return the decades and the value at zero. The common `4,0` means `4,1`."""
    parts = text.split(",")
    if len(parts) == 4:  # Both numbers have a decimal comma.
        parts = [".".join(parts[:2]), ".".join(parts[2:])]
    decades, at_zero, *_ = [*(number(part) or 0 for part in parts), 0]
    return decades if 0 < decades <= MAX_DECADES else 0, at_zero if 0 < at_zero < 1e12 else 1
