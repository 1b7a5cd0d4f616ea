"""Beckman Coulter's LMD files, whose two data sets hold the same events.

The first is 10-bit and compensated, and alone has the marker names, the date and `$DFCiTOj`. The
second is 20-bit, linear and uncompensated, with other channels in another order.
"""

import re
from dataclasses import replace

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import DataSet, whole_number
from cytoarchive.methods.cytometry.detectors import parse_detector

CHANNEL_NAME = re.compile(r"(FS|SS|FL\d+)( (INT|PEAK|TOF))? (LIN|LOG)", re.IGNORECASE)
CHANNEL_OR_MATRIX = re.compile(r"[$@]P\d+[A-Z]+|\$SPILLOVER|\$COMP|SPILL")
UNUSED = "-"


def is_first_set(data_set: DataSet) -> bool:
    """Return whether the channels are named as in an LMD's first, already compensated, data set."""
    return any(CHANNEL_NAME.fullmatch(name) for name in data_set.channels)


def samples(data_sets: list[DataSet]) -> list[DataSet]:
    """Return one data set for each sample in a file.

    A Beckman Coulter LMD file stores one sample as two data sets, and these are merged.
    """
    first = data_sets[0]
    if (
        len(data_sets) == 1
        and is_first_set(first)
        and whole_number(first.keywords.get("$NEXTDATA"))
    ):
        raise InputError("its second data set is missing: the file is damaged; copy it again")
    return [_merged(*data_sets)] if _is_lmd(data_sets) else data_sets


def _is_lmd(data_sets: list[DataSet]) -> bool:
    if len(data_sets) != 2:
        return False
    first, second = data_sets
    return is_first_set(first) and not is_first_set(second) and first.version != second.version


def _merged(first: DataSet, second: DataSet) -> DataSet:
    """Return the second set's events with the first's metadata, matched by detector."""
    keywords = {k: v for k, v in first.keywords.items() if not CHANNEL_OR_MATRIX.fullmatch(k)}
    keywords |= {key: value for key, value in second.keywords.items() if value}
    numbers_by_signal: dict[tuple[str, str], list[int]] = {}
    for n, name in enumerate(first.channels, 1):
        numbers_by_signal.setdefault(_signal(name), []).append(n)
    for n, name in enumerate(second.channels, 1):
        same_detector = numbers_by_signal.get(_signal(name), [])  # It may be linear and log.
        labels = (first.keywords.get(f"$P{i}S", "") for i in same_detector)
        named = (label for label in labels if label and not CHANNEL_NAME.fullmatch(label))
        keywords[f"$P{n}S"] = next(named, "") if same_detector else UNUSED
        keywords[f"$P{n}V"] = (
            first.keywords.get(f"$P{same_detector[0]}V", "") if same_detector else ""
        )
    return replace(second, keywords=keywords, offset=first.offset)


def _signal(name: str) -> tuple[str, str]:
    detector = parse_detector(name)
    return detector.key, detector.signal or "A"
