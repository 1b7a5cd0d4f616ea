"""Turn bytes into text."""

from cytoarchive.errors import InputError


def decode_text(data: bytes) -> tuple[str, str]:
    """Return the text and its encoding: UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    from ftfy import guess_bytes

    try:
        text, encoding = guess_bytes(data)
    except UnicodeError as error:
        raise InputError(f"its text is damaged ({error}); save it again") from None
    return text.removeprefix("\ufeff"), encoding
