"""The TEXT segment of an FCS file: delimited keywords and values."""

import re

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import Keywords
from cytoarchive.formats.text import decode_text

MAX_TEXT_BYTES = 16_000_000
PADDING = " \0\t\r\n"
KEYWORD = re.compile(rb"\s*[\w$#@&][ -~]*")
# A standard keyword is never a value, so it shows where a new pair of keyword and value starts.
STANDARD = re.compile(
    rb"\s*\$(P\d+[A-Z]+|PAR|TOT|MODE|BYTEORD|DATATYPE|NEXTDATA|(BEGIN|END)(DATA|STEXT|ANALYSIS)"
    rb"|SPILLOVER|COMP|TIMESTEP|CYT|CYTSN|DATE|[BE]TIM|FIL|SRC|SYS|OP|INST|EXP|SMNO|CELLS)\s*",
    re.IGNORECASE,
)


def parse_text(segment: bytes) -> Keywords:
    """Return upper-case keywords and unpadded values. If a keyword repeats, its last value counts.

    A doubled delimiter is an escape in some files and an empty value in others. No keyword is
    empty, so it is an empty value straight after a keyword, and an escape inside a value.
    """
    if len(segment) < 2:
        raise InputError("TEXT is empty; export the file again from the program that wrote it")
    delimiter = segment[:1]
    pieces = re.split(b"(%s+)" % re.escape(delimiter), segment.lstrip(delimiter))
    words, runs = pieces[0::2], [*map(len, pieces[1::2]), 1]
    standard = [*(bool(STANDARD.fullmatch(word)) for word in words), False]
    pairs: list[tuple[bytes, list[bytes]]] = []
    in_value = False
    for i, (word, run) in enumerate(zip(words, runs, strict=True)):
        if in_value and not standard[i]:
            pairs[-1][1].append(word + delimiter * (run // 2))
            in_value = run % 2 == 0
        elif pairs and run == 1 and standard[i + 1] and not standard[i]:
            pairs[-1][1].append(delimiter + word)  # the rest of a value that was not escaped
        else:
            pairs.append((word, [delimiter * ((run - 1) // 2)]))
            in_value = run % 2 == 1
    keywords: Keywords = {}
    for key, parts in pairs:
        name, value = _text(key).upper(), _text(b"".join(parts))
        if name and (value or name not in keywords):
            keywords[name] = value
    return keywords


def parse_supplemental_text(segment: bytes, delimiter: bytes) -> Keywords | None:
    """Return the keywords, or None if the segment holds a maker's own data, such as a ZIP file."""
    if segment.startswith(delimiter):
        return parse_text(segment)
    first_word, *other_words = segment.split(delimiter, 1)
    if other_words and KEYWORD.fullmatch(first_word):  # The leading delimiter was left out.
        return parse_text(delimiter + segment)
    return None


def _text(raw: bytes) -> str:
    # Nearly all words are ASCII, and need not wait for the decoding library to load.
    return (raw.decode() if raw.isascii() else decode_text(raw)[0]).strip(PADDING)
