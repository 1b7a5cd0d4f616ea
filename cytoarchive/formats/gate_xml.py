"""Parse the XML of a gate file, within limits. Names lose their namespace prefixes.

Programs disagree on which names carry a prefix, and some use prefixes that they never declare.
"""

from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import number
from cytoarchive.formats.limits import read_whole

MAX_DEPTH = 200
MAX_ELEMENTS = 5_000_000
HEAD_BYTES = 16_384  # The first element starts within these.


def read_xml(path: Path) -> Element:
    builder, depth, n_elements = TreeBuilder(), 0, 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth, n_elements
        depth, n_elements = depth + 1, n_elements + 1
        if depth > MAX_DEPTH:
            raise InputError(
                f"its XML is nested over the limit of {MAX_DEPTH} levels; export only the gates "
                "that you need"
            )
        if n_elements > MAX_ELEMENTS:
            raise InputError(
                f"it is over the limit of {MAX_ELEMENTS:,} XML elements; export only the gates "
                "that you need"
            )
        builder.start(_local(tag), {_local(name): value for name, value in attributes.items()})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(_local(tag))

    def refuse_declarations(*_: object) -> None:
        raise InputError("it has a DOCTYPE, which no gate file has; export it again")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = builder.data
    parser.StartDoctypeDeclHandler = refuse_declarations  # Entities can only be declared there.
    try:
        parser.Parse(read_whole(path).lstrip(), True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError(f"it is not well-formed XML ({error}); export it again") from None
    return builder.close()


def root_tag(path: Path) -> str | None:
    """Return the name of a file's first element, or None if the file does not start as XML."""
    tags: list[str] = []

    def stop(tag: str, *_: object) -> None:
        tags.append(_local(tag))
        raise StopIteration

    parser = expat.ParserCreate()
    parser.StartElementHandler = parser.StartDoctypeDeclHandler = stop
    with (
        path.open("rb") as file,
        suppress(StopIteration, expat.ExpatError, ValueError, LookupError),
    ):
        parser.Parse(file.read(HEAD_BYTES).lstrip())
    return tags[0] if tags else None


def child(element: Element, path: str) -> Element:
    found = element.find(path)
    if found is None:
        raise InputError(f"<{element.tag}> lacks <{path}>; export the gates again")
    return found


def as_number(text: str | None, what: str) -> float:
    value = number(text)
    if value is None:
        raise InputError(f"`{what}` is missing or is not a number; export the gates again")
    return value


def attribute(element: Element, name: str, default: float | None = None) -> float:
    """Return an attribute that is a number."""
    if default is not None and name not in element.attrib:
        return default
    return as_number(element.get(name), name)


def limit(element: Element, name: str) -> float | None:
    """Return a minimum or a maximum, or None if it is absent or infinite."""
    text = element.get(name, "").strip().lower()
    no_limit = ("-inf", "-infinity") if "min" in name.lower() else ("inf", "infinity")
    return None if not text or text in no_limit else attribute(element, name)


def is_true(text: str | None) -> bool:
    return (text or "").strip().lower() in ("true", "1")


def _local(name: str) -> str:
    return name.rpartition(":")[2]
