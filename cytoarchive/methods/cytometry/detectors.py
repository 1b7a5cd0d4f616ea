"""What a channel's name (`$PnN`) says: which detector, which signal, and what kind of channel."""

import re
from dataclasses import dataclass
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
FORWARD = re.compile(r"FSC?|FORWARD(SCATTER)?|FALS")
SIDE = re.compile(r"SSC?|SIDE(SCATTER)?|RALS")
OTHER_SCATTER = re.compile(
    r"(\d{3}|V|VIOLET|BLUE)?(FSC|SSC)(\d{1,3}|[AHW]\d|[BVR]|PAR|PERP?|PMT|VIOLET)?"
)
METAL = r"\(?(?:[A-Z][a-z]?\d{2,3}|\d{2,3}[A-Z][a-z]?|BCKG\d+)\)?D[id]"
TIME = re.compile(r"TIME(\d*SEC|S|MS|LSW|STAMP)?|TI|HDRT")
BOOKKEEPING = re.compile(
    r"(PULSE)?WIDTH|TOF|TIME(\d|MSW)|HDR[A-Z]+|(EVENT|CELL)LENGTH|CENTER|OFFSET|RESIDUAL|AMPLITUDE"
    r"|(EVENT|CELL|SAMPLE|FILE|ORIGINAL|ROW|WELL|BATCH)S?(ID|NO|NUM|NUMBER|INDEX|COUNT)?|ID|INDEX|N[OR]"
    r"|UNUSED\d*|DOUBLET|PRISM|RATIO\w*|BEADDIST|(BC|MAHALANOBIS)\w*DIST|SORT\w*|TRAY\w*|DROPPHASE"
    r"|(OPT)?(TSNE|UMAP|PCA)\w*|CLUSTER\w*|FLOWSOM\w*|LABEL|POPULATION|GATE\w*|TRIGGER\w*|ROI\w*"
    r"|UNNAMED\d*|PLATELOCATION\w*|CLASSIFIER\w*|SATURATED"
)


@dataclass(frozen=True)
class Detector:
    name: str  # as written, less any mark of compensation
    key: str  # the same for every spelling and signal: `FL1`, `FITC`, `FSC`
    signal: str  # A, H, W, or empty where the name does not say
    kind: Kind
    log: bool  # the name says that a logarithmic amplifier was used
    compensated: bool


def fold(text: str) -> str:
    """The letters and digits in upper case: equal for two spellings of one name."""
    return re.sub(r"[\W_]", "", text).upper()


@lru_cache(maxsize=10_000)
def parse_detector(name: str) -> Detector:
    marked = COMPENSATED.fullmatch(name)
    name = (marked[1] or marked[2]) if marked else name
    suffix = SUFFIX.search(name)
    said = {part.upper() for part in suffix.groups() if part} if suffix else set()
    signal = next((SIGNALS[part] for part in said if part in SIGNALS), "")
    key = fold(name[: suffix.start()] if suffix else name)
    if side := "FSC" if FORWARD.fullmatch(key) else "SSC" if SIDE.fullmatch(key) else None:
        # The FC500's `FS Lin` and `FS` are the integral, as the Navios's `FS INT LIN` is.
        key, signal = side, signal or ("A" if key in ("FS", "SS") else "")
    return Detector(name, key, signal, _kind(name, key), "LOG" in said, bool(marked))


def _kind(name: str, key: str) -> Kind:
    if OTHER_SCATTER.fullmatch(key):
        return "scatter"
    if TIME.fullmatch(key):
        return "time"
    if BOOKKEEPING.fullmatch(key) or not key:
        return "bookkeeping"
    return "mass" if re.search(METAL + "$", name) else "fluorescence"
