"""Read the JSON that gates and classifiers are saved as."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cytoarchive.errors import InputError


@contextmanager
def saved_fields(text: str | bytes, format: str, what: str) -> Iterator[Any]:
    """Give a saved model's fields. An error in using them becomes an InputError: "not `what`"."""
    try:
        fields = json.loads(text)
        if fields["format"] != format:
            raise ValueError(f"its format is '{fields['format']}', not '{format}'")
        yield fields
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"not {what}: {cause}") from None
