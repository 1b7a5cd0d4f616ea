"""Reduce a text to the form that all its spellings share. No meaning is read here."""

import re
import unicodedata

NUMBER = "{n}"  # In the vocabulary, this stands for any number.
DASHES = str.maketrans("‐‑–—−\u00a0", "----- ")
# A word, a number, a minus that means "negative" or "before", or another sign with a meaning.
WORD = re.compile(
    r"\{n\}|[^\W\d_]+|\d+(?:[.,]\d+)?|-(?=\d)(?<!\d-)|-(?![^\W_])(?<![^\w(]-)|[^\w\s.,;:/()'\"#-]"
)


def diagnosis_key(typed: str) -> str:
    """Return one key for `B-ALL`, `b all` and `BALL`, but different keys for `Ph-` and `Ph+`.

    Archives store their synonyms under these keys, so the steps must not change.
    """
    key = _plain(typed).replace("ae", "e")
    key = re.sub(r"(?a)(\d)[-\s_.,;:/]+(\d)", r"\1~\2", key)  # Two numbers stay two.
    key = re.sub(r"(?a)(\w)\(?-($|[\s,;)/])", r"\1¬", key)  # A minus after a word is "negative".
    key = re.sub(r"(?a)([a-z]{6})s\b", r"\1", key)  # a plural
    return re.sub(r"""(?a)[-\s_.,;:()'"]""", "", key)


def words_of(value: str) -> list[str]:
    """Split a value into words, numbers and signs, without the punctuation that means nothing."""
    words = WORD.findall(_plain(value))
    return [re.sub(r"^0*(\d+)(\.0+)?$", r"\1", word) for word in words]  # 01 and 1.0 are 1.


def value_key(words: list[str]) -> str:
    """Join the words without spaces, except between two numbers."""
    return re.sub(r"(?<![\d}]) | (?![\d{])", "", " ".join(words))


def template_key(words: list[str]) -> str:
    """Return the key of the template that the words fit, as `day 29` fits `day {n}`."""
    return value_key([NUMBER if word[0].isdecimal() else word for word in words])


def _plain(text: str) -> str:
    """Return the text in lower case, without accents, and with one kind of dash."""
    letters = unicodedata.normalize("NFD", text.strip().lower())
    plain = "".join(
        letter for letter in letters if not unicodedata.category(letter).startswith("M")
    )
    return unicodedata.normalize("NFC", plain).translate(DASHES)
