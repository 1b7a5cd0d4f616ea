"""Name a sample's channels, and choose the ones that make up its panel."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import Kind, fold, parse_detector
from cytoarchive.methods.cytometry.vocabulary import Marker, parse_marker

IGNORED = "-"  # as a label or a rule's marker: the detector is not in use
SCATTER = ("FSC", "SSC")
# Columns of `events` that are not channels, in lower case.
RESERVED = ("sample_id", "event", "filename", "debris", "doublets", "dead")
NOT_PHENOTYPE = re.compile(r"(BC|BARCODE|DNA|INTERCALATOR|EQ|BEADS?|IR(IDIUM)?)\d*(BEADS?)?")

Rules = Mapping[str, str]  # a folded label or detector name -> its marker


@dataclass(frozen=True)
class Name:
    column: str  # in `events`
    kind: Kind
    compared_as: str | None = None  # its name in the panel; None if it enters no similarity


@dataclass(frozen=True)
class Naming:
    names: tuple[Name, ...]  # one for each channel
    by_detector: bool  # the file names no marker

    @cached_property
    def compared(self) -> dict[str, int]:
        """The panel's markers in order, each with the position of its channel."""
        pairs = ((name.compared_as, i) for i, name in enumerate(self.names) if name.compared_as)
        return dict(sorted(pairs, key=lambda pair: marker_order(pair[0])))


def marker_order(marker: str) -> tuple[bool, str]:
    """Scatter first; then CD3 before CD10."""
    return marker[:3] not in SCATTER, re.sub(r"\d+", lambda m: m[0].zfill(6), marker.upper())


def rule_keys(channel: Channel, shared: bool) -> list[str]:
    """What a rule may call this channel, most specific first: label, marker, detector.

    A rule that the whole archive shares does not overrule a label by way of its detector.
    """
    marker = parse_marker(channel.label)
    detector = "" if shared and _labelled(channel) else channel.detector.name
    texts = (channel.label, marker.name if marker else "", detector)
    return [fold(text) for text in texts if fold(text)]


def name_channels(channels: list[Channel], shared: Rules, own: Rules | None = None) -> Naming:
    ruled = [
        _ruled(channel, own or {}, False) or _ruled(channel, shared, True) for channel in channels
    ]
    kinds = [_kind(channel, rule) for channel, rule in zip(channels, ruled, strict=True)]
    stains = [i for i, kind in enumerate(kinds) if kind in ("fluorescence", "mass")]
    markers = _markers({i: channels[i] for i in stains}, ruled)
    by_detector = bool(stains) and not markers
    columns = [_own_name(channel, kind) for channel, kind in zip(channels, kinds, strict=True)]
    compared: dict[int, str] = {}
    if by_detector:
        markers = {i: channels[i].detector.key for i in stains if channels[i].label != IGNORED}
    else:
        for i, marker in markers.items():
            signal = channels[i].detector.signal
            columns[i] = f"{marker}-{signal}" if signal else f"{marker}-Lin"
    seen: Counter[str] = Counter()
    for i in _main_signals(channels, markers):
        seen[markers[i]] += 1
        name = markers[i] if seen[markers[i]] == 1 else f"{markers[i]}_{seen[markers[i]]}"
        columns[i] = columns[i] if by_detector else name
        if ruled[i] != IGNORED and (ruled[i] or not NOT_PHENOTYPE.fullmatch(fold(markers[i]))):
            compared[i] = name
    for side in SCATTER:
        usable = [i for i, kind in enumerate(kinds) if kind == "scatter" and ruled[i] != IGNORED]
        if (main := _main_scatter(side, {i: channels[i] for i in usable}, ruled)) is not None:
            compared[main] = side
            columns[main] = _scatter_name(ruled[main]) or columns[main]
    columns = _distinct(columns, first=list(compared))
    names = (Name(columns[i], kinds[i], compared.get(i)) for i in range(len(channels)))
    return Naming(tuple(names), by_detector)


def canonical(marker: str) -> str:
    """A marker that a user typed, as the archive spells it."""
    parsed = parse_marker(marker)
    return parsed.name if parsed and parsed.known else marker.strip()


