"""Ids of patients, cases and samples, as people and programs write them."""

import re
import unicodedata
from collections.abc import Sequence

from cytoarchive.errors import InputError
from cytoarchive.formats.columns import MISSING, NO_NUMBER
from cytoarchive.methods.cytometry.detectors import fold

IDS = ("file", "sample_id", "case_id", "patient_id")
# These count only where the sheet lacks the column itself.
ID_SYNONYMS = dict.fromkeys(("FILENAME", "FCSFILE", "FCSFILENAME", "FILEPATH", "LMDFILE"), "file")
ID_SYNONYMS |= {
    f"{what.upper()}{word}": f"{what}_id"
    for what in ("sample", "case", "patient")
    for word in ("NO", "NUMBER")
}
ID_HEADERS = {*map(fold, IDS), *ID_SYNONYMS}
NOT_YET_KNOWN = {"none", "nd", "n/k", "not known", "not available", "missing", "pending", "tbd"}
NO_ID = NO_NUMBER | MISSING | NOT_YET_KNOWN

LETTER_OR_DIGIT = re.compile(r"[^\W_]")
FULL_WIDTH_TO_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20}
DASHES_TO_HYPHEN = dict.fromkeys(map(ord, "‐‑‒–—−"), "-")
MAY_NEED_CLEANING = re.compile(r"[^ -~]|[='.,]")
PROTECTED_DIGITS = re.compile(r"""="(.*)"|'(\d+)""")  # Both keep zeros safe from a spreadsheet.
WHOLE_FLOAT = re.compile(r"(\d+)[.,]00?")
FRACTION = re.compile(r"\d+[.,]0*[1-9]\d*")
GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
SCIENTIFIC = re.compile(r"\d([.,]\d+e\+?|e\+)\d+", re.IGNORECASE)
MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
SHORT_DATE = re.compile(rf"\d\d?-{MONTH}|{MONTH}-\d\d")  # Excel saves `3-12` as `12-Mar`.
EXPONENT_FROM = 12  # Excel shows a number of this many digits with an exponent,
SHOWN_DIGITS = 6  # and with this many digits, which are all that it saves in a text file.
SPREADSHEET_DIGITS = 15  # A spreadsheet keeps this many digits of a number, and zeroes the rest.


def is_id_header(cell: str) -> bool:
    return fold(cell) in ID_HEADERS


def as_id(text: str) -> str | None:
    """Return the text, or None if it is blank or a mark for "unknown", such as `-` or `NA`."""
    return text if LETTER_OR_DIGIT.search(text) and text.casefold() not in NO_ID else None


def id_key(text: str) -> str:
    """Return a key that is equal for spellings of an id that a reader would take for the same.

    The key ignores letter case, white space, invisible characters, full-width forms and the kind
    of dash. For an id that is a whole number, it also ignores leading zeros, thousands commas and
    a final `.0`.
    """
    if text.isascii() and text.isalnum():
        return (text.lstrip("0") or "0") if text.isdecimal() else text.lower()
    key = _visible(unicodedata.normalize("NFKC", text)).translate(DASHES_TO_HYPHEN)
    key = "".join(key.casefold().split())
    if GROUPED_DIGITS.fullmatch(key):
        key = key.replace(",", "")
    elif whole := WHOLE_FLOAT.fullmatch(key):
        key = whole[1]
    if key.isdecimal():
        return key.lstrip("0") or "0"
    return key


def clean_ids(texts: Sequence[str]) -> list[str]:
    """Return a column of ids without what keyboards, spreadsheets and data frames add to them."""
    if not MAY_NEED_CLEANING.search("".join(texts)):
        return list(texts)
    ids = [_visible(text).translate(FULL_WIDTH_TO_ASCII).strip() for text in texts]
    ids = [_replace_whole(PROTECTED_DIGITS, text) for text in ids]
    if any(map(FRACTION.fullmatch, ids)):
        return ids  # Beside `12.1`, the end of `12.0` is part of the id.
    return [_replace_whole(WHOLE_FLOAT, text) for text in ids]


def check_not_converted(
    column: str, ids: Sequence[str | None], rows: Sequence[int], from_text_file: bool
) -> None:
    """Refuse ids that a spreadsheet made numbers or dates, as different ids may now be equal."""
    rows_by_id = {text: row for row, text in zip(rows, ids, strict=True) if text}
    for text, row in rows_by_id.items():
        if SCIENTIFIC.fullmatch(text):
            raise converted_id(row, column, text, "a rounded number")
        if SHORT_DATE.fullmatch(text):
            raise converted_id(row, column, text, "a date")
    numbers = [text for text in rows_by_id if len(text) >= EXPONENT_FROM and text.isdecimal()]
    rounded = _ending_in_zeros(numbers, SHOWN_DIGITS)
    if from_text_file:  # A workbook tells numbers from text, and long numbers get an exponent.
        rounded = rounded or _ending_in_zeros(numbers, SPREADSHEET_DIGITS)
    if rounded:
        raise converted_id(rows_by_id[rounded[0]], column, rounded[0], "a rounded number")


def converted_id(row: int, column: str, text: str, into: str) -> InputError:
    return InputError(
        f"row {row}: a spreadsheet turned the {column} into {into} ('{text}'), so different ids "
        "may have become the same; format the column as text, enter the ids again in full, "
        "and save it as a workbook"
    )


def check_one_spelling(column: str, ids: Sequence[str | None], rows: Sequence[int]) -> None:
    """Refuse two different ids that have the same `id_key`."""
    distinct = {text for text in ids if text}
    if len(distinct) == len({*map(id_key, distinct)}):
        return
    first_seen: dict[str, tuple[str, int]] = {}
    for row, text in zip(rows, ids, strict=True):
        if text:
            spelling, first_row = first_seen.setdefault(id_key(text), (text, row))
            if spelling != text:
                raise InputError(
                    f"{column} is '{spelling}' in row {first_row} and '{text}' in row {row}; "
                    "are they the same? If so, spell them the same; "
                    "if not, give one of them a clearly different id"
                )


def _visible(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    return "".join(c for c in text if c.isspace() or unicodedata.category(c) not in ("Cf", "Cc"))


def _replace_whole(pattern: re.Pattern[str], text: str) -> str:
    """Return the group that matched if the pattern matches all of the text, or else the text."""
    match = pattern.fullmatch(text)
    return match[match.lastindex or 0] if match else text


def _ending_in_zeros(numbers: list[str], kept: int) -> list[str]:
    """Return the numbers of over `kept` digits, if all have only zeros after that many."""
    longer = [text for text in numbers if len(text) > kept and not text.startswith("0")]
    ends = "".join(text[kept:] for text in longer)
    return longer if len(ends) > 1 and not ends.strip("0") else []  # One zero may be chance.
