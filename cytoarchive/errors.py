"""The errors that cytoarchive raises, under one base class."""

import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class CytoarchiveError(Exception):
    """The base of all of cytoarchive's errors. Its message gives the cause and a way out."""


class InputError(CytoarchiveError):
    """A file, a table or an argument cannot be used."""


class QueryError(CytoarchiveError):
    """A query or a SQL condition is wrong, is not allowed, or exceeds a limit."""


class StoreError(CytoarchiveError):
    """The archive does not exist, is busy, or cannot be read or written."""


class DamageError(StoreError):
    """One of the archive's files is missing or altered. `Archive.verify` lists such files."""


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Raise any InputError or OSError as an error whose message starts with the file's name."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of a file that is read
            raise StoreError(
                f"a disk is full ({error.strerror}); make room, and try again"
            ) from error
        raise InputError(f"{path}: {error.strerror or error}") from error


def printable(path: object) -> str:
    """Return a file's name as valid text. A name may hold bytes that are not text."""
    return str(path).encode(errors="replace").decode()


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names for a message, as in `a, b and 3 more`."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist. It suggests similar names."""
    by_fold = {choice.casefold(): choice for choice in known}
    close = [by_fold[match] for match in get_close_matches(name.casefold(), by_fold)]
    hint = f"did you mean {listed(close)}?" if close else f"there are: {listed(by_fold.values())}"
    return InputError(f"no {what} '{name}'; {hint if by_fold else 'there are none'}")


def spelled(name: str, known: Iterable[str]) -> str:
    """Return the known name that differs from `name` only in letter case, or else `name`."""
    return next((choice for choice in known if choice.lower() == name.lower()), name)


def one_of(what: str, name: str, known: Collection[str]) -> str:
    """Return the known name that differs from `name` only in letter case, or raise InputError."""
    if (choice := spelled(name, known)) not in known:
        raise unknown(what, name, known)
    return choice
