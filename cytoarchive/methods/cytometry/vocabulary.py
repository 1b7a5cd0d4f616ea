"""Read the marker out of a label such as `CD45 PerCP-Cy5.5`, `PerCP CD45` or `141Pr_cd45`."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from cytoarchive.methods.cytometry.detectors import DISPLAY_SCALE, METAL, SUFFIX, fold

MAX_LABEL = 200  # characters; no antibody has a longer name

# The canonical name first, then its other spellings. Case and punctuation never matter.
NAMES = """
HLA-DR DR | HLA-ABC | HLA-B27 | Kappa IgK IgKappa κ Kap K | Lambda IgL IgLambda λ Lam L
IgA | IgD | IgE | IgG | IgM IgMu Mu | cyIgM cyMu cMu cyμ cμ
TdT nTdT nuTdT cyTdT cTdT | MPO cyMPO cMPO Myeloperoxidase
FMC7 | NG2 | ZAP-70 | Bcl-2 | Ki-67 | FoxP3 | FLAER | TRBC1 JOVI1 | TRBC2 | ROR1 | CRLF2 TSLPR
TCRab abTCR TCRalphabeta TCRαβ | TCRgd gdTCR TCRgammadelta TCRγδ TCRyd | TCRb TCRbeta
CCR3 CD193 | CCR4 CD194 | CCR5 CD195 | CCR6 CD196 | CCR7 CD197 | CXCR3 CD183 | CXCR4 CD184
CXCR5 CD185 | CX3CR1 | PD-1 CD279 | PD-L1 CD274 | CTLA-4 CD152 | TIM-3 CD366 | LAG-3 CD223
CD117 cKit | CD235a GlyA GlycophorinA GPA | CD300e IREM2 | CD305 LAIR1 | CD371 CLL1 CLEC12A
CD269 BCMA | CD326 EpCAM | CD278 ICOS | CD314 NKG2D | CD335 NKp46 | KLRG1 | TIGIT | B220 | NK1.1
Ly-6C | Ly-6G | Gr-1 | F4/80 | Sca-1 | GranzymeB GzmB GrB | Perforin | Lysozyme | Lactoferrin
IFNg IFNgamma IFNγ | TNFa TNF TNFalpha TNFα | IL-2 | IL-4 | IL-10 | IL-17A IL17 | AnnexinV
SYTO16 | SYTO41 | DRAQ5 | DRAQ7 | 7-AAD | PI PropidiumIodide | DAPI | Hoechst | GFP eGFP
Viability Viab Viable LiveDead LD Live Dead Zombie FVD FVS Cisplatin ViaKrome GhostDye
"""
CANONICAL = {
    fold(spelling): entry.split()[0]
    for entry in re.split(r"[|\n]", NAMES.strip())
    for spelling in entry.split()
}
VIABILITY = ("Viability", "7-AAD", "DRAQ7", "PI", "DAPI")
NO_MARKER = re.compile(
    r"|\d+|NA|NONE|NULL|EMPTY|BLANK|UNUSED|UNSTAINED|OPEN|X+|(BCKG|BACKGROUND)\d*"
)

CD = re.compile(r"CD0*(\d{1,3})(R[ABOC0]|[A-Z]|(?<=158)[A-Z]\d)?")
COCKTAIL = re.compile(r"CD ?\d+[a-z]?(?: ?[+/&] ?\d{1,3}(?!\d))+", re.IGNORECASE)  # CD16+56
BARE_NUMBER = re.compile(r"^(?=[1-9]\d{0,2}[- ](?:FITC|PE|APC|ECD|PC[57]|PerCP)\b)", re.IGNORECASE)
MARKER_AND_DETECTOR = re.compile(r"([^:]+):(?!.*CD ?\d)[^:]+-[AHW]")  # CD45:PO-A
CYTOPLASMIC = "CY|CYT|CYTO|CYTOPLASMIC|C|IC|I|INTRA|INTRACELLULAR"
SURFACE = "S|SM|M|SURF|SURFACE|ANTI|HU|H"
CLONE = re.compile(r"CLONE|\d{3}|(?=.*\d)(?=.*[A-Z])[A-Z0-9]{3,8}")

_ = r"[-_., ]?"
DYE = "|".join(
    (
        rf"(?:PE|APC|Per{_}CP|PC|BYG){_}(?:Cyanine?|Cy)(?:{_}\d(?:{_}5)?)?|Cy{_}[357](?:{_}5)?",
        rf"Cy{_}Chrome|(?<=[- ])TC|V{_}[45][05]0",
        rf"(?:PE|APC|Per{_}CP){_}(?:H7|C750|A7\d\d|R700|TR|TxRed|(?:CF|Fire|Vio|eF|AF){_}\d{{3}})",
        rf"FITC|R?PE|APC|Per{_}CP|ECD|RD1|PC{_}[57](?:{_}5)?|TRI{_}COLOU?R|Am{_}Cyan|Texas{_}Red",
        rf"(?:Pacific|Pac|Krome|Cascade|Vio){_}(?:Blue?|Orange|Green|Yellow|B|O)|PB|PO|KO|KrO|OC515",
        rf"(?:PB|KO){_}\d{{3}}|(?:BD{_})?Horizon|Brilliant(?:{_}Ultra)?{_}(?:Violet|Blue){_}\d{{3}}",
        rf"(?:Alexa(?:{_}Fluor)?(?:TM)?|AF|Ax|AA|A(?=[4-7])|e{_}Fluor|eF|BU?V|BB|H?V(?=[45])|R(?=7)"
        rf"|R[BYR]|SB|Super{_}Bright|Q{_}dot|QD|CF|Dazzle|Fire|Vio(?:{_}Bright)?|DyLight|SNv"
        rf"|(?:Spark|Nova{_}Fluor|c{_}Fluor|Star{_}Bright){_}[a-z]*){_}\d{{3}}",
    )
)
OPTICS = (
    r"\d{3}\s?nm|\d{3}(?:[-/@]+\d{2,3})+(?:\s?nm)?(?:/[A-H]\b)?|\d{3}\s?[LB]P"
    rf"|FL{_}\d+|PMT{_}\d+|(?:Yellow|Red|Green|Blue|Violet|Orange|Aqua|N?IR|Near{_}IR|YEL|GRN)"
    r"|Fluorescence|Fixable|Dye|Height|Area|Width|LIN|LOG"
)
ELEMENTS = "Y|Rh|Pd|In|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Os|Ir|Pt|Pb|Bi"
ISOTOPE = rf"(?-i:{METAL}|\d{{2,3}}(?:{ELEMENTS}|Cd)|(?:{ELEMENTS})(?:89|[12]\d\d))"
NOT_THE_MARKER = re.compile(
    rf"(?<![a-z\d])(?:{ISOTOPE}|{DYE}|{OPTICS})(?:[-.][AHWC])?(?![a-z\d])", re.IGNORECASE
)
JOINED_DYE = re.compile(rf"(CD\d+(?:R[AO]|[a-z])??|DR)(?=(?:{DYE})(?![a-z\d]))", re.IGNORECASE)
# Spectral and MACSQuant detectors, BD's `B530`, laser-and-filter names, and unnamed parameters.
DETECTOR = re.compile(r"(UV|V|B|YG|Y|R|[BYRV]L|L|P|PAR|PARAMETER|CH|CHANNEL|AUX)\d*|[BYRV]\d{3}|AF")


@dataclass(frozen=True)
class Marker:
    name: str
    known: bool  # a CD number or a name in the vocabulary, and not just a word from the file


@lru_cache(maxsize=10_000)
def parse_marker(label: str) -> Marker | None:
    """Return the marker that a label names, or None if it names only a dye or a detector."""
    text = DISPLAY_SCALE.sub("", unicodedata.normalize("NFKC", label[:MAX_LABEL]))
    if (
        (pair := MARKER_AND_DETECTOR.fullmatch(text))
        and (marker := parse_marker(pair[1]))
        and marker.known
    ):
        return marker
    text = COCKTAIL.sub(lambda m: re.sub(r" ?[+/&] ?", " CD", m[0]), BARE_NUMBER.sub("CD", text))
    for _ in range(2):  # Try it as written, because `B220` looks like a dye; then without dyes.
        if not re.search(r"\d[-_. ][AHWsm]$", text) and (whole := _marker_from_words(text)):
            return Marker(whole, known=True)
        text = NOT_THE_MARKER.sub(" ", JOINED_DYE.sub(r"\1 ", text)).strip(" -_.")
    text = re.sub(r"(?<=\d) [sm]$", "", SUFFIX.sub("", text))  # a signal, or `surface`
    if markers := _cocktail(re.findall(r"[^\W_]+", text)):
        return Marker("+".join(sorted(markers)), known=True)
    if NO_MARKER.fullmatch(fold(text)) or DETECTOR.fullmatch(fold(text)):
        return None
    words = re.sub(r"(?<=[^\W\d])[\W_]+(?=\d)", "", text.upper())
    return Marker("_".join(re.findall(r"[^\W_]+", words)), known=False)


def _marker_from_words(text: str) -> str | None:
    """Return the marker that the words spell. Numbers stay apart: `CD3_2` is not CD32."""
    return (
        CANONICAL.get(fold(text))
        if re.search(r"\d[\W_]+\d", text)
        else _marker_with_location(fold(text))
    )


def _marker_with_location(key: str) -> str | None:
    """Return the canonical name of a folded spelling. `sCD3` is `CD3`, but `cyCD3` is not."""
    if plain := _plain_marker(key):
        return plain
    for prefixes, canonical in ((CYTOPLASMIC, "cy"), (SURFACE, "")):
        for prefix in prefixes.split("|"):
            before = key.startswith(prefix) and key[len(prefix) :]
            after = len(prefix) > 1 and key.endswith(prefix) and key[: -len(prefix)]
            for rest in (before, after):
                if rest and len(rest) > 2 and (plain := _plain_marker(rest)):
                    return plain if plain in ("TdT", "MPO") else canonical + plain
    return None


def _plain_marker(key: str) -> str | None:
    if cd := CD.fullmatch(key):
        number, suffix = cd[1], (cd[2] or "").replace("R0", "RO")
        capital = suffix.startswith("R") or suffix == "L" or number == "62"
        key = f"CD{number}{suffix if capital else suffix.lower()}"
        return CANONICAL.get(key.upper(), key)
    return CANONICAL.get(key)


def _cocktail(words: list[str]) -> set[str]:
    """Return a cocktail's markers, without clone names; none if any other word is unknown."""
    markers: set[str] = set()
    start = 0
    while start < len(words):
        for stop in range(min(start + 3, len(words)), start, -1):
            if marker := _marker_from_words(" ".join(words[start:stop])):
                markers.add(marker)
                break
        else:
            if not markers or not CLONE.fullmatch(words[start].upper()):
                return set()
        start = stop
    return {"Viability"} if "Viability" in markers and markers <= set(VIABILITY) else markers
