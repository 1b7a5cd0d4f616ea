"""Name a sample's channels, and choose the ones that make up its panel."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import Detector, Kind, fold, parse_detector
from cytoarchive.methods.cytometry.vocabulary import Marker, parse_marker

IGNORED = "-"  # as a label or a rule's marker: the detector is not in use
SCATTER = ("FSC", "SSC")
# Columns of `events` that are not channels, in lower case.
RESERVED = ("sample_id", "event", "filename", "debris", "doublets", "dead")
NOT_PHENOTYPE = re.compile(r"(BC|BARCODE|DNA|INTERCALATOR|EQ|BEADS?|IR(IDIUM)?)\d*(BEADS?)?")

Rules = Mapping[str, str]  # a folded label or detector name -> its marker


@dataclass(frozen=True)
class ChannelName:
    column: str  # in `events`
    kind: Kind
    compared_as: str | None = None  # its name in the panel; None if it is not compared


@dataclass(frozen=True)
class Naming:
    names: tuple[ChannelName, ...]  # one for each channel
    by_detector: bool  # The file names no marker, so its detectors make up the panel.

    @cached_property
    def compared(self) -> dict[str, int]:
        """Return the panel's markers in order, each with the position of its channel."""
        pairs = ((name.compared_as, i) for i, name in enumerate(self.names) if name.compared_as)
        return dict(sorted(pairs, key=lambda pair: marker_order(pair[0])))


def marker_order(marker: str) -> tuple[bool, str]:
    """Return a sort key that puts scatter first, and CD3 before CD10."""
    return marker[:3] not in SCATTER, re.sub(r"\d+", lambda m: m[0].zfill(6), marker.upper())


def rule_keys(channel: Channel, shared: bool) -> list[str]:
    """Return the names by which a rule can mean this channel: its label, marker and detector.

    shared: the rule is for the whole archive. It then cannot reach a labelled channel by its
    detector, because that detector carries other markers in other tubes.
    """
    marker = parse_marker(channel.label)
    detector = "" if shared and _marker_in_label(channel) else channel.detector.name
    texts = (channel.label, marker.name if marker else "", detector, detector and channel.name)
    return [fold(text) for text in texts if fold(text)]


def name_channels(
    channels: list[Channel], archive_rules: Rules, sample_rules: Rules | None = None
) -> Naming:
    """Give each channel its column and its name in the panel. A sample's rules come first."""
    by_rule = (
        _marker_by_rule(channel, sample_rules or {}, shared=False)
        or _marker_by_rule(channel, archive_rules, shared=True)
        for channel in channels
    )
    return _naming(tuple(channels), tuple(by_rule))


@lru_cache(256)  # Each file is named several times, and many files have the same channels.
def _naming(channels: Sequence[Channel], by_rule: Sequence[str | None]) -> Naming:
    kinds = [_kind(channel, rule) for channel, rule in zip(channels, by_rule, strict=True)]
    stains = [i for i, kind in enumerate(kinds) if kind in ("fluorescence", "mass")]
    markers = _markers({i: channels[i] for i in stains}, by_rule)
    by_detector = bool(stains) and not markers
    columns = [
        _default_column(channel, kind) for channel, kind in zip(channels, kinds, strict=True)
    ]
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
        is_phenotype = by_rule[i] or not NOT_PHENOTYPE.fullmatch(fold(markers[i]))
        if is_phenotype and by_rule[i] != IGNORED:
            compared[i] = name
    scatters = {
        i: channels[i]
        for i, kind in enumerate(kinds)
        if kind == "scatter" and by_rule[i] != IGNORED
    }
    for side in SCATTER:
        if (main := _main_scatter(side, scatters, by_rule)) is not None:
            compared[main] = side
            columns[main] = _scatter_name(parse_detector(by_rule[main] or "")) or columns[main]
    columns = _number_repeats(columns, first=list(compared))
    names = (ChannelName(columns[i], kinds[i], compared.get(i)) for i in range(len(channels)))
    return Naming(tuple(names), by_detector)


def canonical(marker: str) -> str:
    """Return a marker that a user typed, as the archive spells it."""
    parsed = parse_marker(marker)
    return parsed.name if parsed and parsed.known else marker.strip()


