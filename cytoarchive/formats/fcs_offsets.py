"""Where DATA really is, given what HEADER and TEXT claim and what the file can hold."""

from collections.abc import Callable
from dataclasses import dataclass

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs_data import Layout

HEADER_BYTES = 58
CHECKSUM_BYTES = 8
TOO_LARGE = 99_999_999  # what some writers put where an offset does not fit HEADER
FILLER = b"\0 0\r\n"
MAX_FILLER_BYTES = 1 << 20

Span = tuple[int | None, int | None]  # first and last byte, as claimed


@dataclass(frozen=True)
class Claims:
    """What a data set says about itself. Offsets count from its HEADER."""

    data: tuple[Span, Span]  # by HEADER and by TEXT
    text: tuple[int, int]
    length: int  # up to the next data set, or the end of the file
    read: Callable[[int, int], bytes]

    @property
    def starts(self) -> list[int]:
        stated = {start for start, _ in self.data if start and start != TOO_LARGE}
        # TEXT's last byte is often given one too far, so DATA may start on it.
        return sorted(
            s for s in stated if s >= HEADER_BYTES and not self.text[0] <= s < self.text[1]
        )

    @property
    def ends(self) -> list[int]:
        return sorted({end for _, end in self.data if end and end != TOO_LARGE})

    def room(self, start: int) -> int:
        """The bytes from `start` up to whatever comes next."""
        return (self.text[0] if start < self.text[0] else self.length) - start

    def fills(self, start: int, size: int) -> bool:
        return self.room(start) - size in (0, CHECKSUM_BYTES)


@dataclass(frozen=True)
class Place:
    layout: Layout
    start: int
    n_events: int
    repaired: bool


def locate(claims: Claims, layouts: list[Layout], n_events: int | None) -> Place:
    """The one reading in which `$TOT` events fit the offsets and the file; else a refusal."""
    if n_events is None:
        n_events = _count_events(claims, layouts[0])
    if n_events == 0 and all(end <= start + 1 for start, end in _spans(claims)):
        return Place(layouts[0], 0, 0, repaired=False)
    for candidates in (_between_offsets, _up_to_next_segment, _from_start_alone):
        for layout in layouts:
            size = layout.size(n_events)
            if starts := candidates(claims, size):
                start = _only_fitting(claims, starts, size)
                stated = {span for span in claims.data if any(span)}
                return Place(layout, start, n_events, stated != {(start, start + size - 1)})
    raise _contradiction(claims, layouts[0], n_events)


def delimited_span(claims: Claims) -> tuple[int, int]:
    """ASCII of no fixed width has no size to check the offsets against, so they must agree."""
    if len(claims.starts) != 1 or len(claims.ends) != 1:
        raise InputError("HEADER and TEXT do not agree on where its ASCII DATA is")
    start, end = claims.starts[0], claims.ends[0]
    _only_fitting(claims, [start], end - start)
    return start, start + min(end + 1 - start, claims.room(start))


def _spans(claims: Claims) -> list[tuple[int, int]]:
    """Every start with every end that the file has room for."""
    pairs = ((start, end) for start in claims.starts for end in claims.ends)
    return [(start, end) for start, end in pairs if 0 <= end - start <= claims.room(start)]


def _between_offsets(claims: Claims, size: int) -> list[int]:
    """Starts that an end confirms, exactly or by the common fault of one byte too far."""
    own = [s for s, end in claims.data if s in claims.starts and end in (s + size - 1, s + size)]
    crossed = [s for s in claims.starts if {s + size - 1, s + size} & set(claims.ends)]
    return sorted(set(own)) or crossed


def _up_to_next_segment(claims: Claims, size: int) -> list[int]:
    """Starts from which the events fill the file exactly."""
    starts = claims.starts or sorted({claims.text[1] + 1, claims.length - size})
    if not claims.starts and claims.length - 1 not in claims.ends:
        starts = [claims.text[1] + 1]
    filling = [s for s in starts if s > 0 and claims.fills(s, size)]
    # Eight bytes over could be a checksum, or events that $TOT does not count.
    return [s for s in filling if claims.room(s) == size or _is_filler(claims, s + size, 8)]


def _from_start_alone(claims: Claims, size: int) -> list[int]:
    """Starts with nothing but filler after the events, up to each end or the next segment."""

    def clean(start: int) -> bool:
        spare = [end + 1 - first - size for first, end in _spans(claims) if first == start]
        spare = spare or [claims.room(start) - size]
        return all(_is_filler(claims, start + size, extra) for extra in spare)

    return [start for start in claims.starts if clean(start)]


def _is_filler(claims: Claims, start: int, length: int) -> bool:
    return 0 <= length <= MAX_FILLER_BYTES and not claims.read(start, start + length).strip(FILLER)


def _only_fitting(claims: Claims, starts: list[int], size: int) -> int:
    fitting = [start for start in starts if size <= claims.room(start)]
    if not fitting:
        raise _truncated(claims, starts[0], size)
    if len(fitting) > 1:
        raise InputError(
            f"DATA could start at byte {fitting[0]:,} or {fitting[1]:,}: HEADER and TEXT disagree "
            "and both fit; export it again"
        )
    return fitting[0]


def _truncated(claims: Claims, start: int, size: int) -> InputError:
    missing = min(size - claims.room(start), size)
    return InputError(f"DATA ends {missing:,} bytes early: the file is truncated; copy it again")


def _count_events(claims: Claims, layout: Layout) -> int:
    """`$TOT` is optional before FCS 3.0."""
    row = layout.size(1)
    sizes = (end + 1 - start for start in claims.starts for end in claims.ends)
    counts = {size // row for size in sizes if size > 0 and size % row <= 1}
    if len(counts) != 1:
        raise InputError("TEXT gives no number of events ($TOT), and the offsets do not settle it")
    return counts.pop()


def _contradiction(claims: Claims, layout: Layout, n_events: int) -> InputError:
    if spans := _spans(claims):
        held = (spans[0][1] + 1 - spans[0][0]) * 8 // layout.row_bits
        return InputError(
            f"$TOT says {n_events:,} events, but DATA holds {held:,}; export it again"
        )
    if claims.starts and layout.size(n_events) > claims.room(claims.starts[0]):
        return _truncated(claims, claims.starts[0], layout.size(n_events))
    return InputError("neither HEADER nor TEXT gives usable offsets for DATA; export it again")
