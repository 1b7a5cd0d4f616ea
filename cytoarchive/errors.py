"""The errors that cytoarchive raises, under one base class."""

import errno
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from os import PathLike


class CytoarchiveError(Exception):
    """A refusal. Its message gives the input, the cause and the way out."""


class InputError(CytoarchiveError):
    """A file, table or argument cannot be used."""


class QueryError(CytoarchiveError):
    """SQL is wrong or not allowed."""


class StoreError(CytoarchiveError):
    """The archive cannot be opened or written."""


class DamageError(StoreError):
    """One of the archive's files is missing or altered."""


@contextmanager
def reading(path: str | PathLike[str]) -> Iterator[None]:
    """Put the file's name before whatever goes wrong with it."""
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
    """A file's name may hold bytes that are not text."""
    return str(path).encode(errors="replace").decode()


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: `a, b and 3 more`."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest that do."""
    by_fold = {choice.casefold(): choice for choice in known}
    close = [by_fold[match] for match in get_close_matches(name.casefold(), by_fold)]
    hint = f"did you mean {listed(close)}?" if close else f"there are: {listed(by_fold.values())}"
    return InputError(f"no {what} '{name}'; {hint if by_fold else 'there are none'}")


def spelled(name: str, known: Iterable[str]) -> str:
    """A name as it is among the known ones, since SQL ignores case; else as it was given."""
    return next((own for own in known if own.lower() == name.lower()), name)


def one_of(what: str, name: str, known: Collection[str]) -> str:
    """As `spelled`, but an unknown name is refused."""
    if (own := spelled(name, known)) not in known:
        raise unknown(what, name, known)
    return own