def _marker_by_rule(channel: Channel, rules: Rules, shared: bool) -> str | None:
    if not rules:
        return None
    return next((rules[key] for key in rule_keys(channel, shared) if key in rules), None)


def _kind(channel: Channel, rule: str | None) -> Kind:
    """Old files call channels `P1` or `PMT1`, and say `FSC-H` or `Time` in the label."""
    kind = channel.detector.kind
    if rule and rule != IGNORED and kind != "mass":
        return "scatter" if _scatter_name(parse_detector(rule)) else "fluorescence"
    by_label = parse_detector(channel.label).kind if fold(channel.label) else kind
    return by_label if kind == "fluorescence" and by_label in ("scatter", "time") else kind


def _scatter_name(detector: Detector) -> str | None:
    if detector.key not in SCATTER:
        return None
    return f"{detector.key}-{detector.signal}" if detector.signal else detector.key


def _default_column(channel: Channel, kind: Kind) -> str:
    """Return the column of a channel that has no marker."""
    if kind == "time":
        return "Time"
    if kind == "scatter":
        name = _scatter_name(channel.detector) or _scatter_name(parse_detector(channel.label))
        return name or channel.detector.name
    return channel.detector.name


def _markers(stains: dict[int, Channel], by_rule: Sequence[str | None]) -> dict[int, str]:
    """Return the marker of each stained channel that has one."""
    labels = {i: _marker_in_label(channel) for i, channel in stains.items()}
    names = {i: parse_marker(channel.detector.name) for i, channel in stains.items()}
    if any(labels.values()):
        # Beside labelled channels, an unlabelled one is unused unless its name is a known marker.
        found = {i: labels[i] or _known_antibody(names[i]) for i in stains}
    else:
        found = names if any(map(_known_antibody, names.values())) else {}
    markers = {i: m.name for i, m in found.items() if m and stains[i].label != IGNORED}
    return markers | {i: rule for i in stains if (rule := by_rule[i]) and rule != IGNORED}


def _marker_in_label(channel: Channel) -> Marker | None:
    """A label that only repeats the channel's name counts as no label."""
    if fold(channel.label) == fold(channel.name):
        return None
    return parse_marker(channel.label.replace(f"({channel.name})", ""))


def _known_antibody(marker: Marker | None) -> Marker | None:
    """Return the marker if it is a known antibody, and not a dye.

    Dyes are left out because detectors are named after them too: `DAPI-A`, `GFP-A`.
    """
    stains = ("DAPI", "PI", "7-AAD", "Hoechst", "GFP", "DRAQ5", "DRAQ7")
    return marker if marker and marker.known and marker.name not in stains else None


def _main_signals(channels: Sequence[Channel], markers: dict[int, str]) -> list[int]:
    """Choose one channel for each marker and detector. Prefer compensated, then log, then area."""

    def rank(i: int) -> tuple[bool, ...]:
        detector = channels[i].detector
        return not detector.compensated, not channels[i].log, detector.signal == "H"

    best: dict[tuple[str, str], int] = {}
    for i in sorted(markers, key=rank):
        if channels[i].detector.signal != "W":
            best.setdefault((channels[i].detector.key, markers[i]), i)
    return [best[key] for key in sorted(best)]


def _main_scatter(
    side: str, channels: dict[int, Channel], by_rule: Sequence[str | None]
) -> int | None:
    """Choose the channel that a rule names. Otherwise prefer the blue laser, linear and area."""
    ranked = []
    for i, channel in channels.items():
        detector = channel.detector
        if by_rule[i] or detector.kind != "scatter":
            detector = parse_detector(by_rule[i] or channel.label)
        if side in detector.key and detector.signal != "W":
            blue = "488" in channel.label + channel.name
            unusual = detector.key != side, not blue, channel.log, detector.signal == "H"
            ranked.append((not by_rule[i], *unusual, i))
    return min(ranked)[-1] if ranked else None


def _number_repeats(columns: list[str], first: list[int]) -> list[str]:
    """Make the names differ by more than letter case. The channels in `first` keep theirs."""
    in_use, result = set(RESERVED), list(columns)
    for i in dict.fromkeys([*first, *range(len(columns))]):
        repeat = 1
        while result[i].lower() in in_use:
            repeat += 1
            result[i] = f"{columns[i]}_{repeat}"
        in_use.add(result[i].lower())
    return result
