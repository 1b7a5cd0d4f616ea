"""Ids of patients, cases and samples, as people and programs write them."""

import unicodedata


def id_key(text: str) -> str:
    """Return a key that is equal for spellings of an id that a reader would take for the same.

    The key ignores letter case, white space, invisible characters, full-width forms, and the
    leading zeros of an id that has only digits.
    """
    characters = unicodedata.normalize("NFKC", text).casefold()
    key = "".join(c for c in characters if not c.isspace() and unicodedata.category(c) != "Cf")
    if key.isdecimal():
        return key.lstrip("0") or "0"
    return key
