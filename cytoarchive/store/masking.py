"""Remove names and ids of people from the SQL that the archive stores."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

import duckdb

from cytoarchive.store.sql import Db, column

MASK = "?"
ERASED = "(erased)"
LEAST_DIGITS = 4  # A shorter number counts as an id only if it follows an id column's name.
SAFE_WORDS = """
    SELECT lower(diagnosis) FROM stored.cases UNION SELECT lower(specimen) FROM stored.cases
    UNION SELECT lower(column_name) FROM duckdb_columns() WHERE NOT internal
    UNION SELECT lower(table_name) FROM duckdb_columns() WHERE NOT internal
"""
CONSTANT = re.compile(r"'((?:[^']|'')*)'|(?<![\w.\"])(\d+)(?![\w.\"])")
WORD = re.compile(r"[^\W\d]{3,}")
COMMENT = re.compile(r"--.*|/\*.*", re.DOTALL)
QUOTED = re.compile(
    r"""[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|"(?:[^"]|"")*"|(\$\w*\$).*?\1""", re.S
)


class Masker:
    """Replaces by `?` each constant that could be a name or an id.

    Diagnoses, specimens, columns' names, short numbers and single characters are kept.
    """

    def __init__(self, db: Db) -> None:
        self._safe_words = set(column(db, SAFE_WORDS))

    def value(self, value: object) -> str:
        """Return a value as text, or `?` if it could be a name or an id."""
        text = str(value)
        is_safe = text.lower() in self._safe_words or len(re.findall(r"\w", text)) < 2
        return text if is_safe or value is None or isinstance(value, bool | float) else MASK

    def sql(self, text: str) -> str:
        """Return the statement with its constants masked and its comments removed."""
        parts, after_id = [], False
        for kind, token, space in _tokens(text):
            if kind == duckdb.token_type.numeric_const:
                is_long = token.isdigit() and len(token) >= LEAST_DIGITS
                token = MASK if after_id or is_long else token
            elif kind == duckdb.token_type.string_const or token.startswith('"'):
                is_id = after_id and kind == duckdb.token_type.string_const
                token = MASK if is_id or self.value(token[1:-1]) == MASK else token
            if kind == duckdb.token_type.identifier:
                after_id = token.strip('"').lower().endswith("id")
            parts.append(token + space)
        return "".join(parts).strip()


def without_comments(text: str) -> str:
    return "".join(token + space for _, token, space in _tokens(text)).strip()


def without_values(text: str, erased: Collection[str], remaining: Collection[str]) -> str:
    """Replace each constant that is part of an erased value, and of no value that remains.

    Such a constant can match nothing that remains, so a condition selects the same rows as before.
    The values are in lower case.
    """

    def replaced(match: re.Match[str]) -> str:
        if number := match[2]:
            is_erased = number in erased and number not in remaining and len(number) >= LEAST_DIGITS
            return "-1" if is_erased else match[0]
        constant = match[1].replace("''", "'").strip("%_^$.* ").lower()
        in_erased = constant and any(constant in value for value in erased)
        if not in_erased or constant in remaining:
            return match[0]
        is_shared = constant not in erased and any(constant in value for value in remaining)
        return match[0] if is_shared else f"'{ERASED}'"

    return CONSTANT.sub(replaced, text)


def without_words(
    texts: Sequence[str], erased: Collection[str], remaining: Collection[str]
) -> list[str]:
    """Replace each erased value, and each word that only erased values have, in any texts.

    Only whole words are replaced, and no short number. The values are in lower case.
    """
    in_use = {word for value in remaining for word in WORD.findall(value)}
    words = {word for value in erased for word in WORD.findall(value)} - in_use
    names = [
        name
        for name in sorted({*erased, *words}, key=len, reverse=True)
        if len(name) >= (LEAST_DIGITS if name.isdigit() else 2)
    ]
    if not names:
        return list(texts)
    pattern = re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)", re.IGNORECASE)
    return [pattern.sub(ERASED, text) for text in texts]


def _tokens(text: str) -> Iterator[tuple[object, str, str]]:
    """Yield each token's kind and text, and a space if white space or a comment follows it."""
    data = text.encode()
    starts = [token for token in duckdb.tokenize(text) if token[1] != duckdb.token_type.comment]
    for (start, kind), (end, _) in pairwise([*starts, (len(data), None)]):
        piece = data[start:end].decode(errors="replace")
        quoted = QUOTED.match(piece)
        token = quoted[0] if quoted else COMMENT.sub("", piece).rstrip()
        yield kind, token, " " if len(token) < len(piece) else ""
