"""Read a phenotype as it is written in a report: `CD19+ CD10+ CD45dim`, or `CD34>500`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cytoarchive.errors import InputError, unknown
from cytoarchive.methods.cytometry.levels import Bounds
from cytoarchive.methods.cytometry.vocabulary import parse_marker

LONGEST = 1000  # characters
LONGEST_NAME = 200  # characters; a population's name is no longer
WORDS = {
    "low": r"dim ?(?:/|to) ?(?:-|neg(?:ative)?)|(?:-|neg(?:ative)?) ?(?:/|to) ?(?:dim|low?)|low?",
    "bright": r"\+{2,3}|bright\+?|br|high|hi",
    "dim": r"dim\+?|weak\+?|\+ ?dim",
    "+": r"\+(?:ve)?|pos(?:itive)?",
    "-": r"-(?:ve)?|neg(?:ative)?",
}
NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d\d?)?(?![\d.]|,\d)"
LEVEL = re.compile(
    r" ?(?:"
    + "|".join(f"(?P<w{n}>{pattern})" for n, pattern in enumerate(WORDS.values()))
    + rf"|(?P<sign>[<>]=?) ?(?P<value>{NUMBER}))",
    re.IGNORECASE,
)
LOWER_BOUND = re.compile(rf"({NUMBER}) ?<(=?) ?", re.IGNORECASE)
SEPARATOR = re.compile(r"(?:[ ,;/&]|and\b)*", re.IGNORECASE)
SPELLED_OUT = r"pos(?:itive)?|neg(?:ative)?|dim|weak|bright|high|low"
RESPELLED = {
    rf"\(([-+]+|{SPELLED_OUT})\)": r"\1",  # CD19(+)
    rf"(?<=\w)-({SPELLED_OUT})\b": r"\1",  # CD45-dim
    rf"(^|[,;] ?|(?<=[-+]) )({SPELLED_OUT}) (\w[\w-]*\w)"  # dim CD45
    rf"(?=$|[,;]| (?!{SPELLED_OUT}))": r"\1\3\2",
}
TO_ASCII = str.maketrans({"−": "-", "–": "-", "⁺": "+", "⁻": "-", "≥": ">=", "≤": "<="})


@dataclass(frozen=True)
class PhenotypeTerm:
    name: str  # a marker, a channel or a population
    level: str | None  # one of WORDS, or None for numeric bounds
    bounds: Bounds = ()


def parse_phenotype(
    text: str, markers: Sequence[str], populations: Sequence[str]
) -> list[PhenotypeTerm]:
    """Return the terms of a phenotype, all of which an event must meet."""
    if len(text) > LONGEST:
        raise InputError(f"a phenotype must have at most {LONGEST:,} characters, not {len(text):,}")
    # A population's name may hold anything, so a text that is just such a name is not split.
    by_name, whole = {name.lower(): name for name in populations}, text.strip().lower()
    if whole[:-1] in by_name and whole[-1] in "+-":
        return [PhenotypeTerm(by_name[whole[:-1]], whole[-1])]
    try:
        return _terms(text, markers, populations)
    except InputError:
        if whole in by_name:
            return [PhenotypeTerm(by_name[whole], "+")]
        raise


def _terms(text: str, markers: Sequence[str], populations: Sequence[str]) -> list[PhenotypeTerm]:
    rest, terms = " ".join(text.translate(TO_ASCII).split()), []
    if re.search(r"\+/-|-/\+|±", rest):
        raise InputError("+/- can mean dim or partial; write dim or low, or leave the marker out")
    for spelling, usual in RESPELLED.items():
        rest = re.sub(spelling, usual, rest, flags=re.IGNORECASE)
    while rest := rest[_length(SEPARATOR, rest) :]:
        lower = LOWER_BOUND.match(rest)
        term, rest = _first_term(rest[lower.end() if lower else 0 :], markers, populations)
        if lower:  # as in 100<CD34<500
            terms.append(
                PhenotypeTerm(term.name, level=None, bounds=((f">{lower[2]}", float(lower[1])),))
            )
        terms.append(term)
        if term.name in populations and (lower or term.level not in ("+", "-")):
            raise InputError(f"{term.name} is a population, and can only be + or -")
    if not terms:
        raise InputError("give a phenotype, such as CD19+ CD10+ CD45dim")
    return terms


def marker_named(name: str, markers: Sequence[str]) -> str:
    """Return the marker that `name` is a spelling of, or raise InputError."""
    if found := _find_marker(name, markers):
        return found
    raise unknown("marker", name, markers)


def _find_marker(name: str, markers: Sequence[str]) -> str | None:
    marker = parse_marker(name) if re.fullmatch(r"[\w.-]*\w", name) else None
    spellings = name.lower(), marker and marker.name.lower()
    return next((m for spelling in spellings for m in markers if m.lower() == spelling), None)


def _first_term(
    text: str, markers: Sequence[str], populations: Sequence[str]
) -> tuple[PhenotypeTerm, str]:
    """Return the first term, and the rest of the text. A name may hold a sign, as `HLA-DR` does."""
    levels = [found for end in range(1, LONGEST_NAME) if (found := LEVEL.match(text, end))]
    names = {name.lower(): name for name in [*markers, *populations]}
    exact = [(names.get(text[: found.start()].lower()), found) for found in reversed(levels)]
    loose = ((_find_marker(text[: found.start()], markers), found) for found in levels)
    for name, found in (*exact, *loose):
        if name and found["sign"]:
            return PhenotypeTerm(name, None, ((found["sign"], float(found["value"])),)), text[
                found.end() :
            ]
        if name:
            level = next(word for n, word in enumerate(WORDS) if found[f"w{n}"])
            return PhenotypeTerm(name, level), text[found.end() :]
    for name in sorted(populations, key=len, reverse=True):
        if re.match(rf"{re.escape(name)}($|[ ,;/&])", text, re.IGNORECASE):
            return PhenotypeTerm(name, "+"), text[len(name) :]
    word = re.split(r"[ ,;/&<>]", text)[0]
    if _find_marker(word, markers) or not re.search(r"\w", word):
        raise InputError(
            f"'{text[:40]}' is not a marker with +, -, dim, bright, low or a bound; write it like "
            "CD19+, CD45dim or CD34>100"
        )
    ends = [found.start() for found in levels if found.end() == len(word)]
    raise unknown("marker", word[: min(ends, default=len(word))], names.values())


def _length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0
