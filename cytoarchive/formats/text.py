"""Turn bytes into text."""


def decode_text(data: bytes) -> tuple[str, str]:
    """Return the text and its encoding: UTF-8, UTF-16 with a byte-order mark, or Windows-1252."""
    from ftfy import guess_bytes

    text, encoding = guess_bytes(data)
    return text.removeprefix("\ufeff"), encoding
