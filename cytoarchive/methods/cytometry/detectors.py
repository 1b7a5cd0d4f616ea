"""What a channel's name (`$PnN`) says: which detector, which signal, and what kind of channel."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

Kind = Literal["scatter", "fluorescence", "mass", "time", "bookkeeping"]

COMPENSATED = re.compile(r"(?:FJComp|Comp)[-_. ](.+)|<(.+)>", re.IGNORECASE)
SIGNALS = {"A": "A", "AREA": "A", "INT": "A", "H": "H", "HEIGHT": "H", "PEAK": "H"}
SIGNALS |= {"W": "W", "WIDTH": "W", "TOF": "W"}
# `-A`, `.H`, ` INT LOG`, ` Lin`, `-HLog`, ` LogH`, `-Peak-Lin`, `-Height`
SUFFIX = re.compile(
    rf"(?:[-_. ]+(?P<signal>{'|'.join(SIGNALS)})(?:[-_. ]*(?P<amplifier>LIN|LOG))?"
    r"|[-_. ]+(?P<first>LIN|LOG)[-_. ]?(?P<last>[AHW])?"
    r"|(?:(?<=^[FS]SC)|(?<=\d[-/]\d\d))(?P<joined>[AHW]))$",
    re.IGNORECASE,
)
# Analysis programs add the scale of their display: `FSC-A LINEAR`, `SSC-A Exp-SSC Low`.
DISPLAY_SCALE = re.compile(
    r"(?<=\w)[_. ]+(LOGICAL|LOGICLE|LINEAR|BIEXP(ONENTIAL)?|A(RC)?SINH|EXP[-_. ]SSC([-_. ]\w+)?)$",
    re.IGNORECASE,
)
FORWARD = re.compile(r"FSC?|FORWARD(SCATTER)?|FALS")
SIDE = re.compile(r"SSC?|SIDE(SCATTER)?|RALS")
OTHER_SCATTER = re.compile(
    r"(\d{3}|V|VIOLET|BLUE)?(FSC|SSC)(\d{1,3}|[AHW]\d|[BVR]|PAR|PERP?|PMT|VIOLET|BLUE|IMAGING)?"
    r"|(AXIAL)?LIGHTLOSS\w*|EXTINCTION"
)
METAL = r"\(?(?:[A-Z][a-z]?\d{2,3}|\d{2,3}[A-Z][a-z]?|BCKG\d+)\)?D[id]"
TIME = re.compile(r"TIME(\d*SEC|S|MS|LSW|STAMP)?|TI|HDRT")
BOOKKEEPING = re.compile(
    r"(PULSE)?WIDTH|TOF|TIME(\d|MSW)|HDR[A-Z]+|(EVENT|CELL)LENGTH|CENTER|OFFSET|RESIDUAL|AMPLITUDE"
    r"|(EVENT|CELL|SAMPLE|FILE|ORIGINAL|ROW|WELL|BATCH)S?(ID|NO|NUM|NUMBER|INDEX|COUNT)?|ID|INDEX|N[OR]"
    r"|UNUSED\d*|DOUBLET|PRISM|RATIO\w*|BEADDIST|(BC|MAHALANOBIS)\w*DIST|SORT\w*|TRAY\w*|DROPPHASE"
    r"|(OPT)?(TSNE|UMAP|PCA)\w*|CLUSTER\w*|FLOWSOM\w*|LABEL|POPULATION|GATE\w*|TRIGGER\w*|ROI\w*"
    r"|UNNAMED\d*|PLATELOCATION\w*|CLASSIFIER\w*|SATURATED\w*|DELTATIME\d*|DROPID"
    r"|(SPECTRAL)?EVENTWIDTH\w*|EVENTNUMBER\d|PHASEOFFSET|MEASUREDPHASE|WAVEFORMPRESENT|MERGED"
)
# Imaging sorters measure each cell's picture, as in `Size (FSC)`, and the time to a pulse's peak.
NOT_AN_INTENSITY = re.compile(
    r"(ECCENTRICITY|SIZE|DIFFUSIVITY|CORRELATION|(MAX|TOTAL).?INTENSITY|DELTA.?COM"
    r"|(RADIAL|(LONG|SHORT).?AXIS).?MOMENT|CENTER.?OF.?MASS)([\W_].*)?|(?!CAR-T|NK-T).+-T",
    re.IGNORECASE,
)
SCATTER_TYPES = {"FORWARDSCATTER": "FSC", "SIDESCATTER": "SSC"}  # Values of `$PnTYPE`.
OTHER_TYPES: dict[str, Kind] = {"TIME": "time", "MASS": "mass", "ELECTRONICVOLUME": "scatter"}
OTHER_TYPES |= {"CLASSIFICATION": "bookkeeping", "INDEX": "bookkeeping"}
NOT_ALPHANUMERIC = re.compile(r"[\W_]")


@dataclass(frozen=True)
class Detector:
    name: str  # as written, without any mark of compensation or of a display scale
    key: str  # the same for every spelling and signal: `FL1`, `FITC`, `FSC`
    signal: str  # A, H, W, or empty where the name does not say
    kind: Kind
    log: bool  # the name says that a logarithmic amplifier was used
    compensated: bool


def fold(text: str) -> str:
    """Return the letters and digits in upper case, which two spellings of one name share."""
    return (text if text.isalnum() else NOT_ALPHANUMERIC.sub("", text)).upper()


@lru_cache(maxsize=10_000)
def parse_detector(name: str) -> Detector:
    marked = COMPENSATED.fullmatch(name)
    name = DISPLAY_SCALE.sub("", (marked[1] or marked[2]) if marked else name)
    suffix = SUFFIX.search(name)
    suffix_words = {part.upper() for part in suffix.groups() if part} if suffix else set()
    signal = next((SIGNALS[part] for part in suffix_words if part in SIGNALS), "")
    key = fold(name[: suffix.start()] if suffix else name)
    if side := "FSC" if FORWARD.fullmatch(key) else "SSC" if SIDE.fullmatch(key) else None:
        # The FC500's `FS Lin` and `FS` are the integral, as the Navios's `FS INT LIN` is.
        key, signal = side, signal or ("A" if key in ("FS", "SS") else "")
    kind = _kind(name, key)
    return Detector(name, key, signal, kind, log="LOG" in suffix_words, compensated=bool(marked))


def as_stated(detector: Detector, stated_type: str, stated_feature: str) -> Detector:
    """Add what FCS 3.2's `$PnTYPE` and `$PnFEATURE` say, where the name does not say it."""
    type_key, feature = fold(stated_type), fold(stated_feature)
    detector = replace(detector, signal=detector.signal or SIGNALS.get(feature, ""))
    if detector.kind != "fluorescence":
        return detector
    if type_key in OTHER_TYPES:
        return replace(detector, kind=OTHER_TYPES[type_key])
    if feature and feature not in SIGNALS:
        return replace(detector, kind="bookkeeping")
    if type_key in SCATTER_TYPES:
        return replace(detector, kind="scatter", key=SCATTER_TYPES[type_key])
    return detector


def _kind(name: str, key: str) -> Kind:
    if TIME.fullmatch(key):
        return "time"
    if NOT_AN_INTENSITY.fullmatch(name):
        return "bookkeeping"
    if OTHER_SCATTER.fullmatch(key):
        return "scatter"
    if BOOKKEEPING.fullmatch(key) or not key:
        return "bookkeeping"
    return "mass" if re.search(METAL + "$", name) else "fluorescence"