def _ruled(channel: Channel, rules: Rules, shared: bool) -> str | None:
    return (
        next((rules[key] for key in rule_keys(channel, shared) if key in rules), None)
        if rules
        else None
    )


def _kind(channel: Channel, rule: str | None) -> Kind:
    """Old files call channels `P1` or `PMT1`, and say `FSC-H` or `Time` in the label."""
    kind = channel.detector.kind
    if rule and rule != IGNORED and kind != "mass":
        return "scatter" if _scatter_name(rule) else "fluorescence"
    labelled = parse_detector(channel.label).kind if fold(channel.label) else kind
    return labelled if kind == "fluorescence" and labelled in ("scatter", "time") else kind


def _scatter_name(text: str | None) -> str | None:
    detector = parse_detector(text or "")
    if detector.key not in SCATTER:
        return None
    return f"{detector.key}-{detector.signal}" if detector.signal else detector.key


def _own_name(channel: Channel, kind: Kind) -> str:
    if kind == "time":
        return "Time"
    scatter = kind == "scatter" and (_scatter_name(channel.name) or _scatter_name(channel.label))
    return scatter or channel.detector.name


def _markers(stains: dict[int, Channel], ruled: list[str | None]) -> dict[int, str]:
    """The marker on each stained channel that has one."""
    labels = {i: _labelled(channel) for i, channel in stains.items()}
    names = {i: parse_marker(channel.detector.name) for i, channel in stains.items()}
    if any(labels.values()):
        # Beside labelled channels, an unlabelled one is unused unless it is plainly a marker.
        found = {i: labels[i] or _known_antibody(names[i]) for i in stains}
    else:
        found = names if any(map(_known_antibody, names.values())) else {}
    markers = {i: m.name for i, m in found.items() if m and stains[i].label != IGNORED}
    return markers | {i: rule for i in stains if (rule := ruled[i]) and rule != IGNORED}


def _labelled(channel: Channel) -> Marker | None:
    """A label that only repeats the channel's name says nothing more."""
    if fold(channel.label) == fold(channel.name):
        return None
    return parse_marker(channel.label.replace(f"({channel.name})", ""))


def _known_antibody(marker: Marker | None) -> Marker | None:
    """Detectors are also named after stains, as in `DAPI-A` and `GFP-A`."""
    stains = ("DAPI", "PI", "7-AAD", "Hoechst", "GFP", "DRAQ5", "DRAQ7")
    return marker if marker and marker.known and marker.name not in stains else None


def _main_signals(channels: list[Channel], markers: dict[int, str]) -> list[int]:
    """One channel for each marker on each detector: compensated, log and area come first."""

    def rank(i: int) -> tuple[bool, ...]:
        detector = channels[i].detector
        return not detector.compensated, not channels[i].log, detector.signal == "H"

    best: dict[tuple[str, str], int] = {}
    for i in sorted(markers, key=rank):
        if channels[i].detector.signal != "W":
            best.setdefault((channels[i].detector.key, markers[i]), i)
    return [best[key] for key in sorted(best)]


def _main_scatter(side: str, channels: dict[int, Channel], ruled: list[str | None]) -> int | None:
    """The user's choice; else the usual laser's, linear before log and area before height."""
    ranked = []
    for i, channel in channels.items():
        named = channel.name if channel.detector.kind == "scatter" else channel.label
        detector = parse_detector(ruled[i] or named)
        if side in detector.key and detector.signal != "W":
            blue = "488" in channel.label + channel.name
            unusual = detector.key != side, not blue, channel.log, detector.signal == "H"
            ranked.append((not ruled[i], *unusual, i))
    return min(ranked)[-1] if ranked else None


def _distinct(columns: list[str], first: list[int]) -> list[str]:
    """Number the repeats, since SQL ignores case. The channels in `first` keep their names."""
    taken, result = set(RESERVED), list(columns)
    for i in dict.fromkeys([*first, *range(len(columns))]):
        repeat = 1
        while result[i].lower() in taken:
            repeat += 1
            result[i] = f"{columns[i]}_{repeat}"
        taken.add(result[i].lower())
    return result
