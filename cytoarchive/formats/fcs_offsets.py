"""Find DATA from the offsets in HEADER and TEXT, which may be wrong, and from the file's size."""

from collections.abc import Callable
from dataclasses import dataclass

from cytoarchive.errors import InputError
from cytoarchive.formats.fcs_data import Layout

HEADER_BYTES = 58
CHECKSUM_BYTES = 8
TOO_LARGE = 99_999_999  # what some writers put where an offset does not fit HEADER
FILLER = b"\0 0\r\n"
MAX_FILLER_BYTES = 1 << 20

Span = tuple[int | None, int | None]  # first and last byte, as stated


@dataclass(frozen=True)
class StatedOffsets:
    """The offsets that a data set states. They count from its HEADER."""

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
        """Return the number of bytes from `start` to the next segment or the end."""
        return (self.text[0] if start < self.text[0] else self.length) - start

    def fills(self, start: int, size: int) -> bool:
        return self.room(start) - size in (0, CHECKSUM_BYTES)


@dataclass(frozen=True)
class DataLocation:
    layout: Layout
    start: int
    n_events: int
    repaired: bool


def locate(
    offsets: StatedOffsets, layouts: list[Layout], n_events: int | None
) -> list[DataLocation]:
    """Return where `$TOT` events fit the offsets and the file. Usually there is one location."""
    if n_events is None:
        n_events = _count_events(offsets, layouts[0])
    if n_events == 0 and all(end <= start + 1 for start, end in _spans(offsets)):
        return [DataLocation(layouts[0], 0, 0, repaired=False)]
    for candidates in (_between_offsets, _up_to_next_segment, _from_start_alone):
        for layout in layouts:
            size = layout.size(n_events)
            if starts := candidates(offsets, size):
                stated = {span for span in offsets.data if any(span)}
                return [
                    DataLocation(layout, s, n_events, repaired=stated != {(s, s + size - 1)})
                    for s in _fitting(offsets, starts, size)
                ]
    raise _contradiction(offsets, layouts[0], n_events)


def delimited_span(offsets: StatedOffsets) -> tuple[int, int]:
    """Return where ASCII DATA of no fixed width lies. HEADER and TEXT must agree on that."""
    if len(offsets.starts) != 1 or len(offsets.ends) != 1:
        raise InputError(
            "HEADER and TEXT do not agree on where its ASCII DATA is; export the file again from "
            "the program that wrote it"
        )
    start, end = offsets.starts[0], offsets.ends[0]
    _fitting(offsets, [start], end - start)
    return start, start + min(end + 1 - start, offsets.room(start))


def _spans(offsets: StatedOffsets) -> list[tuple[int, int]]:
    """Return every pair of a start and an end that the file has room for."""
    pairs = ((start, end) for start in offsets.starts for end in offsets.ends)
    return [(start, end) for start, end in pairs if 0 <= end - start <= offsets.room(start)]


def _between_offsets(offsets: StatedOffsets, size: int) -> list[int]:
    """Return the stated starts that are `size` bytes before a stated end.

    An end may be one byte too far, which is a common fault.
    """
    confirmed = [
        s for s, end in offsets.data if s in offsets.starts and end in (s + size - 1, s + size)
    ]
    crossed = [s for s in offsets.starts if {s + size - 1, s + size} & set(offsets.ends)]
    return sorted(set(confirmed)) or crossed


def _up_to_next_segment(offsets: StatedOffsets, size: int) -> list[int]:
    """Starts from which the events fill the file exactly."""
    starts = offsets.starts or sorted({offsets.text[1] + 1, offsets.length - size})
    if not offsets.starts and offsets.length - 1 not in offsets.ends:
        starts = [offsets.text[1] + 1]
    filling = [s for s in starts if s > 0 and offsets.fills(s, size)]
    # Eight bytes over could be a checksum, or events that $TOT does not count.
    return [s for s in filling if offsets.room(s) == size or _is_filler(offsets, s + size, 8)]


def _from_start_alone(offsets: StatedOffsets, size: int) -> list[int]:
    """Starts with nothing but filler after the events, up to each end or the next segment."""

    def clean(start: int) -> bool:
        spare = [end + 1 - first - size for first, end in _spans(offsets) if first == start]
        spare = spare or [offsets.room(start) - size]
        return all(_is_filler(offsets, start + size, extra) for extra in spare)

    return [start for start in offsets.starts if clean(start)]


def _is_filler(offsets: StatedOffsets, start: int, length: int) -> bool:
    return 0 <= length <= MAX_FILLER_BYTES and not offsets.read(start, start + length).strip(FILLER)


def _fitting(offsets: StatedOffsets, starts: list[int], size: int) -> list[int]:
    """Return the starts that leave room for the events. Raise InputError if none does."""
    fitting = [start for start in starts if size <= offsets.room(start)]
    if not fitting:
        raise _truncated(offsets, starts[0], size)
    return fitting


def _truncated(offsets: StatedOffsets, start: int, size: int) -> InputError:
    missing = min(size - offsets.room(start), size)
    return InputError(f"DATA ends {missing:,} bytes early: the file is truncated; copy it again")


def _count_events(offsets: StatedOffsets, layout: Layout) -> int:
    """`$TOT` is optional before FCS 3.0."""
    row = layout.size(1)
    sizes = (end + 1 - start for start in offsets.starts for end in offsets.ends)
    counts = {size // row for size in sizes if size > 0 and size % row <= 1}
    if len(counts) != 1:
        raise InputError(
            "TEXT gives no number of events ($TOT), and the offsets of DATA do not show it; "
            "export the file again from the program that wrote it"
        )
    return counts.pop()


def _contradiction(offsets: StatedOffsets, layout: Layout, n_events: int) -> InputError:
    if spans := _spans(offsets):
        held = (spans[0][1] + 1 - spans[0][0]) * 8 // layout.row_bits
        return InputError(
            f"$TOT says {n_events:,} events, but DATA holds {held:,}; export it again"
        )
    if offsets.starts and layout.size(n_events) > offsets.room(offsets.starts[0]):
        return _truncated(offsets, offsets.starts[0], layout.size(n_events))
    return InputError("neither HEADER nor TEXT gives usable offsets for DATA; export it again")
