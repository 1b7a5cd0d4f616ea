"""The DATA segment of an FCS file: how events are laid out, and their decoding."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import Keywords, check_size, number, whole_number

FLOAT_BITS = {"F": 32, "D": 64}
WORD_BITS = (8, 16, 32, 64)
MAX_PACKED_BITS = 56  # a field and its offset within a byte must fit 64 bits
MAX_ASCII_WIDTH = 64


@dataclass(frozen=True)
class Field:
    """One channel's place in an event."""

    kind: str  # I, F, D or A
    bits: int  # 0 for ASCII of no fixed width
    value_bits: int  # the bits of an integer that its range needs; the rest can hold junk


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    big_endian: bool
    high_bit_first: bool = False  # in bit-packed data

    @property
    def row_bits(self) -> int:
        return sum(field.bits for field in self.fields)

    @property
    def packed(self) -> bool:
        return any(field.bits % 8 for field in self.fields)

    def size(self, n_events: int) -> int:
        """Return the size of this many events in bytes."""
        return -(-n_events * self.row_bits // 8)


def layouts(keywords: Keywords, version: str) -> list[Layout]:
    """Return the possible layouts: `$PnB` 10 may mean 16-bit words, or packed bits."""
    if keywords.get("$MODE", "L").upper() not in ("L", ""):
        raise InputError("it holds histograms ($MODE is not L), not events; export it in list mode")
    n_channels = whole_number(keywords.get("$PAR"))
    if not n_channels:
        raise InputError(
            "TEXT gives no number of channels ($PAR); export the file again from the program that "
            "wrote it"
        )
    check_size(0, n_channels)
    kind = keywords.get("$DATATYPE", "")
    if not kind and version == "1.0":
        kind = "A" if keywords.get("$ASC", "F").upper()[:1] not in ("F", "N", "0") else "I"
    fields = tuple(_field(keywords, n, kind) for n in range(1, n_channels + 1))
    if len({(field.kind == "A", field.bits == 0) for field in fields}) > 1:
        raise InputError(
            "its channels mix kinds of ASCII and binary data; export the file again from the "
            "program that wrote it"
        )
    needs_order = any(field.kind != "A" and field.bits > 8 for field in fields)
    layout = Layout(fields, needs_order and _big_endian(keywords, version))
    if not layout.packed:
        return [layout]
    in_words = replace(
        layout, fields=tuple(replace(f, bits=_bits_rounded_up(f.bits)) for f in fields)
    )
    packable = all(field.kind == "I" and field.bits <= MAX_PACKED_BITS for field in fields)
    return [in_words, layout] if packable else [in_words]


def _field(keywords: Keywords, n: int, default_kind: str) -> Field:
    kind = (keywords.get(f"$P{n}DATATYPE") or default_kind).upper()
    stated = keywords.get(f"$P{n}B")
    bits = whole_number(stated)
    if kind in FLOAT_BITS:
        if bits not in (None, FLOAT_BITS[kind]):
            raise InputError(
                f"$P{n}B is {bits}, but data type {kind} has {FLOAT_BITS[kind]} bits; export the "
                "file again from the program that wrote it"
            )
        return Field(kind, FLOAT_BITS[kind], 0)
    if kind not in ("I", "A"):
        raise InputError(
            f"its data type ($DATATYPE) must be I, F, D or A, not '{kind}'; export the file again "
            "from the program that wrote it"
        )
    if kind == "A" and stated == "*":
        return Field(kind, 0, 0)
    if not bits or bits > (MAX_ASCII_WIDTH if kind == "A" else WORD_BITS[-1]):
        raise InputError(
            f"channel {n} has no usable width ($P{n}B); export the file again from the program "
            "that wrote it"
        )
    if kind == "A":
        return Field(kind, 8 * bits, 0)
    top = number(keywords.get(f"$P{n}R")) or 0
    return Field(kind, bits, min(bits, (math.ceil(top) - 1).bit_length()) if top > 1 else bits)


def _big_endian(keywords: Keywords, version: str) -> bool:
    order = [c for c in keywords.get("$BYTEORD", "") if c.isdigit()]
    if not order and version != "1.0":
        raise InputError(
            "TEXT gives no byte order ($BYTEORD); export the file again from the program that "
            "wrote it"
        )
    if order not in (sorted(order), sorted(order, reverse=True)):
        raise InputError(
            "its byte order ($BYTEORD) is neither little- nor big-endian; export the file again "
            "from the program that wrote it"
        )
    return order != sorted(order)


def _bits_rounded_up(bits: int) -> int:
    """Return the width in bits of the smallest integer type that holds `bits` bits."""
    return next(word for word in WORD_BITS if word >= bits)


def with_bit_order(layout: Layout, data: bytes) -> Layout:
    """Find the order of packed bits from some of the data.

    FlowJo packs the lowest bit first whatever `$BYTEORD` says. In the wrong order, noise from the
    low bits lands in the high ones, so those are clearly more random than in the right order.
    """
    n_events = len(data) * 8 // layout.row_bits
    if not layout.big_endian or not n_events:
        return layout

    def entropy(candidate: Layout) -> float:
        values = decode(data, candidate, n_events).T
        high = [v >> max(f.value_bits - 4, 0) for v, f in zip(values, layout.fields, strict=True)]
        shares = [np.unique(column, return_counts=True)[1] / n_events for column in high]
        return float(np.mean([-(share * np.log2(share)).sum() for share in shares]))

    reverse = replace(layout, high_bit_first=True)
    return reverse if entropy(reverse) < entropy(layout) - 0.25 else layout


def decode(data: bytes, layout: Layout, n_events: int, first_bit: int = 0) -> NDArray:
    """Return events by channels, in the narrowest native type that holds every channel."""
    fields = layout.fields
    if fields[0].kind == "A":
        widths = np.dtype([("", f"S{field.bits // 8}") for field in fields])
        rows = np.frombuffer(data, widths, n_events)
        return np.stack([_numbers(rows[name]) for name in widths.names or ()], axis=1)
    if layout.packed:
        return _unpack(data, layout, n_events, first_bit)
    if len({(field.kind, field.bits) for field in fields}) == 1 and fields[0].bits in WORD_BITS:
        stored = np.frombuffer(data, _dtype(fields[0], layout), n_events * len(fields))
        return _masked(stored.reshape(n_events, len(fields)), fields)
    rows = np.frombuffer(data, np.uint8, layout.size(n_events))
    rows = rows.reshape(n_events, layout.row_bits // 8)
    columns, start = [], 0
    for field in fields:
        width, dtype = field.bits // 8, _dtype(field, layout)
        words = np.zeros((n_events, dtype.itemsize), np.uint8)
        low_bytes = slice(-width, None) if layout.big_endian else slice(width)
        words[:, low_bytes] = rows[:, start : start + width]
        columns.append(_masked(words.view(dtype), (field,)))
        start += width
    return np.hstack(columns)


def decode_delimited(data: bytes, n_channels: int) -> NDArray:
    """Decode ASCII data of no fixed width (`$PnB` is `*`)."""
    words = data.replace(b",", b" ").replace(b"\0", b" ").split()
    if len(words) % n_channels:
        raise InputError(
            f"DATA holds {len(words):,} values, which is not a whole number of events with "
            f"{n_channels} channels each; export the file again from the program that wrote it"
        )
    return _numbers(np.array(words, object)).reshape(-1, n_channels)


def _numbers(texts: NDArray) -> NDArray:
    try:
        return texts.astype(np.float64)
    except ValueError:
        raise InputError(
            "its ASCII DATA holds something other than numbers; export the file again from the "
            "program that wrote it"
        ) from None


def _dtype(field: Field, layout: Layout) -> np.dtype:
    letter = "u" if field.kind == "I" else "f"
    return np.dtype(
        f"{'>' if layout.big_endian else '<'}{letter}{_bits_rounded_up(field.bits) // 8}"
    )


def _masked(stored: NDArray, fields: tuple[Field, ...]) -> NDArray:
    values = stored.astype(stored.dtype.newbyteorder("="))
    if fields[0].kind == "I" and any(field.value_bits < field.bits for field in fields):
        masks = np.array([(1 << field.value_bits) - 1 for field in fields], values.dtype)
        values &= masks[0] if (masks == masks[0]).all() else masks
    return values


def _unpack(data: bytes, layout: Layout, n_events: int, first_bit: int) -> NDArray:
    """Read integers whose widths need not be whole bytes, as events by channels."""
    order = ">" if layout.high_bit_first else "<"
    # Overlapping 64-bit words, one starting at each byte.
    words: NDArray = np.ndarray(len(data) + 1, f"{order}u8", data + bytes(8), strides=(1,))
    position = first_bit + np.arange(n_events, dtype=np.uint64) * np.uint64(layout.row_bits)
    widest = _bits_rounded_up(max(field.bits for field in layout.fields))
    values = np.empty((n_events, len(layout.fields)), f"u{widest // 8}")
    for column, field in zip(values.T, layout.fields, strict=True):
        shift = 64 - field.bits - position % 8 if layout.high_bit_first else position % 8
        column[:] = (words[position // 8] >> shift) & np.uint64((1 << field.value_bits) - 1)
        position += field.bits
    return values
